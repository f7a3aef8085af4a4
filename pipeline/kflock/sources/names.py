"""The names of an input's columns, and finding a column by name or position."""

import difflib
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from kflock.errors import InputError

_POSITIONAL_NAME = re.compile(r"x?(\d{1,9})", re.ASCII)
_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)
_MOST_COMPARED = 5000  # names searched for a near miss, which is slow


def folded(name: str) -> str:
    """A name without what differs between two typings of it: letter case, outer spaces and Unicode forms."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def listing(names: Sequence[object], most: int = 12) -> str:
    """Some names for a message, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(str(name)[:80] for name in names[:most]) + more


def made_distinct(names: Sequence[str]) -> list[str]:
    """The same names, with repeats numbered as pandas numbers them: a, a.1, a.2."""
    repeats: Counter[str] = Counter()
    distinct: dict[str, None] = {}
    for name in names:
        numbered = name
        while numbered in distinct:
            repeats[name] += 1
            numbered = f"{name}.{repeats[name]}"
        distinct[numbered] = None
    return list(distinct)


def as_setting(name: str, width: int) -> str:
    """A name as the settings take it. One that they would take for a position, among so many columns, is quoted."""
    is_position = re.fullmatch(r"-?(0|[1-9]\d{0,8})", name, re.ASCII) and -width <= int(name) < width
    return f"'{name}'" if is_position else name


def vector_of(name: str) -> str | None:
    """The column of which a feature such as embedding[3] is an element."""
    element = _ELEMENT.fullmatch(name)
    return element[1] if element else None


class Columns:
    """An input's columns. Without `names` they are called x0, x1 and so on. They also take `aliases`."""

    def __init__(
        self, what: object, width: int, names: Sequence[str] | None = None, aliases: Mapping[str, int] | None = None
    ) -> None:
        self.what = what
        self.width = width
        self.names = names
        self._aliases = aliases or {}

    def name(self, position: int) -> str:
        """Returns the name of the column at a position."""
        return self.names[position] if self.names else f"x{position}"

    def all_names(self) -> list[str]:
        """Returns every column's name."""
        return [self.name(position) for position in range(self.width)]

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return dict(self._aliases) | {name: position for position, name in enumerate(self.names or ())}

    @functools.cached_property
    def _positions_by_folded_name(self) -> dict[str, int]:
        """Of the columns that letter case is not needed to tell apart."""
        names = [folded(name) for name in self.names or ()]
        counts = Counter(names)
        return {name: position for position, name in enumerate(names) if counts[name] == 1}

    def look_up(self, column: int | str) -> int | None:
        """A column's position, or None. A number is a position, or else a name such as 2024."""
        if isinstance(column, int) and -self.width <= column < self.width:
            return column % self.width
        if str(column) in self._positions or isinstance(column, int):
            return self._positions.get(str(column))
        if self.names:
            return self._positions_by_folded_name.get(folded(column))
        positional = _POSITIONAL_NAME.fullmatch(folded(column))
        return self.look_up(int(positional[1])) if positional else None

    def find(self, column: int | str, asker: str) -> int:
        """A column's position. If there is no such column, the error says who asked for it."""
        position = self.look_up(column)
        if position is not None:
            return position
        if not self.names:
            hint = f"It has no header, so its columns are x0 to x{self.width - 1}."
        elif similar := difflib.get_close_matches(str(column), self.names[:_MOST_COMPARED], 1):
            hint = f"Did you mean {similar[0]!r}?"
        else:
            hint = f"Its columns are {listing(self.names)}."
        if "," in str(column):
            hint += " Write several as a list: [a, b]."
        raise InputError(f"{self.what} has no column {column!r}, which {asker} names. {hint}")
