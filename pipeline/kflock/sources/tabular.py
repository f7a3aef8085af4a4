"""A table's features, weights and ids, parsed once into a spool."""

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kflock.arrays import Matrix
from kflock.engine import Input
from kflock.errors import InputError
from kflock.sources import cells
from kflock.sources.files import Files
from kflock.sources.names import listing
from kflock.sources.parts import Parts, Spool
from kflock.sources.roles import TEXT, Roles, assign_roles, kind_of_text, no_features
from kflock.sources.source import Request, Source, refuse_settings, require_shape
from kflock.sources.table import Batch, Table

_SHOWN_CELLS = 5
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt|合计|总计|)\W*", re.IGNORECASE)


class _Numbers(NamedTuple):
    values: Matrix
    bad: dict[int, list[tuple[int, str]]]  # by column, the first cells that are no numbers, and their rows
    wordy: set[int]  # the columns in which most cells are such
    units: dict[int, set[str]]  # by column; empty if all cells are plain numbers


def _parse_columns(columns: list[Any], decimal: str | None) -> _Numbers:
    rows, types = len(columns[0]), {column.type for column in columns}
    if all(map(cells.is_text, types)):
        joined = pa.chunked_array(
            [chunk for column in columns for chunk in column.cast(pa.string()).chunks], pa.string()
        )
        try:  # one call for all, since a table may be very wide
            if decimal != ",":
                return _Numbers(cells.floats(joined).reshape(len(columns), rows).T.copy(), {}, set(), {})
        except pa.ArrowInvalid:
            pass
    dtype = np.float32 if types <= {pa.float32(), pa.float16()} else np.float64
    found = _Numbers(np.empty((len(columns), rows), dtype), {}, set(), {})
    for place, column in enumerate(columns):
        if not cells.is_text(column.type):
            found.values[place] = cells.floats(column, dtype)
            continue
        found.values[place], bad, found.units[place] = cells.parse(column.cast(pa.string()), decimal)
        if bad is not None:
            found.bad[place] = [(row, column[row].as_py()) for row in np.flatnonzero(bad)[:_SHOWN_CELLS].tolist()]
            filled = column.filter(bad | ~np.isnan(found.values[place]))[:1000].to_pylist()
            if kind_of_text([(cell or "").strip() for cell in filled]) == TEXT:
                found.wordy.add(place)
    return found._replace(values=found.values.T.copy())


def _parse_lists(name: str, width: int, columns: list[Any], decimal: str | None) -> _Numbers:
    column = columns[0].combine_chunks()
    if other := set(pc.unique(pc.list_value_length(column)).to_pylist()) - {width, None}:
        raise InputError(
            f"The lists in column {name!r} differ in length: some have {width} values, some {other.pop()}."
        )
    values = _parse_columns([pa.chunked_array([column.flatten()])], decimal).values.reshape(-1, width)
    if column.null_count:
        present, values = values, np.full((len(column), width), np.nan, values.dtype)
        values[column.is_valid().to_numpy(zero_copy_only=False)] = present
    return _Numbers(values, {}, set(), {})


def _ids(column: Any) -> Any:
    if pa.types.is_integer(column.type) and not column.null_count:
        return column.to_numpy()
    if pa.types.is_fixed_size_binary(column.type) or pa.types.is_binary(column.type):
        return np.array([(cell or b"").hex() for cell in column.to_pylist()], object)
    written = (
        column.cast(pa.large_string())
        if column.type.num_fields == 0 and not hasattr(column.type, "storage_type")
        else column
    )
    return np.array(["" if cell is None else str(cell) for cell in written.to_pylist()], object)


def _as_text(ids: Any) -> Any:
    return ids if ids.dtype == object else ids.astype(str).astype(object)


class Reader:
    """Streams some columns through `work`, and spools the ids and weights on the way."""

    def __init__(self, table: Table, roles: Roles, request: Request) -> None:
        self.table, self.roles, self.spool, self.rows = table, roles, Spool(request.spool), 0
        self._ids: list[Any] = []
        self._weights: list[Any] = []
        self._id_types: set[Any] = set()

    def read(self, columns: list[int], work: Callable[[list[Any], str | None], Any]) -> Any:
        """Yields each result with where its rows start: in their file, and that file."""
        roles, file, start = self.roles, None, 0
        extra = [place for place in (roles.weight, roles.id) if place is not None]

        def convert(batch: Batch) -> tuple[Batch, int, Any, Any, Any]:
            own, others, decimal = batch.columns[: len(columns)], batch.columns[len(columns) :], batch.file.decimal
            weights = None if roles.weight is None else _parse_columns(others[:1], decimal)
            ids = None if roles.id is None else _ids(others[-1])
            return batch._replace(columns=[]), len(own[0]), work(own, decimal), weights, ids

        for batch, count, result, weights, ids in self.table.map(columns + extra, convert):
            start, file = start if batch.file is file else 0, batch.file
            if not count:
                continue
            if roles.weight is not None:
                if weights.bad:
                    raise _not_numbers(self.table.names[roles.weight], weights.bad[0], start, file.place)
                self._weights.append(self.spool.keep(weights.values.ravel()))
            if ids is not None:
                self._id_types.add(ids.dtype)
                self._ids.append(self.spool.keep(ids))
            yield result, start, file.place
            start, self.rows = start + count, self.rows + count

    def source(self, values: Any, features: list[str] | None) -> Source:
        roles = self.roles
        rows = Input(values, Parts(self._weights, (), np.float64) if self._weights else None, features)
        source = Source(rows, left_out=roles.left_out, notes=self.table.notes)
        if roles.id is None:
            return source
        same = len(self._id_types) == 1
        ids = Parts(self._ids, (), next(iter(self._id_types)) if same else object, None if same else _as_text)
        return replace(source, ids=ids, id_name=self.table.names[roles.id])


def _not_numbers(name: str, bad: list[tuple[int, str]], start: int, file: object, needed: bool = True) -> InputError:
    shown = ", ".join(f"{cell[:40]!r} in data row {start + row + 1}" for row, cell in bad)
    remedies = ["Mend those cells", *["set input.decimal"] * bool(cells.ANY_NUMBER.fullmatch(bad[0][1].strip()))]
    remedies += ["add it to input.exclude"] * (not needed)
    return InputError(f"Column {name!r} of {file} has text among its numbers: {shown}. {', or '.join(remedies)}.")


def _require_one_unit(name: str, units: set[str], table: Table) -> None:
    """An amount may lack its currency's sign, but 0.2 beside 20% could mean either."""
    if len(units if "%" in units else units - {""}) > 1:
        mixed = " and ".join(unit or "plain numbers" for unit in sorted(units))
        raise InputError(f"Column {name!r} of {table} mixes {mixed}. Write all its cells in one unit.")


def _refuse_total(source: Source, table: Table) -> None:
    """A spreadsheet's line of sums would take a cluster of its own."""
    rows, last = source.rows.values, source.rows.shape[0] - 1
    if source.ids is None or last < 2 or not _TOTAL.fullmatch(name := str(source.ids[last:][0])):
        return
    sums = sum(np.nansum(rows[start : min(start + 1024, last)], 0) for start in range(0, last, 1024))
    if (np.isclose(rows[last:][0], sums, rtol=1e-3) & (sums != 0)).any():
        raise InputError(f"The last row of {table}, {name!r}, holds the sums of the others. Remove it.")


def _read_features(reader: Reader, request: Request) -> Source:
    table, roles = reader.table, reader.roles
    names = [table.names[place] for place in roles.features]
    parse: Callable[[list[Any], str | None], _Numbers] = _parse_columns
    if roles.lists:
        lengths = pc.list_value_length(table.head().columns[roles.features[0]]).drop_null().to_pylist()
        require_shape((1, width := max(lengths, default=0)), table)
        parse, names = functools.partial(_parse_lists, names[0], width), [f"{names[0]}[{at}]" for at in range(width)]
    parts, types, holes, first_hole = [], set(), np.zeros(len(names), np.int64), {}
    wordy, units, plain = set[int](), defaultdict[int, set[str]](set), False
    for numbers, start, file in reader.read(roles.features, parse):
        for place, bad in numbers.bad.items():
            if roles.features[place] in roles.unsure and place in numbers.wordy and holes[place] == reader.rows:
                wordy.add(place)  # its first cells were all empty
            if place not in wordy:
                raise _not_numbers(names[place], bad, start, file, needed=bool(request.fitted))
        for place, found in numbers.units.items():
            units[place] |= found
        plain |= not numbers.units
        if np.isnan(numbers.values.min()):
            missing = np.isnan(numbers.values)
            for place in np.flatnonzero(missing.any(0) & (holes == 0)).tolist():
                first_hole[place] = f"data row {start + int(missing[:, place].argmax()) + 1} of {file.name}"
            holes += missing.sum(0)
        parts.append(reader.spool.keep(numbers.values))
        types.add(numbers.values.dtype)
    for place in sorted(units.keys() - wordy):
        _require_one_unit(names[place], units[place] | {""} if plain else units[place], table)
    chosen = not roles.lists and not request.fitted and not request.settings.columns
    unused = wordy | set(np.flatnonzero((holes == reader.rows) & chosen).tolist())
    roles.left_out |= {names[place]: TEXT if place in wordy else "empty" for place in sorted(unused)}
    if not (used := [place for place in range(len(names)) if place not in unused]):
        raise no_features(table, roles.left_out)
    if request.settings.missing == "error" and (gaps := [place for place in used if holes[place]]):
        where = listing([f"{holes[place]:,} in {names[place]} (first in {first_hole[place]})" for place in gaps], 4)
        raise InputError(
            f"{table} has {holes[gaps].sum():,} empty or NaN cells: {where}. "
            "Set input.missing to drop (leave those rows out) or mean (fill them)."
        )
    pick = operator.methodcaller("take", used, axis=1) if unused else None
    values = Parts(parts, (len(used),), np.result_type(*types), pick)
    source = reader.source(values, [names[place] for place in used] if table.named else None)
    _refuse_total(source, table)
    return source


def read_table(files: Files, request: Request) -> Source:
    unused = "array feature_dims" + " encoding delimiter decimal header" * (files.format == "parquet")
    refuse_settings(request, unused, "this table")
    table = Table(files, request.settings)
    reader = Reader(table, assign_roles(table, request), request)
    if reader.roles.text is None:
        return _read_features(reader, request)
    from kflock.sources.documents import tf_idf

    refuse_settings(request, "columns", "documents")
    values, terms, idf = tf_idf(functools.partial(reader.read, [reader.roles.text]), reader.spool, request.fitted)
    return replace(reader.source(values, terms), idf=idf)
