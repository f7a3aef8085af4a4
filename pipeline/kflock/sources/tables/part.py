"""What each format of table provides: a part for each file, which is read in pieces."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from kflock.errors import InputError, KflockError
from kflock.sources.data_file import DataFile
from kflock.sources.reading import Dialect

HEAD_ROWS = 1000  # that columns are judged by
_HEAD_CELLS = 100_000
FEWEST_HEAD_ROWS = 20

# How a column is wanted. A format that stores types gives them whatever is asked, and any may fall back on text.
AS_TEXT = "text"
AS_NUMBERS = "numbers"
AS_VECTORS = "vectors"


def head_rows(width: int) -> int:
    """How many rows of a table this wide are enough to judge its columns by."""
    return min(max(_HEAD_CELLS // width, FEWEST_HEAD_ROWS), HEAD_ROWS)


class EmptyFileError(InputError):
    """A file has no rows, and does not even say what its columns are."""

    def __init__(self, file: object) -> None:
        super().__init__(f"The input {file} is empty: it has no rows.")


class IrregularError(KflockError):
    """A file has turned out not to go on as it began, so it must be opened again as irregular."""

    def __str__(self) -> str:
        return "The input does not read as it did before. Label it again with kflock predict."


class Batch(NamedTuple):
    """Some rows of a part."""

    rows: int
    columns: dict[str, Any]  # Arrow arrays, by name
    comments: tuple[str, ...] = ()  # the lines that were skipped among them
    empty_rows: int = 0  # that were skipped, though they had delimiters


class Span(NamedTuple):
    """A range of a file's bytes or row groups. With no `stop`, it runs to the end."""

    start: int = 0
    stop: int | None = None


class Usual(NamedTuple):
    """How the input's first file, or the fitted input, is written. It settles what another file leaves open."""

    dialect: Dialect = Dialect()
    width: int | None = None
    header: Sequence[str] | None = None

    @property
    def has_no_header(self) -> bool:
        """Whether the other files are known to have none."""
        return self.width is not None and self.header is None


@dataclass(frozen=True, kw_only=True)
class Part(ABC):
    """One file of a table, and what its start has shown of how it is laid out."""

    file: DataFile
    names: list[str]  # of its columns, which are all distinct
    named: bool = True  # whether the file gave those names
    typed: bool = False  # whether it says which columns are numbers
    index: frozenset[int] = frozenset()  # the columns that it marks as a data frame's index
    dialect: Dialect = field(default_factory=Dialect)
    notes: tuple[str, ...] = ()

    @abstractmethod
    def spans(self) -> list[Span]:
        """Cuts the file into pieces that can be read apart."""

    @abstractmethod
    def read(self, span: Span, wanted: Mapping[str, str], head: bool = False) -> Iterator[Batch]:
        """Reads some columns of a piece, in batches of a few megabytes or, for the `head`, of few rows."""

    @abstractmethod
    def most_rows(self, span: Span) -> int | None:
        """How many rows a piece can have, if that is quick to tell."""

    @property
    def may_lack_columns(self) -> bool:
        """Whether a column that only other parts have is empty here, rather than a sign of another table."""
        return self.file.in_delta_table

    def arrow_types(self) -> list[Any]:
        """The type in which each column comes when it is wanted as text."""
        return [pa.string()] * len(self.names)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        """Each column's position, by name."""
        return {name: position for position, name in enumerate(self.names)}
