"""The means and spreads that a preparation needs, learnt in a pass or two."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, is_sparse
from kflock.engine import Block, Pass, Steps
from kflock.errors import InputError
from kflock.sources.preprocessing.preparation import LOG_BOUND, Preparation

_CONSTANT = 1e-13  # beside its mean, a smaller spread is only rounding, and must not be scaled up


class Moments(NamedTuple):
    """The weight, mean and squared deviations of each column's finite cells. Those of several blocks add up."""

    weight: Floats
    mean: Floats
    squares: Floats  # about the mean

    @property
    def deviation(self) -> Floats:
        """Each column's standard deviation."""
        return np.sqrt(self.squares / np.where(self.weight > 0, self.weight, 1))

    def __add__(self, other: Any) -> Moments:
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1)
        return Moments(weight, self.mean + gap * share, self.squares + other.squares + gap * gap * self.weight * share)


def _moments(preparation: Preparation, features: Any, block: Block) -> Moments:
    assert not is_sparse(block.rows.values)
    values, kept = preparation.complete(np.ascontiguousarray(block.rows.values))  # the layout fixes the order of sums
    preparation.require_loggable(values, block.start, features)
    values = preparation.logged(values)
    weights = block.weighted(np.ones(len(values)) if kept is None else kept.astype(np.float64))
    holes = ~np.isfinite(values)
    values[holes] = 0
    weight = np.einsum("ij,i->j", ~holes, weights)
    mean = np.einsum("ij,i->j", values, weights) / np.where(weight > 0, weight, 1)
    values -= mean
    values[holes] = 0
    return Moments(weight, mean, np.einsum("ij,i->j", np.square(values, out=values), weights))


def learn(preparation: Preparation, features: Any) -> Steps[Preparation]:
    """Returns the preparation with the means and spreads that it lacked, from a data set of unprepared rows."""
    learnt = preparation
    if preparation.missing == "mean" and preparation.fill is None:
        moments: Moments = yield Pass(functools.partial(_moments, replace(preparation, scale="none"), features))
        if not moments.weight.all():
            column = int(moments.weight.argmin())
            raise InputError(
                f"Feature {features[column] if features else column!r} has no value to take a mean of. "
                "Add it to input.exclude."
            )
        learnt = replace(preparation, fill=moments.mean)
    if preparation.scale != "none" and preparation.shift is None:
        moments = yield Pass(functools.partial(_moments, learnt, features))
        spread = moments.deviation
        learnt = replace(
            learnt, shift=moments.mean, spread=np.where(spread > _CONSTANT * np.abs(moments.mean), spread, 1.0)
        )
    return learnt


def _count_unloggable(bounds: Floats | float, block: Block) -> int:
    values = block.rows.values
    return int(len(values) > 0 and values.min() <= np.max(bounds) and (values <= bounds).any())


def suits_log(preparation: Preparation) -> Steps[bool]:
    """Says whether `scale: log` would take the dense rows that were prepared in this other way."""
    bounds: Floats | float = LOG_BOUND
    if preparation.shift is not None and preparation.spread is not None:
        bounds = (LOG_BOUND - preparation.shift) / preparation.spread
    blocks: int = yield Pass(functools.partial(_count_unloggable, bounds))
    return not blocks
