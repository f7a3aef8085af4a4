"""What a result keeps for its report: a flat picture of the preview sample, and the features' spreads."""

from dataclasses import dataclass

import numpy as np

from kflock.algorithms.preview import PREVIEW_ROWS
from kflock.algorithms.scores import sample_points
from kflock.arrays import Floats, Labels, Matrix, is_sparse
from kflock.kernels import Centers, make_rows
from kflock.results.model import Model
from kflock.results.store.writing import Writer

_AXES = 2
_SMALL_SAMPLE = 200_000  # cells, up to which a full SVD is quicker than importing SciPy's partial one
_AXIS_TOLERANCE = 0.1  # SciPy squares it; a picture shows no more
_NO_SPREAD = 1e-6  # beside the largest value: in sparse rows, whose mean is taken away late, less is mostly rounding


@dataclass(frozen=True)
class View:
    """Some rows and all centres in at most two coordinates."""

    points: Floats
    labels: Labels
    centers: Floats
    deviations: Floats  # of each prepared feature

    def write(self, writer: Writer) -> None:
        """Writes the arrays into a result."""
        writer.put("view/points", self.points, ["point", "axis"])
        writer.put("view/labels", self.labels, ["point"])
        writer.put("view/centers", self.centers, ["cluster", "axis"])
        writer.put("view/deviations", self.deviations, ["feature"])


def make_view(model: Model, preview: Matrix) -> View | None:
    """Returns the view of some prepared rows in random order, or None if there are none."""
    values = preview[:PREVIEW_ROWS]
    if not values.shape[0]:
        return None
    labels = make_rows(values, model.metric).nearest(Centers(model.points)).labels
    points = sample_points(values, model.metric)
    mean = np.asarray(points.mean(0)).ravel()
    variances = np.asarray(points.power(2).mean(0)).ravel() - mean**2 if is_sparse(points) else points.var(0)
    deviations = np.sqrt(variances.clip(0))
    if points.shape[1] > _AXES:
        axes = principal_axes(points, mean, deviations.max())
        return View(points @ axes - mean @ axes, labels, (model.points - mean) @ axes, deviations)
    in_own_units = model.preparation.restore_centers(points.toarray() if is_sparse(points) else points, model.metric)
    return View(in_own_units, labels, model.clusters.centers, deviations)


def principal_axes(points: Matrix, mean: Floats, spread: float) -> Floats:
    """Returns the first two principal directions, as columns. `spread` is the features' largest deviation."""
    rows, width = points.shape
    if rows <= _AXES or rows * width <= _SMALL_SAMPLE:
        centered = (points.toarray() if is_sparse(points) else points) - mean
        directions = np.linalg.svd(centered, full_matrices=False).Vh[:_AXES]
        return np.pad(directions.T, [(0, 0), (0, _AXES - len(directions))])  # one row has only one

    from scipy.sparse.linalg import aslinearoperator, svds

    rounding = _NO_SPREAD * abs(points).max() if is_sparse(points) else 0
    if spread <= rounding:  # the rows are all one point, and the solver would find no direction
        return np.eye(width, _AXES)
    if is_sparse(points):  # as an operator, since the difference would be dense
        means = aslinearoperator(np.ones((rows, 1))) @ aslinearoperator(mean[None] / spread)
        centered = aslinearoperator(points / spread) - means
    else:
        centered = (points - mean) / spread
    _, lengths, directions = svds(centered, _AXES, tol=_AXIS_TOLERANCE, rng=0)
    return np.asarray(directions[np.argsort(-lengths)].T)
