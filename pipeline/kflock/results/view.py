"""What a result keeps for its report: a flat picture of a sample, and the features' spreads."""

from dataclasses import dataclass

import numpy as np

from kflock.algorithms.scores import sample_points
from kflock.arrays import Floats, Labels, Matrix, is_sparse
from kflock.kernels import Centers, make_rows
from kflock.results.model import Model
from kflock.results.writing import Writer
from kflock.sources.names import listing

_PLOTTED = 3000
_UNEQUAL = 30  # a feature this many times narrower than the widest has a thousandth of its say
_FEW_ROWS = 0.002


@dataclass(frozen=True)
class View:
    points: Floats
    labels: Labels
    centers: Floats
    deviations: Floats  # of each prepared feature

    def write(self, writer: Writer) -> None:
        writer.put("view/points", self.points, ["point", "axis"])
        writer.put("view/labels", self.labels, ["point"])
        writer.put("view/centers", self.centers, ["cluster", "axis"])
        writer.put("view/deviations", self.deviations, ["feature"])


def _principal_axes(points: Matrix, mean: Floats) -> Floats:
    """The two directions of most spread, by subspace iteration, which needs only products with sparse rows."""
    axes = np.random.default_rng(0).standard_normal((points.shape[1], min(6, points.shape[1])))
    for _ in range(4):
        scores = points @ axes - mean @ axes
        axes = np.linalg.qr(points.T @ scores)[0]
    scores = points @ axes - mean @ axes
    return np.asarray(axes @ np.linalg.eigh(scores.T @ scores)[1][:, :-3:-1])


def make_view(model: Model, values: Matrix) -> View | None:
    """`values` are prepared rows in random order."""
    values, centers = values[:_PLOTTED], model.points
    if not values.shape[0]:
        return None
    labels, points = (
        make_rows(values, model.metric).nearest(Centers(centers)).labels,
        sample_points(values, model.metric),
    )
    mean = np.asarray(points.mean(0)).ravel()
    variances = np.asarray(points.power(2).mean(0)).ravel() - mean**2 if is_sparse(points) else points.var(0)
    if points.shape[1] > 2:
        axes = _principal_axes(points / max(abs(points).max(), 1e-300), mean / max(abs(points).max(), 1e-300))
        points, centers = points @ axes - mean @ axes, (centers - mean) @ axes
    else:
        points = model.preparation.restore_centers(points.toarray() if is_sparse(points) else points, model.metric)
        centers = model.outcome.centers
    return View(points, labels, centers, np.sqrt(variances.clip(0)))


def advice(model: Model, view: View | None, suits_log: bool) -> list[str]:
    """Signs that the features' scales, not the data, made these clusters."""
    if view is None:
        return []
    notes, names, spreads, scale = [], model.features.shown_names, view.deviations, model.preparation.scale
    narrow = np.flatnonzero((spreads > 0) & (spreads * _UNEQUAL < spreads.max()))
    if scale == "none" and len(narrow) and (len(spreads) < 20 or 4 * len(narrow) > len(spreads)):
        notes.append(
            f"{listing([names[place] for place in narrow], 4)} barely count beside {names[spreads.argmax()]}, whose "
            f"spread is over {_UNEQUAL} times theirs. Unless they share a unit, set input.scale to standard."
        )
    sizes = model.outcome.sizes
    tiny = (sizes > 0) & (
        sizes <= max(min(_FEW_ROWS, 0.02 / len(sizes)) * sizes.sum(), 2 * (sizes.sum() >= 30 * len(sizes)))
    )
    if scale != "log" and tiny.any():
        remedy = "If the values have long tails, set input.scale to log." if suits_log else "Check those rows."
        notes.append(f"Outliers take clusters of their own ({listing(np.flatnonzero(tiny).tolist(), 6)}). {remedy}")
    return notes
