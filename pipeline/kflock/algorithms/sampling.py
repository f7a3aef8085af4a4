"""Weighted samples in one pass, by priority sampling (Duffield, Lund and Thorup 2007).

A row's key is a uniform random number over its score, and the lowest keys win. Samples therefore merge in any order.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np

from kflock.arrays import Floats, Matrix, stack
from kflock.engine import Block, Dataset, Input, Pass, Steps
from kflock.errors import InputError
from kflock.kernels import make_rows
from kflock.metrics import Metric

Key = tuple[int, ...]  # of a random stream: the seed, then whatever tells this use from the others


class Use(IntEnum):
    SAMPLE = auto()
    ROUGH = auto()
    SUMMARY = auto()
    SEEDS = auto()
    REFINE = auto()
    BATCHES = auto()
    GLANCE = auto()


def stream(*key: int) -> np.random.Generator:
    return np.random.default_rng([*key, len(key)])  # NumPy takes trailing zeros for no entry at all


def as_points(values: Matrix, metric: Metric) -> Floats:
    """Rows as centres."""
    return make_rows(values, metric).points(np.arange(values.shape[0]))


@dataclass(frozen=True)
class Sample:
    parts: list[Matrix]  # joined only when needed, so that most merges copy nothing
    weights: Floats
    scores: Floats
    keys: Floats
    limit: float  # every row with a lower key is here
    total: float  # of all rows' scores, drawn or not

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def values(self) -> Matrix:
        self.parts[:] = [stack(self.parts)]
        return self.parts[0]

    def stand_in(self) -> Input:
        """The rows, each weighted up by its chance of being drawn, so that costs estimate those of all rows."""
        return Input(self.values, self.weights / np.minimum(self.scores * self.limit, 1))


def _lowest(keys: Floats, limit: float, size: int) -> tuple[np.ndarray, float]:
    """The places of at most `size` keys under the limit, and the limit that then holds."""
    chosen = np.flatnonzero(keys < limit)
    if len(chosen) > size:
        limit = float(np.partition(keys[chosen], size)[size])
        chosen = chosen[keys[chosen] < limit]
    return chosen, limit


def _draw_block(key: Key, size: int, limit: float, score: Callable[[Block], Floats] | None, block: Block) -> Sample:
    rng, count = stream(*key, block.index), len(block.rows)
    if score is None and block.weights is None and limit < 0.1:  # the same draw, without a number for every row
        rows = np.sort(rng.choice(count, rng.binomial(count, limit), replace=False, shuffle=False))
        keys, total = rng.random(len(rows)) * limit, float(count)
        chosen, limit = _lowest(keys, limit, size)
        return Sample(
            [block.rows.values[rows[chosen]]], np.ones(len(chosen)), np.ones(len(chosen)), keys[chosen], limit, total
        )
    scores = block.weigh(np.ones(count) if score is None else score(block))
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        keys = rng.random(count) / scores
    chosen, limit = _lowest(keys, limit, size)
    weights = np.ones(len(chosen)) if block.weights is None else block.weights[chosen]
    return Sample([block.rows.values[chosen]], weights, scores[chosen], keys[chosen], limit, float(scores.sum()))


def _merge(size: int, left: Sample, right: Sample) -> Sample:
    keys, parts = np.concatenate([left.keys, right.keys]), left.parts + right.parts
    chosen, limit = _lowest(keys, min(left.limit, right.limit), size)
    if len(chosen) < len(keys):
        ends = np.cumsum([part.shape[0] for part in parts])
        places = np.split(chosen, chosen.searchsorted(ends[:-1]))
        parts = [stack([part[own - (end - part.shape[0])] for part, own, end in zip(parts, places, ends, strict=True)])]
    weights, scores = np.concatenate([left.weights, right.weights]), np.concatenate([left.scores, right.scores])
    return Sample(parts, weights[chosen], scores[chosen], keys[chosen], limit, left.total + right.total)


def draw(
    key: Key,
    size: int,
    limit: float = math.inf,
    score: Callable[[Block], Floats] | None = None,
    tracks: tuple[bytes, ...] = (),
) -> Steps[Sample]:
    """At most `size` rows, by weight times score. A `limit` of (rows wanted / total score) spares copying others."""
    visit = functools.partial(_draw_block, key, size, limit, score)
    sample: Sample = yield Pass(visit, functools.partial(_merge, size), tracks)
    return sample


def _weigh_block(block: Block) -> float:
    return float(len(block.rows) if block.weights is None else block.weights.sum())


def total_weight(data: Dataset) -> Steps[float]:
    """Costs a pass only where rows have weights or may be left out."""
    if data.source.weights is None and data.source.prepare is None and not data.metric.normalised:
        return float(len(data))
    total: float = yield Pass(_weigh_block)
    require_weight(total, data.metric)
    return total


def require_weight(total: float, metric: Metric) -> None:
    if not total > 0:
        other = f", or is {metric.left_out} and so has no direction" if metric.normalised else ""
        raise InputError(f"No row counts: each has weight zero or is left out for its missing values{other}.")


def draw_by_weight(key: Key, size: int, rows: int, total: float) -> Steps[Sample]:
    """`size` of `rows` rows whose weights sum to `total`: fewer only if there are no more, or a few outweigh all."""
    limit = math.inf if 2 * size >= rows else (size + 6 * math.sqrt(size) + 16) / total
    return (yield from draw(key, size, limit))
