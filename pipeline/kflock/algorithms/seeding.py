"""First centres: k-means||, greedy k-means++ and random rows. Each may return fewer than k if rows repeat."""

import functools
import math
import os
from typing import NamedTuple

import numpy as np

from kflock.algorithms.sampling import Key, as_points, draw, draw_by_weight, require_weight, stream
from kflock.arrays import Floats, Labels, Matrix, stack
from kflock.engine import Block, Dataset, Input, Pass, Steps
from kflock.kernels import Centers, Outlook, Screens, make_rows
from kflock.kernels.greedy import pick_greedily
from kflock.metrics import Metric

OVERSAMPLING = 2  # candidates a round, for each centre
ROUNDS, FEW_ROUNDS = 5, 2  # the latter where refinement follows


def greedy_centers(source: Input, k: int, metric: Metric, key: Key, care: int = 1) -> Floats:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007) on rows in memory.

    Candidates for many centres are drawn at once, so that one screened search finds the rows that each would win.
    `care` multiplies how many are tried for each centre.
    """
    rng, count, trials = stream(*key), source.shape[0], care * (2 + int(math.log(k)))
    most = min(max(k // 8, 8), 64)  # centres chosen from one pool
    rows = make_rows(source.values, metric, Screens(Outlook(count, most * trials, scans=1 + k // most)))
    weights, chosen, done = source.weights, np.empty(k, np.intp), 1

    def draw_rows(scores: Floats, size: int) -> np.ndarray:
        ends = scores.cumsum()
        return np.asarray(ends.searchsorted(rng.random(size) * ends[-1], "right").clip(max=ends.searchsorted(ends[-1])))

    chosen[:1] = draw_rows(weights, 1)
    costs = rows.costs(Centers(rows.points(chosen[:1])), np.zeros(count, np.int32))
    while done < k and (scores := weights * costs).any():
        pool = draw_rows(scores, trials * min(-(-done // 2), most, k - done))
        pairs = rows.closer(Centers(rows.points(pool)), costs)
        order = pairs.labels.astype(np.int16).argsort(kind="stable")
        starts, tickets = (
            pairs.labels[order].searchsorted(np.arange(len(pool) + 1)),
            rng.random(len(pool)) * costs[pool],
        )
        tickets[:trials] = 0  # nothing is chosen before these are tried
        done += pick_greedily(
            pool, tickets, starts, pairs.rows[order], pairs.costs[order], weights, costs, trials, chosen[done:]
        )
    return rows.points(chosen[:done])


def plus_plus_rows(source: Input, k: int) -> int:
    """k-means++ takes a step for each centre, so it runs on at most this many rows."""
    return max(16 * k, min((1 << 23) // source.row_cells, 1 << 17))


def plus_plus(data: Dataset, k: int, total: float, key: Key) -> Steps[Floats]:
    sample = yield from draw_by_weight((*key, 0), plus_plus_rows(data.source, k), len(data), total)
    return greedy_centers(sample.stand_in(), k, data.metric, (*key, 1))


def random_rows(data: Dataset, k: int, total: float, key: Key) -> Steps[Floats]:
    sample = yield from draw_by_weight(key, k, len(data), total)
    return as_points(sample.values, data.metric)


class _Nearest(NamedTuple):
    """Each row's nearest among the candidates of the first `rounds` rounds."""

    rounds: int
    costs: Floats
    owners: Labels

    @property
    def nbytes(self) -> int:
        return self.costs.nbytes + self.owners.nbytes


class _Round:
    """One round's candidates. Sparse ones are made dense only while they are searched."""

    def __init__(self, values: Matrix, metric: Metric) -> None:
        self.values, self._metric = values, metric

    @functools.cached_property
    def centers(self) -> Centers:
        return Centers(as_points(self.values, self._metric))

    def forget(self) -> None:
        self.__dict__.pop("centers", None)


def _nearest_candidates(track: bytes, rounds: tuple[_Round, ...], block: Block) -> _Nearest:
    count = len(block.rows)
    done, costs, owners = block.notes.pop(track, None) or _Nearest(0, np.full(count, np.inf), np.zeros(count, np.int32))
    for number in range(done, len(rounds)):
        centers = rounds[number].centers
        labels = block.rows.nearest(centers).labels
        offers = block.rows.costs(centers, labels)
        np.putmask(owners, offers < costs, labels + sum(earlier.values.shape[0] for earlier in rounds[:number]))
        np.minimum(costs, offers, out=costs)
    block.notes[track] = nearest = _Nearest(len(rounds), costs, owners)
    return nearest


def _candidate_costs(track: bytes, rounds: tuple[_Round, ...], block: Block) -> Floats:
    return _nearest_candidates(track, rounds, block).costs


def _candidate_weights(track: bytes, rounds: tuple[_Round, ...], block: Block) -> Floats:
    count = sum(each.values.shape[0] for each in rounds)
    return np.bincount(_nearest_candidates(track, rounds, block).owners, block.weights, count).astype(np.float64)


def parallel(data: Dataset, k: int, total: float, key: Key, rounds: int) -> Steps[Floats]:
    """k-means|| (Bahmani et al. 2012): draw candidates by their cost for a few rounds, then cluster the candidates."""
    track, metric = os.urandom(12), data.metric
    first = yield from draw_by_weight((*key, 0), 1, len(data), total)
    if not len(first):  # the limit is only nearly certain to leave a row
        first = yield from draw((*key, 0), 1)
    require_weight(len(first), metric)
    drawn: tuple[_Round, ...] = (_Round(first.values, metric),)
    for number in range(1, rounds + 1):
        score = functools.partial(_candidate_costs, track, drawn)
        sample = yield from draw((*key, number), OVERSAMPLING * k, score=score, tracks=(track,))
        for each in drawn:
            each.forget()
        if not len(sample):
            break
        drawn = (*drawn, _Round(sample.values, metric))
    weights = yield Pass(functools.partial(_candidate_weights, track, drawn), tracks=(track,))
    candidates = Input(stack([each.values for each in drawn]), weights)
    # No Lloyd steps on the candidates: in many dimensions the few that merged would then attract every row.
    return greedy_centers(candidates, k, metric, (*key, rounds + 1), care=3 if rounds == ROUNDS else 1)
