"""The seed stage: first centres for each restart."""

import functools

import numpy as np

from kflock.algorithms import seeding
from kflock.algorithms.districts import is_divided, refine_by_district
from kflock.algorithms.journal import Journal
from kflock.algorithms.lloyd import Start, filled_to
from kflock.algorithms.refine import refine
from kflock.algorithms.sampling import Use, as_points, total_weight
from kflock.algorithms.summary import summarise, summary_rows
from kflock.algorithms.swapping import has_few_centers, seed_by_swaps
from kflock.arrays import Floats
from kflock.config import ModelSettings
from kflock.engine import Dataset, Input, Steps, together
from kflock.errors import InputError
from kflock.kernels import make_rows
from kflock.progress import SILENT, Reporter


def given_start(centers: Floats, data: Dataset, k: int) -> Start:
    if centers.shape != (k, data.source.shape[1]):
        raise InputError(
            f"The shape of the initial centers {centers.shape} does not match k, {k}, "
            f"and the input's {data.source.shape[1]} features."
        )
    if not (np.abs(centers) <= 1e140).all():
        raise InputError("The initial centres hold NaN, infinity or a value beyond 1e140.")
    if data.metric.normalised:
        if (kept := make_rows(centers, data.metric).directed()) is not None:
            raise InputError(f"Initial centre {kept.argmin()} is {data.metric.left_out}, so it has no direction.")
        points = as_points(centers, data.metric)
        if np.abs(points - centers).max() > 1e-13:  # stored centres keep their bits
            centers = points
    return Start(centers.copy(), np.zeros(k))


def seed(data: Dataset, model: ModelSettings, reporter: Reporter, journal: Journal) -> Steps[list[Start]]:
    if state := journal.recall("seeds"):
        return [Start(*pair) for pair in zip(state["centers"], state["weights"], strict=True)]
    divided = model.refine and is_divided(data.source, model.k)
    restarts = functools.partial(
        _seed_restarts, model=model, reporter=reporter, rows=len(data), refined=model.refine and not divided
    )
    if model.refine and summary_rows(data.source, model.k):
        summary = yield from summarise(data, model.k, (yield from total_weight(data)), model.seed)
        with data.local(summary, scans=60) as few:
            starts = few.run(restarts(few))
    else:
        starts = yield from restarts(data)
    if divided:
        starts = yield from together(
            [
                refine_by_district(
                    data, centers, model.max_iter, (model.seed, Use.REFINE, number), SILENT if number else reporter
                )
                for number, (centers, _) in enumerate(starts)
            ]
        )
    journal.record("seeds", lambda: dict(zip(Start._fields, zip(*starts, strict=True), strict=True)))
    return starts


def seeds_by_swaps(source: Input, model: ModelSettings) -> bool:
    """Whether the candidates of k-means|| are clustered by a swap search."""
    return model.init == "k-means||" and model.refine and has_few_centers(source, model.k)


def _seed_restarts(
    data: Dataset, model: ModelSettings, reporter: Reporter, rows: int, refined: bool
) -> Steps[list[Start]]:
    total = yield from total_weight(data)
    searched = seeds_by_swaps(data.source, model)

    def restart(number: int) -> Steps[Start]:
        key = (model.seed, Use.SEEDS, number)
        if searched:
            centers = yield from seed_by_swaps(data, model.k, total, key)
        elif model.init == "k-means||":
            centers = yield from seeding.parallel(
                data, model.k, total, key, seeding.FEW_ROUNDS if model.refine else seeding.ROUNDS
            )
        else:
            method = seeding.plus_plus if model.init == "k-means++" else seeding.random_rows
            centers = yield from method(data, model.k, total, key)
        centers = filled_to(model.k, centers)
        if not refined:
            return Start(centers, np.zeros(model.k))
        shown = SILENT if number else reporter
        fit = yield from refine(data, centers, rows, model.max_iter, (model.seed, Use.REFINE, number), shown, searched)
        weights = np.zeros(model.k)
        weights[: len(fit.centers)] = fit.weights * (len(data) / rows)
        return Start(filled_to(model.k, fit.centers.values), weights)

    return (yield from together([restart(number) for number in range(model.n_init)]))
