"""What a reader of any format is asked for, and what it gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from kflock.arrays import Floats
from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources.names import as_setting
from kflock.sources.reading import MissingValues, Reading
from kflock.sources.spool import Spool

if TYPE_CHECKING:  # reading a result needs no kernels, which are slow to import
    from kflock.engine import Input

MOST_FEATURES = 100_000  # in a dense row
MOST_SPARSE_FEATURES = 1 << 24
TABLE_SETTINGS = ("text_column", "encoding", "delimiter", "decimal", "header", "sheet")
ARRAY_SETTINGS = ("array", "feature_dims")


@dataclass(frozen=True)
class InputSchema:
    """What a model knows of the input that it was fitted on, which new rows must match."""

    names: list[str] | None  # of the features, if the input named them
    width: int
    reading: Reading
    idf: Floats | None = None  # with it, the names are a vocabulary

    @property
    def feature_names(self) -> list[str]:
        """The features' names, with positions in the input standing in where it gave none."""
        return self.names or self.reading.feature_names() or [f"x{position}" for position in range(self.width)]

    @property
    def column_names(self) -> list[str] | None:
        """The columns that a frame of new rows needs: one for the documents, and one for each vector or number."""
        reading = self.reading
        if self.idf is not None:
            return [reading.text_column] if reading.named and reading.text_column else None
        return list(reading.features) if reading.named and reading.features and reading.vectors else self.names

    @property
    def shown_names(self) -> list[str]:
        """The same as a summary shows them, which is as the settings take them."""
        width = len(self.reading.columns or ()) or self.width
        return self.feature_names if self.idf is not None else [as_setting(name, width) for name in self.feature_names]


@dataclass(frozen=True)
class Request:
    """An input to read, and the means to do it with."""

    settings: InputSettings
    fitted: InputSchema | None = None
    spool: Spool = field(default_factory=Spool)
    threads: int = 1
    memory: float = float("inf")  # bytes that reading may work in

    @property
    def earlier(self) -> Reading:
        """The stored model's reading, which settles what the new input leaves open."""
        return self.fitted.reading if self.fitted else Reading()

    @property
    def missing_values(self) -> MissingValues | None:
        """The codes that mean missing: the settings', or else the stored model's."""
        given = self.settings.missing_values
        return self.earlier.missing_values if given is None else given

    def refuse_settings(self, names: tuple[str, ...], what: str) -> None:
        """Refuses settings that would do nothing for this format, unless a stored model brought them."""
        for name in names:
            if getattr(self.settings, name) is not None and not self.fitted:
                raise InputError(f"input.{name} does not apply to {what}. Remove it.")


class Coordinate(NamedTuple):
    """The values along some of a cube's dimensions, or its CRS. Times are as they are stored."""

    dims: tuple[str, ...]
    values: Any
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Grid:
    """Where a cube's rows lie."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: dict[str, Coordinate]
    attributes: dict[str, Any]  # that name the CRS


@dataclass(frozen=True)
class Source:
    """An input's rows, and how they were read."""

    rows: Input
    reading: Reading
    ids: Any = None  # gives a NumPy array, or an Arrow array of text, when sliced
    grid: Grid | None = None
    masked: bool = False  # a row of nothing but missing values lies outside a raster's area
    idf: Floats | None = None
    notes: list[str] = field(default_factory=list)


def require_shape(shape: tuple[int, ...], what: object, most: int = MOST_FEATURES) -> None:
    """Refuses an input with no rows, no columns or too many columns."""
    if not all(shape):
        raise InputError(f"{what} is empty: it has no {'rows' if not shape[0] else 'columns'}.")
    if shape[1] > most:
        raise InputError(f"{what} has {shape[1]:,} columns; the limit is {most:,}. Are rows and columns swapped?")
