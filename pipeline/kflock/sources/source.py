"""What every format gives, and what it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kflock.arrays import Floats
from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.storage import Place

if TYPE_CHECKING:
    from kflock.engine import Input

# Why a column is no feature, where it serves in another way.
OTHER_USES = THE_ID, THE_WEIGHT, THE_DOCUMENTS = "the id", "the weight", "the documents"
MOST_FEATURES = 100_000  # in a dense row
MOST_SPARSE_FEATURES = 1 << 24


@dataclass(frozen=True)
class Fitted:
    """The features of a stored model, which new rows must match."""

    names: list[str] | None
    width: int
    idf: Floats | None = None  # with it, the names are a vocabulary


@dataclass(frozen=True)
class Request:
    settings: InputSettings
    spool: Callable[[], Place] | None = None  # a folder for parsed rows that every worker can read; else memory
    fitted: Fitted | None = None


@dataclass(frozen=True)
class Grid:
    """Where a cube's rows lie."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: dict[str, Any]  # xarray variables, as they are stored
    attributes: dict[str, Any]  # that name the CRS


@dataclass(frozen=True)
class Source:
    rows: "Input"
    ids: Any = None  # gives a NumPy array when sliced
    id_name: str | None = None
    grid: Grid | None = None
    idf: Floats | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # why each such column is no feature
    notes: list[str] = field(default_factory=list)


def require_shape(shape: tuple[int, ...], what: object, most: int = MOST_FEATURES) -> None:
    if not all(shape):
        raise InputError(f"{what} is empty: it has no {'rows' if not shape[0] else 'columns'}.")
    if shape[1] > most:
        raise InputError(f"{what} has {shape[1]:,} columns; the limit is {most:,}. Are rows and columns swapped?")


def refuse_settings(request: Request, names: str, what: str) -> None:
    """A setting that would do nothing for this format is more likely a mistake, unless a stored model brought it."""
    for name in names.split():
        if getattr(request.settings, name) not in (None, ()) and not request.fitted:
            raise InputError(f"input.{name} does not apply to {what}. Remove it.")
