"""The sequential heart of greedy k-means++, over a pool of candidates whose reach is already known."""

from kflock.arrays import Floats, Indices, Labels
from kflock.kernels.jit import kernel


@kernel
def pick_greedily(
    pool: Indices,
    tickets: Floats,
    starts: Indices,
    rows: Labels,
    offers: Floats,
    weights: Floats,
    costs: Floats,
    trials: int,
    chosen: Indices,
) -> int:
    """Of every `trials` candidates choose the one that saves most, and lower `costs`. Returns how many were chosen.

    Candidate i is row pool[i], and offers offers[j] to rows[j] for j in starts[i]:starts[i + 1]. It was drawn by its
    cost before any of these choices, so it stands only while its cost is above its ticket, a random share of that.
    """
    count, tried, best, best_saving = 0, 0, -1, -1.0
    for candidate in range(len(pool)):
        if costs[pool[candidate]] > tickets[candidate]:
            saving, tried = 0.0, tried + 1
            for pair in range(starts[candidate], starts[candidate + 1]):
                saving += weights[rows[pair]] * max(costs[rows[pair]] - offers[pair], 0.0)
            if saving > best_saving:
                best, best_saving = candidate, saving
        if tried == trials:
            for pair in range(starts[best], starts[best + 1]):
                costs[rows[pair]] = min(costs[rows[pair]], offers[pair])
            chosen[count], costs[pool[best]] = pool[best], 0.0
            count, tried, best_saving = count + 1, 0, -1.0
            if count == len(chosen):
                break
    return count
