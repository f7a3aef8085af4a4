"""Writes a stream of Arrow tables as one CSV, TSV or Parquet file."""

import functools
import itertools
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kflock.sources import arrow
from kflock.sources.tables import cells
from kflock.sources.threads import map_ahead

_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_FORMULA_SIGNS = "-=+@\t\r"  # _FORMULA matches no text that lacks all of these
_FORMATTING_THREADS = 2  # Polars has threads of its own; these only keep them busy
_ENCODED_AT_ONCE = 1 << 20  # Parquet values; with Arrow's 1,024, a column of vectors takes a quarter longer


def _without_formulas(texts: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not arrow.has_any(texts, _FORMULA_SIGNS):
        return texts
    risky = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(risky).as_py():
        return texts
    is_number = pc.match_substring_regex(texts, f"^ *(?:{cells.ANY_NUMBER}) *$", ignore_case=True)
    quoted = pc.binary_join_element_wise(arrow.text_scalar("'"), texts, arrow.text_scalar(""))
    return pc.if_else(pc.and_not(risky, is_number), quoted, texts)


def _printable(column: Any, is_numeric: bool) -> Any:
    """A column as numbers or harmless text."""
    if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
        return column
    texts = arrow.to_texts(arrow.plain(column))
    return texts if is_numeric else _without_formulas(texts)


def _delimited(delimiter: str, numeric: Collection[str], table: Any) -> memoryview:
    """A table's rows as text. Polars writes them four times as fast as PyArrow."""
    import polars

    columns = [
        _printable(column, name in numeric) for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    frame = polars.DataFrame(pa.table(columns, [f"x{position}" for position in range(len(columns))]))
    needs_quotes = any(arrow.has_any(column, f'"\r\n{delimiter}') for column in columns if arrow.is_text(column.type))
    text = pa.BufferOutputStream()  # Arrow reuses its pages, where a BytesIO would get fresh ones each time
    frame.write_csv(
        text, include_header=False, separator=delimiter, quote_style="necessary" if needs_quotes else "never"
    )
    return memoryview(text.getvalue())


def write_delimited(file: Any, tables: Iterable[Any], delimiter: str, numeric: Collection[str] = ()) -> None:
    """Writes CSV or TSV. The text in the `numeric` columns is known to be numbers, so none of it can be a formula."""
    tables = iter(tables)
    first = next(tables)
    header = pa.table([arrow.from_texts([name]) for name in first.column_names], first.column_names)
    file.write(_delimited(delimiter, (), header))
    as_text = functools.partial(_delimited, delimiter, numeric)
    for text in map_ahead(as_text, itertools.chain([first], tables), _FORMATTING_THREADS):
        file.write(text)


def write_parquet(file: Any, tables: Iterable[Any]) -> None:
    """Writes a row group for each table, while the next is made."""
    tables = iter(tables)
    first = next(tables)
    options = {"use_dictionary": ["label"], "write_batch_size": _ENCODED_AT_ONCE}
    with pyarrow.parquet.ParquetWriter(file, first.schema, **options) as writer:
        for _ in map_ahead(writer.write_table, itertools.chain([first], tables), threads=1):
            pass
