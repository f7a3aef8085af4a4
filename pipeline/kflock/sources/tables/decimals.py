"""Which decimal mark a table has. Files with the same delimiter share one, so a clue in any of them counts for all."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from kflock.errors import InputError
from kflock.sources import arrow
from kflock.sources.source import Request
from kflock.sources.tables import cells
from kflock.sources.tables.part import AS_TEXT
from kflock.sources.tables.table import Piece, Table

_MOST_HEADS = 20  # of files, looked at before it is clear that a table needs no closer look
_CELLS_AT_ONCE = 50_000
_PLAIN_THOUSAND = r"[-+]?[0-9]{1,3}\.[0-9]{3}"


@dataclass
class _Clues:
    """What the cells seen so far say."""

    mark: str | None = None
    unclear: str | None = None  # a cell that either mark would read, each as another number
    plain: str | None = None  # the same with nothing but a point in it, such as 1.200

    def look_at(self, batches: Iterable[list[Any]]) -> None:
        """Looks at batches of columns until one of them is clear."""
        for columns in batches:
            texts = [arrow.to_texts(column) for column in columns if arrow.is_text(column.type)]
            every = pa.concat_arrays(texts or [arrow.from_texts([])])
            if not arrow.has_any(every, ".,"):
                continue
            for start in range(0, len(every), _CELLS_AT_ONCE):
                self._look_at_cells(every[start : start + _CELLS_AT_ONCE])
                if self.mark:
                    return

    def _look_at_cells(self, texts: Any) -> None:
        with_point = cells.matches(texts, cells.NUMBER["."])
        with_comma = cells.matches(texts, cells.NUMBER[","])
        points = (with_point & ~with_comma).sum()
        commas = (with_comma & ~with_point).sum()
        if points or commas:
            self.mark = "." if points >= commas else ","
            return
        unclear = with_point & with_comma & cells.matches(texts, ".*[.,].*")
        plain = cells.matches(texts, _PLAIN_THOUSAND)
        if (unclear & ~plain).any():
            self.unclear = texts[int((unclear & ~plain).argmax())].as_py()
        if plain.any():
            self.plain = texts[int(plain.argmax())].as_py()

    def doubtful(self, delimiter: str | None) -> str | None:
        """A cell that cannot be read without a clue. A plain 1.200 is one only among semicolons, as in Europe."""
        return self.unclear or (self.plain if delimiter == ";" else None)


def _heads(table: Table, numeric: list[str]) -> Iterator[list[Any]]:
    for part in table.parts[:_MOST_HEADS]:
        for batch in itertools.islice(Piece(part).batches(dict.fromkeys(numeric, AS_TEXT), head=True), 1):
            yield list(batch.columns.values())


def _decide(table: Table, numeric: list[str], request: Request) -> str | None:
    """The mark of a table whose files all have one delimiter."""
    delimiter = table.parts[0].dialect.delimiter
    clues = _Clues()
    clues.look_at(_heads(table, numeric))
    if clues.mark:
        return clues.mark
    earlier = request.earlier.dialect
    if earlier.decimal and earlier.delimiter == delimiter:
        return earlier.decimal
    if clues.doubtful(delimiter) or delimiter == ";":
        clues.look_at(list(batch.columns.values()) for _, batch in table.batches(dict.fromkeys(numeric, AS_TEXT)))
    if not clues.mark and (cell := clues.doubtful(delimiter)):
        sign = "comma" if "," in cell else "point"
        raise InputError(
            f"In {table}, the {sign} of {cell} may mark decimals or thousands. Set input.decimal to ',' or '.'."
        )
    return clues.mark or ("." if clues.plain else None)


def with_decimal_marks(table: Table, numeric: list[str], request: Request) -> Table:
    """The same table with each file's decimal mark, as the settings or these columns show it."""
    undecided = [part for part in table.parts if not part.dialect.decimal]
    marks = {}
    for delimiter in dict.fromkeys(part.dialect.delimiter for part in undecided):
        alike = replace(table, parts=[part for part in undecided if part.dialect.delimiter == delimiter])
        marks[delimiter] = request.settings.decimal or (_decide(alike, numeric, request) if numeric else None)
    parts = [
        part
        if part.dialect.decimal
        else replace(part, dialect=replace(part.dialect, decimal=marks[part.dialect.delimiter]))
        for part in table.parts
    ]
    return replace(table, parts=parts)
