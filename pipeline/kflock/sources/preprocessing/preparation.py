"""What is done to rows before they are measured: missing values and scaling. A result stores it for `predict`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from kflock.arrays import Floats, Matrix
from kflock.errors import InputError
from kflock.metrics import Metric

if TYPE_CHECKING:  # reading a result needs no kernels, which are slow to import
    from kflock.engine import Input

LOG_BOUND = -1.0  # log1p needs values above it
_UNIT_LENGTH_TOLERANCE = 0.01  # exported centres may have been rounded to a few digits


@dataclass(frozen=True)
class Preparation:
    """The settings for missing values and scaling, with the statistics that they have learnt."""

    missing: str = "error"
    scale: str = "none"
    masked: bool = False  # a row of nothing but missing values lies outside a raster's area
    fill: Floats | None = None  # for missing cells, in the input's units
    shift: Floats | None = None  # taken away, after any logarithm
    spread: Floats | None = None  # then divided by

    @property
    def needs_statistics(self) -> bool:
        """Whether means or spreads are still to be learnt."""
        return (self.missing == "mean" and self.fill is None) or (self.scale != "none" and self.shift is None)

    @property
    def reasons_to_leave_out(self) -> list[str]:
        """Which rows it leaves out, in the words of a message."""
        if self.missing == "drop":
            return ["with missing values"]
        return ["with nothing but missing values"] if self.masked else []

    def require_dense(self, source: Input) -> None:
        """Refuses sparse rows, which preparing would fill in."""
        if source.sparse:
            raise InputError(
                "Sparse rows and documents cannot be centred or filled. Unset input.missing and input.scale."
            )

    def attach(self, source: Input) -> Input:
        """Returns the input with this preparation applied to each block as it is read."""
        if self.missing == "error" and self.scale == "none" and not self.masked:
            return source
        self.require_dense(source)
        prepare = functools.partial(self._prepare_rows, source.features)
        return replace(source, prepare=prepare, prepares_float64=self.missing == "mean" or self.scale != "none")

    def complete(self, values: Matrix) -> tuple[Matrix, NDArray[np.bool_] | None]:
        """Returns the rows with missing cells filled, and which rows to keep. Those left out become zeros."""
        if values.dtype.kind != "f" or not (holes := np.isnan(values)).any():
            return values, None
        lost = holes.any(1) if self.missing == "drop" else holes.all(1) & self.masked
        if self.missing == "mean" and self.fill is not None:
            values = np.where(holes, self.fill, values)
        return (np.where(lost[:, None], 0, values), ~lost) if lost.any() else (values, None)

    def require_loggable(self, values: Matrix, start: int, features: Sequence[str] | None) -> None:
        """Refuses a value that has no logarithm, where one is needed. `start` is the first row's number."""
        if self.scale == "log" and (too_low := values <= LOG_BOUND).any():
            from kflock.engine.checks import cell_name

            row, column = divmod(int(too_low.argmax()), values.shape[1])
            raise InputError(
                f"input.scale: log needs values above -1, but the input has {values[row, column]:g} at "
                f"{cell_name(start + row, column, features)}. "
                "Mend or remove that row, or fit with input.scale: standard."
            )

    def logged(self, values: Matrix) -> Floats:
        """Returns a float64 copy, of the logarithms if the scale asks for them."""
        wide: Floats = values.astype(np.float64)
        return np.log1p(wide, out=wide) if self.scale == "log" else wide

    def _scaled(self, values: Matrix) -> Matrix:
        if self.shift is None or self.spread is None:
            return values
        values = self.logged(values)
        values -= self.shift
        values /= self.spread
        return values

    def _prepare_rows(
        self, features: Sequence[str] | None, values: Matrix, start: int
    ) -> tuple[Matrix, NDArray[np.bool_] | None]:
        values, kept = self.complete(values)
        self.require_loggable(values, start, features)
        return self._scaled(values), kept

    def prepare_centers(self, stored: Floats, metric: Metric) -> Floats:
        """Scales and maps centres in the input's units as the rows are.

        A metric that normalises stores its centres as unit vectors, which are prepared already.
        """
        if self.shift is None and metric.row_map is None:
            return stored
        if metric.normalised and np.allclose(np.linalg.norm(stored, axis=1), 1, atol=_UNIT_LENGTH_TOLERANCE):
            return stored
        centers = stored
        if self.shift is not None and stored.shape[1:] == self.shift.shape:  # the caller refuses another width
            if self.scale == "log" and (stored <= LOG_BOUND).any():
                raise InputError("input.scale: log needs values above -1, but the initial centres hold lower ones.")
            centers = self._scaled(stored)
        return np.asarray(metric.row_map.forward(centers)) if metric.row_map else centers

    def restore_centers(self, prepared: Floats, metric: Metric) -> Floats:
        """Returns centres as they are stored: in the input's units, or else as unit vectors."""
        if metric.normalised:
            return prepared
        centers = metric.row_map.undo(prepared) if metric.row_map else prepared
        if self.shift is None or self.spread is None:
            return centers
        centers = centers * self.spread + self.shift
        return np.expm1(centers) if self.scale == "log" else centers
