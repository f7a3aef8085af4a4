"""Moves centres to the means of their clusters."""

import numpy as np

from kflock.arrays import Floats
from kflock.kernels.centers import LEAST_DRIFT, Centers, Move
from kflock.kernels.cpu.distance import distance
from kflock.kernels.cpu.jit import kernel
from kflock.kernels.cpu.layout import whole_octets
from kflock.kernels.cpu.normalising import find_normaliser
from kflock.kernels.cpu.simd.vectors import pointer
from kflock.kernels.statistics import ClusterStatistics, Records
from kflock.metrics import Metric


def move_to_means(
    centers: Centers, sums: Floats, totals: ClusterStatistics, changes: ClusterStatistics, metric: Metric
) -> tuple[Centers, Floats]:
    """Returns the clusters' means as centres, and by how much that move lowers each cluster's cost.

    A centre stays where it is if its cluster is empty, or has no move in `changes`.
    """
    k, width = sums.shape
    means = np.empty((k, width))
    drift = np.zeros(k)
    savings = np.zeros(k)
    row = np.zeros(whole_octets(width))
    clusters = sums, totals.records, changes.records
    _move_to_means(centers.values, *clusters, metric.normalised, metric.centered, row, means, drift, savings)
    return Centers(means, Move(centers.id, drift)), savings


@kernel
def _move_to_means(
    centers: Floats,
    sums: Floats,
    totals: Records,
    changes: Records,
    normalised: bool,
    centered: bool,
    row: Floats,
    means: Floats,
    drift: Floats,
    savings: Floats,
) -> None:
    width = centers.shape[1]
    padded_mean = pointer(row)
    for label in range(len(centers)):
        center = pointer(centers[label])
        mean = pointer(means[label])
        summed = pointer(sums[label])
        weight = totals[label].weight
        stays = changes[label].moves == 0 or totals[label].rows == 0 or not weight > 0
        shift = 0.0
        scale = 1.0
        if normalised and not stays:
            shift, scale = find_normaliser(summed, width, width, centered)
        if stays or scale == 0:  # rows that cancel have no mean direction, and any centre serves them equally
            for feature in range(width):
                mean[feature] = center[feature]
            continue

        divisor = 1.0 if normalised else weight
        has_changed = False
        for feature in range(width):
            mean[feature] = padded_mean[feature] = (summed[feature] - shift) * scale / divisor
            has_changed |= padded_mean[feature] != center[feature]
        if has_changed:
            squared_move = distance(padded_mean, center, width)
            drift[label] = max(np.sqrt(squared_move), LEAST_DRIFT)
            # The cost falls by |move|^2 times the weight or, on the sphere, times the length of the sum.
            savings[label] = squared_move * (1 / scale if normalised else weight)
