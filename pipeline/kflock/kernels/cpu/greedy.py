"""The sequential heart of greedy k-means++: choosing among candidates whose costs are already known."""

import numpy as np

from kflock.arrays import Floats, Indices, Labels
from kflock.kernels.api import Pairs
from kflock.kernels.cpu.jit import kernel


def pick_greedily(
    candidates: Indices, thresholds: Floats, pairs: Pairs, weights: Floats, costs: Floats, trials: int, most: int
) -> Indices:
    """Of every `trials` candidate rows, picks the one that saves most. Returns at most `most`, and lowers `costs`.

    `pairs` has the rows that each candidate would win. All candidates were drawn by their cost before any of these
    picks. So one is tried only while its cost is above its threshold, a random share of that: rejection sampling.
    """
    order = pairs.labels.astype(np.int16).argsort(kind="stable")  # NumPy sorts 16 bits by radix
    starts = pairs.labels[order].searchsorted(np.arange(len(candidates) + 1))
    picked = np.empty(most, np.intp)
    count = _pick(candidates, thresholds, starts, pairs.rows[order], pairs.costs[order], weights, costs, trials, picked)
    return picked[:count]


@kernel
def _pick(
    candidates: Indices,
    thresholds: Floats,
    starts: Indices,
    rows: Labels,
    new_costs: Floats,
    weights: Floats,
    costs: Floats,
    trials: int,
    picked: Indices,
) -> int:
    """Candidate i would give rows[j] the cost new_costs[j], for j in starts[i]:starts[i + 1]."""
    count = 0
    tried = 0
    best = -1
    best_saving = -1.0
    for candidate in range(len(candidates)):
        if costs[candidates[candidate]] > thresholds[candidate]:
            tried += 1
            saving = 0.0
            for pair in range(starts[candidate], starts[candidate + 1]):
                saving += weights[rows[pair]] * max(costs[rows[pair]] - new_costs[pair], 0.0)
            if saving > best_saving:
                best = candidate
                best_saving = saving
        if tried == trials:
            for pair in range(starts[best], starts[best + 1]):
                costs[rows[pair]] = min(costs[rows[pair]], new_costs[pair])
            costs[candidates[best]] = 0.0
            picked[count] = candidates[best]
            count += 1
            if count == len(picked):
                break
            tried = 0
            best_saving = -1.0
    return count
