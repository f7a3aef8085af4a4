"""The columns of a result's input, read again by its recorded reading so that they line up with the labels."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from kflock.config import Config
from kflock.errors import InputError
from kflock.resources import LIBRARY_BYTES, memory_budget, usable_cores
from kflock.results.export.same_input import locate_again
from kflock.results.store.stored import StoredResult
from kflock.sources import arrow, formats
from kflock.sources.source import InputSchema, Request
from kflock.sources.tables import cells
from kflock.sources.tables.decimals import with_decimal_marks
from kflock.sources.tables.parsing import id_values
from kflock.sources.tables.part import AS_NUMBERS, AS_TEXT
from kflock.sources.tables.table import Table, open_table


class InputColumns:
    """Reads every column of the input. With `typed`, features that it has as text become numbers."""

    def __init__(self, result: StoredResult, settings: Config, typed: bool) -> None:
        files = locate_again(result, settings.input)
        if files is None or files.format not in formats.TABLES:
            raise InputError("--with-input joins the labels to a table, but this result's input is not one.")
        self._files = files  # holds what was unpacked from an archive
        self._reading = reading = result.reading()
        request = Request(
            settings.input,
            InputSchema(None, 0, reading),
            threads=settings.compute.workers or usable_cores(),
            memory=memory_budget(settings.compute) - LIBRARY_BYTES,
        )
        table = open_table(files, request, reading.dialect.irregular)

        features = table.names if reading.features is None and not reading.text_column else reading.features or ()
        numbers = set() if table.parts[0].typed else set(features).intersection(table.names) - reading.vectors.keys()
        self._converted = numbers if typed or files.format == formats.JSON_LINES else set()
        self._table = with_decimal_marks(table, sorted(self._converted), request)
        self._types = _column_types(self._table) | dict.fromkeys(self._converted, pa.float64())
        self._id_type = None
        if "ids" in result:
            dtype = result.array("ids").dtype
            self._id_type = pa.from_numpy_dtype(dtype) if dtype.kind in "iu" else pa.string()
        # Words that the user declared missing could be anything.
        has_own_words = any(isinstance(code, str) for code in reading.missing_values or ())
        self.plain_numbers = set() if has_own_words else numbers

    def batches(self) -> Iterator[tuple[Any, Any]]:
        """Yields the ids of some rows, if there are any, and an Arrow table of their columns."""
        table = self._table
        id_column = None
        if self._id_type:
            id_column = table.names[table.columns.find(self._reading.id_column or "", "the result")]
        is_shown_as_id = id_column == "id" or (id_column == "x0" and id_column in table.index)
        names = [name for name in table.names if name != id_column or not is_shown_as_id]
        wanted = {name: AS_NUMBERS if name in self._converted else AS_TEXT for name in table.names}
        for part, batch in table.batches(wanted):
            if batch.rows:
                ids = None if id_column is None else id_values(batch.columns[id_column]).cast(self._id_type)
                columns = [self._as_exported(name, batch.columns[name], part.dialect.decimal) for name in names]
                yield ids, pa.table(columns, names)
        self._files.require_unchanged()

    def _as_exported(self, name: str, column: Any, decimal: str | None) -> Any:
        wanted = self._types[name]
        if column.type == wanted:
            return column
        if name in self._converted and arrow.is_text(column.type):
            return arrow.from_numpy(cells.parse(column, decimal, self._reading.missing_values).values)
        return arrow.to_texts(column) if wanted == pa.string() else column.cast(wanted, safe=False)


def _column_types(table: Table) -> dict[str, Any]:
    """For each column, a type that holds what every part has in it. Text holds anything."""
    found: dict[str, set[Any]] = {name: set() for name in table.names}
    for part in table.parts:
        for name, kind in zip(part.names, part.arrow_types(), strict=True):
            found[name].add(kind)
    return {name: _common_type(kinds) for name, kinds in found.items()}


def _common_type(kinds: set[Any]) -> Any:
    if len(kinds) < 2:
        return next(iter(kinds), pa.string())
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in kinds], promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()
