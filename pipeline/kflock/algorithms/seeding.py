"""Ways to find first centres: k-means||, greedy k-means++ and random rows."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kflock.algorithms.greedy import greedy_centers
from kflock.algorithms.randomness import Key
from kflock.algorithms.sampling import as_points, draw, draw_by_weight, require_weight
from kflock.arrays import Floats, Labels, Matrix, stack
from kflock.engine import Block, Dataset, Input, Needs, Pass, RunId, Steps, new_run_id
from kflock.kernels import Centers
from kflock.metrics import Metric

# Bahmani et al. found these two enough to match k-means++.
OVERSAMPLING = 2  # candidates a round, for each centre
ROUNDS = 5
_QUICK_ROUNDS = 2  # where refinement follows, which mends what they miss
_CARE = 3  # times the usual trials, where nothing mends a poor pick

# k-means++ takes a step for each centre, so it runs on a sample.
_PLUS_PLUS_CELLS = 1 << 23  # so that a step over wide rows takes milliseconds
_PLUS_PLUS_ROWS = 1 << 17  # the same for narrow rows
_PLUS_PLUS_ROWS_PER_CENTER = 16  # at least, so that each pick has rows to choose among


class Seeding(NamedTuple):
    """A way to find first centres, and what it needs for an input and k."""

    # Takes the data, k, the total weight and a key. It gives fewer than k centres only where rows repeat.
    run: Callable[[Dataset, int, float, Key], Steps[Floats]]
    needs: Callable[[Input, int], Needs]


def _random_rows(data: Dataset, k: int, total: float, key: Key) -> Steps[Floats]:
    drawn = yield from draw_by_weight(key, k, len(data), total)
    return as_points(drawn.values, data.metric)


def _random_rows_needs(source: Input, k: int) -> Needs:
    return Needs(k, held_rows=k)


def _plus_plus(data: Dataset, k: int, total: float, key: Key) -> Steps[Floats]:
    drawn = yield from draw_by_weight((*key, 0), _plus_plus_needs(data.source, k).held_rows, len(data), total)
    return greedy_centers(drawn.reweighted(), k, data.metric, (*key, 1))


def _plus_plus_needs(source: Input, k: int) -> Needs:
    affordable = min(_PLUS_PLUS_CELLS // source.row_cells, _PLUS_PLUS_ROWS)
    return Needs(k, held_rows=max(_PLUS_PLUS_ROWS_PER_CENTER * k, affordable))


def _parallel(rounds: int, care: int, data: Dataset, k: int, total: float, key: Key) -> Steps[Floats]:
    """Runs k-means|| (Bahmani et al. 2012): draws candidates by their cost for a few rounds, and picks among them."""
    run_id = new_run_id()
    first = yield from draw_by_weight((*key, 0), 1, len(data), total)
    if not len(first):  # that draw is only nearly certain to give a row
        first = yield from draw((*key, 0), 1)
    require_weight(len(first), data.metric)

    done: tuple[_Round, ...] = (_Round(first.values, data.metric),)
    for number in range(1, rounds + 1):
        score = functools.partial(_candidate_costs, run_id, done)
        drawn = yield from draw((*key, number), OVERSAMPLING * k, score=score, run_ids=(run_id,))
        for each in done:
            each.drop_centers()
        if not len(drawn):
            break
        done = (*done, _Round(drawn.values, data.metric))

    weights = yield Pass(functools.partial(_candidate_weights, run_id, done), run_ids=(run_id,))
    candidates = Input(stack([each.values for each in done]), weights)
    # No Lloyd steps on the candidates: in many dimensions the few that merged would then attract every row.
    return greedy_centers(candidates, k, data.metric, (*key, rounds + 1), care)


def _parallel_needs(rounds: int, source: Input, k: int) -> Needs:
    return Needs(k, held_rows=rounds * OVERSAMPLING * k)


RANDOM_ROWS = Seeding(_random_rows, _random_rows_needs)
PLUS_PLUS = Seeding(_plus_plus, _plus_plus_needs)
PARALLEL = Seeding(functools.partial(_parallel, ROUNDS, _CARE), functools.partial(_parallel_needs, ROUNDS))
QUICK_PARALLEL = Seeding(
    functools.partial(_parallel, _QUICK_ROUNDS, 1), functools.partial(_parallel_needs, _QUICK_ROUNDS)
)


class _Round:
    """One round's candidates. Sparse ones are made dense only while they are searched."""

    def __init__(self, values: Matrix, metric: Metric) -> None:
        self.values = values
        self._metric = metric

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @functools.cached_property
    def centers(self) -> Centers:
        """The candidates as centres."""
        return Centers(as_points(self.values, self._metric))

    def drop_centers(self) -> None:
        """Frees the dense copy. It is made again if a block has lost its run cache."""
        self.__dict__.pop("centers", None)


class _Nearest(NamedTuple):
    """Each row's nearest among the candidates of the first few rounds."""

    rounds: int
    costs: Floats
    candidates: Labels  # numbered through those rounds

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.costs.nbytes + self.candidates.nbytes


def _nearest_candidates(run_id: RunId, rounds: tuple[_Round, ...], block: Block) -> _Nearest:
    """Finds each row's nearest candidate. It searches only the rounds that the run cache does not cover."""
    count = len(block.rows)
    known = block.run_cache.pop(run_id, None) or _Nearest(0, np.full(count, np.inf), np.zeros(count, np.int32))
    for number in range(known.rounds, len(rounds)):
        centers = rounds[number].centers
        labels = block.rows.nearest(centers).labels
        costs = block.rows.costs(centers, labels)
        np.putmask(known.candidates, costs < known.costs, labels + sum(map(len, rounds[:number])))
        np.minimum(known.costs, costs, out=known.costs)
    nearest = _Nearest(len(rounds), known.costs, known.candidates)
    block.run_cache[run_id] = nearest
    return nearest


def _candidate_costs(run_id: RunId, rounds: tuple[_Round, ...], block: Block) -> Floats:
    return _nearest_candidates(run_id, rounds, block).costs


def _candidate_weights(run_id: RunId, rounds: tuple[_Round, ...], block: Block) -> Floats:
    nearest = _nearest_candidates(run_id, rounds, block).candidates
    return np.bincount(nearest, block.weights, sum(map(len, rounds))).astype(np.float64)
