"""The persist stage: the last pass, whose labels go from each worker straight into the staged result."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kflock.algorithms.glance import Extremes, glance
from kflock.arrays import Floats, Labels
from kflock.config import Config
from kflock.engine import Block, Dataset, Input, together
from kflock.faults import writing_to
from kflock.results.export_folder import part_name
from kflock.results.ids import write_ids
from kflock.results.model import Model, Outcome
from kflock.results.view import advice, make_view
from kflock.results.workspace import Workspace
from kflock.results.writing import RowArrays, Writer
from kflock.sources.preprocessing.statistics import suits_log
from kflock.stages.fitting import Fitting
from kflock.stages.load import Loaded
from kflock.storage import Place


@dataclass(frozen=True)
class _Sink:
    arrays: RowArrays
    k: int
    export: Place | None
    ids: Any

    def __call__(self, block: Block, labels: Labels, costs: Floats) -> Extremes:
        with np.errstate(over="ignore"):  # a cost beyond float32 is stored as infinity
            distances = costs.astype(np.float32)
        distances[labels < 0] = np.nan
        self.arrays.put(block.start, labels, distances)
        if self.export:
            from kflock.results.export import row_table
            from kflock.results.table_files import write_parquet

            ids = None if self.ids is None else self.ids[block.start : block.start + len(labels)]
            with writing_to(self.export), (self.export / part_name(block.index)).writing() as file:
                write_parquet(file, [row_table(block.start, ids, labels, distances)])
        return Extremes.of(self.k, block.start, labels, costs)


class Persisted(NamedTuple):
    model: Model
    attributes: dict[str, Any]  # for the caller to add to, and finish the writer with
    sample: Input


def persist(
    writer: Writer,
    workspace: Workspace,
    config: Config,
    loaded: Loaded,
    data: Dataset,
    fitting: Fitting,
    sample_rows: int = 0,
    known: Outcome | None = None,
) -> Persisted:
    """`known` is the outcome to store where `fitting` only labels for a fit that is already done."""
    source = loaded.source
    arrays = (workspace.writer("rows") if source.grid else writer).row_arrays(len(data), data.source.block_rows)
    parts = workspace.export.staged if workspace.export else None
    sink = _Sink(arrays, config.model.k, parts, source.ids if parts else None)
    runs: list[Any] = [fitting.label(sink), glance(data.source, sample_rows)]
    # Only a fit of dense rows can follow advice on scaling.
    is_advised = not (data.metric.normalised or data.source.sparse or (loaded.earlier and not config.model.max_iter))
    if is_advised and loaded.preparation.scale != "log":
        runs.append(suits_log(loaded.preparation))
    (outcome, extremes), sample, *may_log = data.run(together(runs))
    outcome = known or outcome
    model = Model(config, loaded.features, loaded.preparation, replace(outcome, passes=outcome.passes + loaded.passes))
    dims = ("kind", "cluster", "rank")
    if source.grid:
        writer.put_maps(arrays, source.grid)
    elif source.ids is not None:
        writer.put("view/extreme_ids", write_ids(writer, source.ids, extremes.rows, data.plan.threads), dims)
    writer.put("view/extreme_rows", extremes.rows, dims)
    writer.put("view/extreme_costs", np.abs(extremes.keys), dims)
    if view := make_view(model, sample.values):
        view.write(writer)
    notes = advice(model, view, any(may_log)) if is_advised else []
    return Persisted(model, writer.put_model(model) | {"input": loaded.facts(), "advice": notes}, sample)
