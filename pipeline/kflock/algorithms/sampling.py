"""Weighted samples in one pass, by priority sampling (Duffield, Lund and Thorup 2007).

A row's rank is a uniform random number over its score, and the lowest ranks win. So samples merge in any order.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kflock.algorithms.randomness import Key, random_stream
from kflock.arrays import Floats, Indices, Matrix, stack
from kflock.engine import Block, Dataset, Input, Pass, RunId, Steps
from kflock.errors import InputError
from kflock.kernels import make_rows
from kflock.metrics import Metric

TINY_COST = 1e-150  # stands in for a mean cost of 0, so that any row which has some cost is drawn
_SMALL_SHARE = 0.1  # of a block, under which choosing the rows is quicker than a random number for each
# A draw expects this many more rows than it needs, so that it falls short less than once in a billion times.
_SPARE_DEVIATIONS = 6
_SPARE_ROWS = 16


def as_points(values: Matrix, metric: Metric) -> Floats:
    """Returns rows in the form of centres: dense, float64 and normalised."""
    return make_rows(values, metric).points(np.arange(values.shape[0]))


@dataclass(frozen=True)
class DrawnRows:
    """The rows with the lowest ranks."""

    parts: list[Matrix]  # joined only when needed, so that most merges copy nothing
    weights: Floats
    scores: Floats
    ranks: Floats
    limit: float  # every row with a lower rank is here
    total_score: float  # of all rows, drawn or not

    def __len__(self) -> int:
        return len(self.ranks)

    @property
    def values(self) -> Matrix:
        """The rows as one matrix."""
        self.parts[:] = [stack(self.parts)]
        return self.parts[0]

    def reweighted(self) -> Input:
        """Returns the rows, each weight divided by its chance of being drawn, so that costs estimate all rows'."""
        return Input(self.values, self.weights / np.minimum(self.scores * self.limit, 1))


def draw(
    key: Key,
    size: int,
    limit: float = math.inf,
    score: Callable[[Block], Floats] | None = None,
    run_ids: tuple[RunId, ...] = (),
) -> Steps[DrawnRows]:
    """Draws at most `size` rows, by weight times score. A `limit` of rows wanted / total score spares copying more."""
    visit = functools.partial(_draw_block, key, size, limit, score)
    drawn: DrawnRows = yield Pass(visit, functools.partial(_merge, size), run_ids)
    return drawn


def draw_by_weight(key: Key, size: int, rows: int, total: float) -> Steps[DrawnRows]:
    """Draws `size` of `rows` rows whose weights sum to `total`. It gives fewer only if a few outweigh all others."""
    if 2 * size >= rows:
        return (yield from draw(key, size))
    expected = size + _SPARE_DEVIATIONS * math.sqrt(size) + _SPARE_ROWS
    return (yield from draw(key, size, expected / total))


def total_weight(data: Dataset) -> Steps[float]:
    """Returns the sum of the weights. It costs a pass only where rows have weights or may be left out."""
    if data.source.weights is None and data.source.prepare is None and not data.metric.normalised:
        return float(len(data))
    total: float = yield Pass(_weigh_block)
    require_weight(total, data.metric)
    return total


def require_weight(total: float, metric: Metric) -> None:
    """Refuses data in which no row counts, as a total or a count of 0 shows."""
    if not total > 0:
        other = f", or is {metric.directionless} and so has no direction" if metric.normalised else ""
        raise InputError(f"No row counts: each has weight zero or is left out for its missing values{other}.")


def _weigh_block(block: Block) -> float:
    return float(len(block.rows) if block.weights is None else block.weights.sum())


def _lowest(ranks: Floats, limit: float, size: int) -> tuple[Indices, float]:
    """Returns the positions of at most `size` ranks under the limit, and the limit that then holds."""
    chosen = np.flatnonzero(ranks < limit)
    if len(chosen) > size:
        limit = float(np.partition(ranks[chosen], size)[size])
        chosen = chosen[ranks[chosen] < limit]
    return chosen, limit


def _draw_block(key: Key, size: int, limit: float, score: Callable[[Block], Floats] | None, block: Block) -> DrawnRows:
    rng = random_stream(*key, block.index)
    if score is None and block.weights is None and limit < _SMALL_SHARE:
        return _draw_few_evenly(rng, size, limit, block)
    count = len(block.rows)
    scores = block.weighted(np.ones(count) if score is None else score(block))
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        ranks = rng.random(count) / scores
    chosen, limit = _lowest(ranks, limit, size)
    weights = np.ones(len(chosen)) if block.weights is None else block.weights[chosen]
    return DrawnRows([block.rows.values[chosen]], weights, scores[chosen], ranks[chosen], limit, float(scores.sum()))


def _draw_few_evenly(rng: np.random.Generator, size: int, limit: float, block: Block) -> DrawnRows:
    """Draws as if every score were 1, but makes ranks only for the rows that would fall under the limit."""
    count = len(block.rows)
    rows = np.sort(rng.choice(count, rng.binomial(count, limit), replace=False, shuffle=False))
    ranks = rng.random(len(rows)) * limit
    chosen, limit = _lowest(ranks, limit, size)
    ones = np.ones(len(chosen))
    return DrawnRows([block.rows.values[rows[chosen]]], ones, ones, ranks[chosen], limit, float(count))


def _merge(size: int, left: DrawnRows, right: DrawnRows) -> DrawnRows:
    ranks = np.concatenate([left.ranks, right.ranks])
    chosen, limit = _lowest(ranks, min(left.limit, right.limit), size)
    parts = left.parts + right.parts
    if len(chosen) < len(ranks):
        parts = [_take(parts, chosen)]
    weights = np.concatenate([left.weights, right.weights])[chosen]
    scores = np.concatenate([left.scores, right.scores])[chosen]
    return DrawnRows(parts, weights, scores, ranks[chosen], limit, left.total_score + right.total_score)


def _take(parts: list[Matrix], chosen: Indices) -> Matrix:
    """Returns some rows of the parts, by their sorted positions, without joining the parts first."""
    starts = np.cumsum([0, *(part.shape[0] for part in parts[:-1])])
    chosen_by_part = np.split(chosen, chosen.searchsorted(starts[1:]))
    return stack([part[own - start] for part, own, start in zip(parts, chosen_by_part, starts, strict=True)])
