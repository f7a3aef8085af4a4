"""The persist stage: runs the last pass, whose labels go from each worker straight into the staged result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kflock.algorithms.extremes import Extremes
from kflock.algorithms.labelling import Sink
from kflock.algorithms.preview import draw_preview
from kflock.arrays import Floats, Labels
from kflock.config import Config
from kflock.engine import Block, Dataset, Input, Steps, together
from kflock.faults import writing_to
from kflock.results.model import Model
from kflock.results.report.advice import scaling_advice
from kflock.results.report.view import make_view
from kflock.results.store.claim import Claim
from kflock.results.store.export_folder import part_name
from kflock.results.store.ids import write_ids
from kflock.results.store.writing import RowArrays, Writer
from kflock.sources.preprocessing.statistics import suits_log
from kflock.stages.label import Labelled
from kflock.stages.load import LoadedInput
from kflock.storage import Place

_EXTREME_DIMS = ("kind", "cluster", "rank")


class Persisted(NamedTuple):
    """What was written, for a job to add to before it publishes."""

    model: Model
    attributes: dict[str, Any]
    preview: Input


def persist(
    claim: Claim,
    writer: Writer,
    config: Config,
    loaded: LoadedInput,
    data: Dataset,
    labelling: Callable[[Sink], Steps[Labelled]],
    gives_advice: bool,
    preview_rows: int = 0,
) -> Persisted:
    """Labels the rows by `labelling`, which is `label` or `predict` without its sink, and writes every array."""
    source = loaded.source
    row_writer = claim.writer("rows") if source.grid else writer  # a cube's labels are reshaped afterwards
    arrays = row_writer.row_arrays(len(data), data.source.block_rows)
    sink = _RowSink(arrays, config.model.k, claim.export_parts, source.ids if claim.export_parts else None)
    gives_advice = gives_advice and not data.metric.normalised and not data.source.sparse  # these cannot be scaled

    in_one_pass: list[Steps[Any]] = [labelling(sink), draw_preview(data.source, preview_rows)]
    if gives_advice and loaded.preparation.scale != "log":
        in_one_pass.append(suits_log(loaded.preparation))
    (clusters, extremes), preview, *log_answers = data.run(together(in_one_pass))
    clusters = replace(clusters, passes=clusters.passes + loaded.passes)
    model = Model(config, loaded.schema, loaded.preparation, clusters)

    if source.grid:
        writer.put_maps(arrays, source.grid)
    elif source.ids is not None:
        extreme_ids = write_ids(writer, source.ids, extremes.rows, data.plan.threads)
        writer.put("view/extreme_ids", extreme_ids, _EXTREME_DIMS)
    writer.put("view/extreme_rows", extremes.rows, _EXTREME_DIMS)
    writer.put("view/extreme_costs", np.abs(extremes.signed_costs), _EXTREME_DIMS)
    advice = []
    if view := make_view(model, preview.values):
        view.write(writer)
        if gives_advice:
            advice = scaling_advice(model, view.deviations, suits_log=any(log_answers))
    return Persisted(model, writer.put_model(model) | {"input": loaded.attributes(), "advice": advice}, preview)


@dataclass(frozen=True)
class _RowSink:
    """Writes one block's labels and distances, and its part of the export, from wherever the block is."""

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
            from kflock.results.export.table_files import write_parquet
            from kflock.results.export.tables import row_table

            ids = None if self.ids is None else self.ids[block.start : block.start + len(labels)]
            with writing_to(self.export), (self.export / part_name(block.index)).writing() as file:
                write_parquet(file, [row_table(block.start, ids, labels, distances)])
        return Extremes.of(self.k, block.start, labels, costs)
