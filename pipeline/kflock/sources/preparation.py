"""What is done to rows before they are measured: missing values and scaling. A result stores it for `predict`."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Matrix, is_sparse
from kflock.engine import Block, Input, Pass, Steps
from kflock.errors import InputError
from kflock.metrics import Metric


@dataclass(frozen=True)
class Preparation:
    missing: str = "error"
    scale: str = "none"
    masked: bool = False  # a row of nothing but missing values lies outside the map
    fill: Floats | None = None  # for missing cells, in the input's units
    shift: Floats | None = None  # taken away, after any logarithm
    spread: Floats | None = None  # then divided by

    @property
    def needs_statistics(self) -> bool:
        return (self.missing == "mean" and self.fill is None) or (self.scale != "none" and self.shift is None)

    @property
    def reasons_to_leave_out(self) -> list[str]:
        return ["with missing values"] if self.missing == "drop" else ["with nothing but missing values"] * self.masked

    def attach(self, source: Input) -> Input:
        if self.missing == "error" and self.scale == "none" and not self.masked:
            return source
        if source.sparse:
            raise InputError(
                "Sparse rows and documents cannot be centred or filled. Unset input.missing and input.scale."
            )
        return replace(source, prepare=self._prepare_rows, widened=self.missing == "mean" or self.scale != "none")

    def _complete(self, values: Matrix) -> tuple[Matrix, NDArray[np.bool_] | None]:
        """The rows with missing cells filled, and which rows to keep. Those left out become zeros."""
        if values.dtype.kind != "f" or not (holes := np.isnan(values)).any():
            return values, None
        lost = holes.any(1) if self.missing == "drop" else holes.all(1) & self.masked
        if self.missing == "mean" and self.fill is not None:
            values = np.where(holes, self.fill, values)
        return (np.where(lost[:, None], 0, values), ~lost) if lost.any() else (values, None)

    def _logged(self, values: Matrix) -> Floats:
        wide: Floats = values.astype(np.float64)
        if self.scale != "log":
            return wide
        if (wide <= -1).any():
            column = int((wide <= -1).any(0).argmax())
            raise InputError(
                f"input.scale: log needs values above -1, but feature {column} (from 0) holds "
                f"{np.nanmin(wide[:, column]):g}. Use scale: standard."
            )
        return np.log1p(wide, out=wide)

    def _scaled(self, values: Matrix) -> Matrix:
        if self.shift is None or self.spread is None:
            return values
        values = self._logged(values)
        values -= self.shift
        values /= self.spread
        return values

    def _prepare_rows(self, values: Matrix) -> tuple[Matrix, NDArray[np.bool_] | None]:
        values, kept = self._complete(values)
        return self._scaled(values), kept

    def prepare_centers(self, stored: Floats, metric: Metric) -> Floats:
        """Unit vectors are stored as they are used."""
        if metric.normalised or self.shift is None or stored.shape[1:] != self.shift.shape:
            return stored
        prepared: Floats = self._scaled(stored)
        return prepared

    def restore_centers(self, prepared: Floats, metric: Metric) -> Floats:
        if metric.normalised or self.shift is None or self.spread is None:
            return prepared
        values = prepared * self.spread + self.shift
        return np.expm1(values) if self.scale == "log" else values

    def learn(self, features: Any) -> Steps["Preparation"]:
        """Take means and spreads from a data set of unprepared rows."""
        learnt = self
        if self.missing == "mean" and self.fill is None:
            moments: Moments = yield Pass(functools.partial(_moments, replace(self, scale="none")))
            if not moments.weight.all():
                column = int(moments.weight.argmin())
                raise InputError(
                    f"Feature {features[column] if features else column!r} has no value to take a mean of. "
                    "Add it to input.exclude."
                )
            learnt = replace(self, fill=moments.mean)
        if self.scale != "none" and self.shift is None:
            moments = yield Pass(functools.partial(_moments, learnt))
            spread = moments.deviation
            learnt = replace(
                learnt, shift=moments.mean, spread=np.where(spread > 1e-13 * np.abs(moments.mean), spread, 1.0)
            )
        return learnt


class Moments(NamedTuple):
    """Of each column's finite cells."""

    weight: Floats
    mean: Floats
    squares: Floats  # about the mean

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.squares / np.where(self.weight > 0, self.weight, 1))

    def __add__(self, other: Any) -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1)
        return Moments(weight, self.mean + gap * share, self.squares + other.squares + gap * gap * self.weight * share)


def _moments(preparation: Preparation, block: Block) -> Moments:
    assert not is_sparse(block.rows.values)
    values, kept = preparation._complete(np.ascontiguousarray(block.rows.values))  # the layout fixes the order of sums
    values, weights = (
        preparation._logged(values),
        block.weigh(np.ones(len(values)) if kept is None else kept.astype(np.float64)),
    )
    holes = ~np.isfinite(values)
    values[holes] = 0
    weight = np.einsum("ij,i->j", ~holes, weights)
    mean = np.einsum("ij,i->j", values, weights) / np.where(weight > 0, weight, 1)
    values -= mean
    values[holes] = 0
    return Moments(weight, mean, np.einsum("ij,i->j", np.square(values, out=values), weights))
