"""Parses one piece of a table by its reading. It depends on nothing else, so any thread or worker can run it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kflock.arrays import Matrix, is_sparse
from kflock.sources import arrow
from kflock.sources.preprocessing.codes import number_codes, without_codes
from kflock.sources.reading import EMPTY, THE_WEIGHT, Reading
from kflock.sources.spool import Spool
from kflock.sources.tables import cells, vectors
from kflock.sources.tables.part import AS_NUMBERS, AS_TEXT, AS_VECTORS, HEAD_ROWS, Batch
from kflock.sources.tables.table import Piece
from kflock.sources.threads import map_ahead

_SHOWN_CELLS = 5
_NARROW_TYPES = (pa.float32(), pa.float16())


class Holes(NamedTuple):
    """The missing cells of one feature."""

    cells: int
    first_row: int


@dataclass
class ParsedBatch:
    """A batch's values in the spool, and what it showed that only the whole input can judge."""

    rows: int
    comments: tuple[str, ...] = ()
    empty_rows: int = 0
    values: Any = None  # rows of numbers or, for documents, counts of terms
    stored_cells: int = 0  # of sparse rows
    dtype: Any = None
    weights: Any = None
    ids: Any = None
    id_type: Any = None  # a NumPy type, or None for text
    last_name: str | None = None  # what the last row is called, which gives away a line of totals
    holes: dict[int, Holes] = field(default_factory=dict)  # by feature
    units: dict[str, set[str]] = field(default_factory=dict)  # of the columns whose cells were parsed as text
    filled: dict[str, Any] = field(default_factory=dict)  # first values of columns that were taken to be empty
    error: cells.BadCellsError | None = None  # with one, nothing else is set


def _numbers(name: str, column: Any, decimal: str | None, reading: Reading, units: dict[str, set[str]]) -> Any:
    """A column as Arrow floats. The signs that its cells had are put in `units`."""
    if arrow.is_text(column.type):
        numbers = cells.parse(column, decimal, reading.missing_values)
        if numbers.bad_rows:
            shown = {row: column[row].as_py() for row in numbers.bad_rows[:_SHOWN_CELLS]}
            raise cells.BadCellsError(name, "text among its numbers:", shown)
        units[name] = numbers.units
        return arrow.from_numpy(numbers.values)
    if not arrow.is_numeric(column.type):
        raise cells.BadCellsError(name, f"{column.type} values among its numbers:", {0: str(column[0])})
    return arrow.from_numpy(arrow.to_floats(column, np.float32 if column.type in _NARROW_TYPES else np.float64))


def feature_rows(columns: dict[str, Any], decimal: str | None, reading: Reading) -> tuple[Matrix, dict[str, set[str]]]:
    """The features as rows of floats, with NaN for what is missing, and the units of those that were text."""
    assert reading.features
    units: dict[str, set[str]] = {}
    plain = (pa.float64(), pa.float32())

    def floats(name: str) -> Any:
        column = columns[name]
        return column if column.type in plain else _numbers(name, column, decimal, reading, units)

    def matrix(name: str) -> Matrix:
        if name in reading.vectors:
            return vectors.to_rows(name, columns[name], reading.vectors[name], reading.sparse)
        return arrow.to_floats(floats(name))[:, None]

    if reading.vectors:
        matrices = [matrix(name) for name in reading.features]
        rows = matrices[0] if len(matrices) == 1 else np.hstack(matrices)
    else:
        batch = pa.record_batch([floats(name) for name in reading.features], reading.features)
        rows = batch.to_tensor(null_to_nan=True).to_numpy()
    return without_codes(number_codes(reading.missing_values), rows), units


def _holes(rows: Matrix) -> dict[int, Holes]:
    if is_sparse(rows) or not np.isnan(rows.min()):
        return {}
    missing = np.isnan(rows)
    counts = missing.sum(0)
    first_rows = missing.argmax(0)
    return {
        feature: Holes(int(counts[feature]), int(first_rows[feature])) for feature in np.flatnonzero(counts).tolist()
    }


def id_values(column: Any) -> Any:
    """Ids as a result stores them: Arrow integers, or else text as it was written, in which a missing id is empty."""
    if pa.types.is_integer(column.type) and not column.null_count:
        return column
    texts = arrow.to_texts(column)
    return texts.fill_null(arrow.text_scalar("")) if texts.null_count else texts


def _row_names(piece: Piece, reading: Reading) -> str | None:
    """The column in which a line of totals would be called so: in a spreadsheet, the first."""
    first = piece.part.names[0]
    if reading.text_column or reading.sparse:
        return None
    is_spare = reading.left_out.get(first) not in (None, EMPTY, THE_WEIGHT)
    return first if is_spare and not piece.part.typed else reading.id_column


def _empty_columns(reading: Reading) -> list[str]:
    return [name for name, reason in reading.left_out.items() if reason == EMPTY]


def _wanted(piece: Piece, reading: Reading) -> dict[str, str]:
    texts = [reading.id_column, reading.text_column, _row_names(piece, reading), *_empty_columns(reading)]
    wanted = {name: AS_VECTORS if name in reading.vectors else AS_NUMBERS for name in reading.features or ()}
    if reading.weight_column:
        wanted[reading.weight_column] = AS_NUMBERS
    return wanted | dict.fromkeys(filter(None, texts), AS_TEXT)


def _parse_batch(
    piece: Piece, reading: Reading, spool: Spool, keep_rows: Callable[[Matrix], Any], batch: Batch
) -> ParsedBatch:
    columns = batch.columns
    decimal = piece.part.dialect.decimal
    parsed = ParsedBatch(batch.rows, batch.comments, batch.empty_rows)
    if not batch.rows:
        return parsed
    try:
        if reading.text_column:
            from kflock.sources.preprocessing.tf_idf import count_terms

            parsed.values = count_terms(columns[reading.text_column], spool)
        elif reading.features:
            rows, parsed.units = feature_rows(columns, decimal, reading)
            parsed.holes = _holes(rows)
            parsed.dtype = rows.dtype
            parsed.stored_cells = rows.size
            parsed.values = keep_rows(rows)
        if name := reading.weight_column:
            weights = arrow.to_floats(_numbers(name, columns[name], decimal, reading, {}))
            parsed.weights = spool.keep(without_codes(number_codes(reading.missing_values), weights))
    except cells.BadCellsError as error:
        return ParsedBatch(batch.rows, error=error)

    if reading.id_column:
        ids = id_values(columns[reading.id_column])
        if arrow.is_text(ids.type):
            parsed.ids = spool.keep_texts(ids)
        else:
            parsed.ids = spool.keep(arrow.to_numpy(ids))
            parsed.id_type = parsed.ids.dtype
    if (name := _row_names(piece, reading)) and arrow.is_text(columns[name].type):
        parsed.last_name = columns[name][-1].as_py() or ""
    for name in _empty_columns(reading):
        if len(values := cells.filled(columns[name], reading.missing_values)):
            parsed.filled[name] = values.take(arrow.from_numpy(np.arange(min(len(values), HEAD_ROWS))))
    return parsed


def parse_piece(
    piece: Piece, reading: Reading, spool: Spool, keep_rows: Callable[[Matrix], Any] | None = None, helped: bool = False
) -> Iterator[ParsedBatch]:
    """Parses a piece into the spool, a batch at a time.

    The features go to `keep_rows` instead, if it is given. If `helped`, a second thread converts one batch while the
    next is read.
    """
    batches = piece.batches(_wanted(piece, reading))
    parse = functools.partial(_parse_batch, piece, reading, spool, keep_rows or spool.keep)
    return map_ahead(parse, batches, threads=1) if helped else map(parse, batches)
