"""The seed stage: first centres for each restart, refined unless the settings say otherwise."""

from typing import NamedTuple

import numpy as np

from kflock.algorithms import seeding
from kflock.algorithms.center_groups import group_refining_needs, needs_groups, refine_by_group, seeding_coreset_rows
from kflock.algorithms.checkpointing import NO_CHECKPOINTS, Checkpointer, State
from kflock.algorithms.coreset import coreset_rows, draw_coreset
from kflock.algorithms.fit import Start, filled_to
from kflock.algorithms.randomness import Use
from kflock.algorithms.refine import REFINING_NEEDS, refine
from kflock.algorithms.sampling import draw_by_weight, require_weight, total_weight
from kflock.algorithms.swapping import SWAP_SEEDING, has_few_centers
from kflock.arrays import Floats
from kflock.config import ModelSettings
from kflock.config.settings import SEEDINGS
from kflock.engine import Dataset, Input, Needs, Steps, together
from kflock.progress import SILENT, Reporter
from kflock.stages.pass_counter import CountingCheckpointer, PassCounter

# Typical numbers of searches, which only tell the kernels that caches will pay.
REFINING_SEARCHES = 60
_SAMPLE_SEARCHES = 20


class Seeds(NamedTuple):
    """What the iterate stage starts from."""

    starts: list[Start]  # one for each restart
    are_given: bool  # given centres keep their numbers
    sample: Dataset | None  # the rows to iterate on, where `model.sample` asks for fewer than all
    passes: int  # over all rows


class _Method(NamedTuple):
    """How an input is seeded. Both the work and its needs follow from this one choice."""

    seeding: seeding.Seeding
    coreset_rows: int = 0  # 0 to seed on the rows themselves
    refines: bool = False  # all centres at once, on the rows that were seeded on
    refines_by_group: bool = False


def seed(
    data: Dataset,
    model: ModelSettings,
    given: Floats | None = None,
    reporter: Reporter = SILENT,
    checkpointer: Checkpointer = NO_CHECKPOINTS,
) -> Steps[Seeds]:
    """Returns the first centres: those `given`, which must be prepared, or else new ones."""
    reporter.stage("seed")
    counter = PassCounter()
    sample = None
    if size := sample_rows(data.source, model):
        sample = yield from counter.run(_draw_sample(data, size, model.seed))
    if given is not None:
        return Seeds([Start(given, np.zeros(model.k))], True, sample, counter.passes)

    checkpointer = CountingCheckpointer(checkpointer, counter)
    if state := checkpointer.load("seeds"):
        starts = [Start(*each) for each in zip(state["centers"], state["weights"], strict=True)]
    else:
        starts = yield from counter.run(_find_starts(data if sample is None else sample, model, reporter), sample)
        checkpointer.save("seeds", lambda: _as_state(starts))
    return Seeds(starts, False, sample, counter.passes)


def seed_needs(source: Input, model: ModelSettings) -> Needs:
    """Returns the needs of seeding all these rows."""
    if model.init not in SEEDINGS:
        return Needs()
    method = _choose_method(source, model)
    needs = method.seeding.needs(source, model.k).side_by_side(model.n_init)
    if model.refine:
        needs = needs.then(REFINING_NEEDS)
    if method.coreset_rows:
        needs = needs.on_sample(method.coreset_rows)
    if method.refines_by_group:
        needs = needs.then(group_refining_needs(source, model.k).side_by_side(model.n_init))
    return needs


def sample_rows(source: Input, model: ModelSettings) -> int:
    """Returns how many rows `model.sample` has the fit run on, or 0 for all of them."""
    return model.sample if model.sample and model.sample < source.shape[0] else 0


def _choose_method(source: Input, model: ModelSettings) -> _Method:
    chosen = _choose_seeding(source, model)
    if not model.refine:
        return _Method(chosen)
    if needs_groups(source, model.k):
        return _Method(chosen, seeding_coreset_rows(source, model.k), refines_by_group=True)
    return _Method(chosen, coreset_rows(source, model.k), refines=True)


def _choose_seeding(source: Input, model: ModelSettings) -> seeding.Seeding:
    if model.init == "random":
        return seeding.RANDOM_ROWS
    if model.init == "k-means++":
        return seeding.PLUS_PLUS
    if not model.refine:
        return seeding.PARALLEL
    return SWAP_SEEDING if has_few_centers(source, model.k) else seeding.QUICK_PARALLEL


def _draw_sample(data: Dataset, size: int, seed: int) -> Steps[Dataset]:
    total = yield from total_weight(data)
    drawn = yield from draw_by_weight((seed, Use.SAMPLE), size, len(data), total)
    require_weight(len(drawn), data.metric)
    return data.in_memory(drawn.reweighted(), _SAMPLE_SEARCHES)


def _find_starts(data: Dataset, model: ModelSettings, reporter: Reporter) -> Steps[list[Start]]:
    method = _choose_method(data.source, model)
    if method.coreset_rows:
        total = yield from total_weight(data)
        drawn = yield from draw_coreset(data, method.coreset_rows, model.k, total, model.seed)
        with data.in_memory(drawn, REFINING_SEARCHES) as coreset:
            starts = coreset.run(_seed_restarts(coreset, len(data), method, model, reporter))
    else:
        starts = yield from _seed_restarts(data, len(data), method, model, reporter)
    if not method.refines_by_group:
        return starts

    def refine_restart(number: int, start: Start) -> Steps[Start]:
        key = (model.seed, Use.REFINE, number)
        return refine_by_group(data, start.centers, model.max_iter, key, reporter.for_restart(number))

    return (yield from together([refine_restart(number, start) for number, start in enumerate(starts)]))


def _seed_restarts(
    data: Dataset, all_rows: int, method: _Method, model: ModelSettings, reporter: Reporter
) -> Steps[list[Start]]:
    """Seeds and refines every restart side by side, on data that stands for `all_rows` rows."""
    total = yield from total_weight(data)

    def restart(number: int) -> Steps[Start]:
        found = yield from method.seeding.run(data, model.k, total, (model.seed, Use.SEEDS, number))
        centers = filled_to(model.k, found)
        weights = np.zeros(model.k)
        if not method.refines:
            return Start(centers, weights)
        key = (model.seed, Use.REFINE, number)
        from_swaps = method.seeding is SWAP_SEEDING
        fit = yield from refine(data, centers, all_rows, model.max_iter, key, reporter.for_restart(number), from_swaps)
        weights[: len(fit.centers)] = fit.weights * (len(data) / all_rows)  # as of the rows that were really seen
        return Start(filled_to(model.k, fit.centers.values), weights)

    return (yield from together([restart(number) for number in range(model.n_init)]))


def _as_state(starts: list[Start]) -> State:
    return {"centers": [start.centers for start in starts], "weights": [start.weights for start in starts]}
