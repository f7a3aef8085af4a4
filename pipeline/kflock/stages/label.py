"""The label stage: the last pass of a fit, which labels every row by the centres exactly as they are stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from kflock.algorithms.fit import Fit, filled_to
from kflock.algorithms.labelling import Sink, label_rows
from kflock.arrays import Floats
from kflock.engine import Dataset, RunId, Steps
from kflock.kernels import Centers
from kflock.progress import Concern, Reporter
from kflock.results.model import Clusters
from kflock.sources.preprocessing.preparation import Preparation

type Labelled = tuple[Clusters, Any]  # and the sum of what the sink returned


def label(
    data: Dataset,
    fit: Fit,
    k: int,
    keep_numbers: bool,
    preparation: Preparation,
    reporter: Reporter,
    sink: Sink | None = None,
) -> Steps[Labelled]:
    """Numbers a fit's clusters from the heaviest down, unless they must keep their numbers, and labels the rows."""
    metric = data.metric
    order = np.arange(len(fit.centers)) if keep_numbers else np.argsort(-fit.weights, kind="stable")
    stored = filled_to(k, preparation.restore_centers(fit.centers.values[order], metric))
    # Prepared again from the stored values, rounding and all, so that `predict` will give the same labels.
    centers = fit.centers.succeeded_by(preparation.prepare_centers(stored, metric), order)
    clusters, from_sink = yield from label_by(data, stored, centers, preparation, reporter, sink, fit.run_id)
    clusters = replace(
        clusters,
        n_iter=fit.iterations,
        converged=fit.converged,
        passes=fit.passes + clusters.passes,
        history=[inertia * metric.cost_factor for inertia in fit.history],
        medoid_rows=None if fit.medoid_rows is None else filled_to(k, fit.medoid_rows[order]),
    )
    return clusters, from_sink


def label_by(
    data: Dataset,
    stored: Floats,
    prepared: Centers,
    preparation: Preparation,
    reporter: Reporter,
    sink: Sink | None,
    run_id: RunId = b"",
) -> Steps[Labelled]:
    """Labels every row in one pass, by centres that are given both as stored and as prepared."""
    totals = yield from label_rows(prepared, sink, run_id)
    if left_out := len(data) - int(totals.sizes.sum()):
        reasons = preparation.reasons_to_leave_out
        if data.metric.normalised:
            reasons = [*reasons, f"{data.metric.directionless}, with no direction"]
        rows = "1 row is" if left_out == 1 else f"{left_out:,} rows are"
        reporter.warn(f"{rows} left out with label -1: {', or '.join(reasons)}.", Concern.DATA)
    clusters = Clusters(stored, totals.sizes, totals.weights, totals.costs, float(totals.costs.sum()), passes=1)
    return clusters, totals.from_sink
