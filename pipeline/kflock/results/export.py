"""A result's rows or centres as a table, written a stretch at a time."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.results.stored import Result
from kflock.results.tree import cut, tree_of
from kflock.sources import cells
from kflock.sources.names import made_distinct
from kflock.storage import Place, writing_to

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^\s*[-=+@]|^[\t\r]"


def row_table(start: int, ids: Any, labels: Any, distances: Any) -> Any:
    """Rows without ids are numbered from 0."""
    ids = np.arange(start, start + len(labels)) if ids is None else ids
    ids = pa.array(ids.tolist(), pa.string()) if ids.dtype.kind in "OT" else ids
    return pa.table({"id": ids, "label": labels, "distance": pa.array(distances, pa.float32(), mask=labels < 0)})


def row_tables(result: Result, lengths: Iterable[int] | None = None, groups: int | None = None) -> Iterator[Any]:
    """Tables of id, label and distance, of these lengths. A cube's rows also have their coordinates."""
    array = result.array("labels")
    labels, distances = (result.stream(name) for name in ("labels", "distances"))
    ids, dims = result.stream("ids") if "ids" in result else None, array.metadata.dimension_names
    ticks = {dim: result.read(dim) for dim in dims if dim != "row"}
    group_of = None if groups is None else np.append(cut(tree_of(result.model()), groups), np.int32(-1))
    start, step = 0, 1 << 18
    for length in lengths or (min(step, array.size - first) for first in range(0, array.size, step)):
        found = labels.take(length)
        table = row_table(
            start, ids and ids.take(length), found if group_of is None else group_of[found], distances.take(length)
        )
        if group_of is not None:
            table = table.append_column("cluster", pa.array(found))
        for dim, places in zip(ticks, np.unravel_index(np.arange(start, start + length), array.shape), strict=False):
            table = table.append_column(dim, pa.array((places if ticks[dim] is None else ticks[dim][places]).tolist()))
        yield table
        start += length


def _with_input(result: Result, settings: InputSettings, groups: int | None, typed: bool) -> Iterator[Any]:
    from kflock.sources.opening import locate
    from kflock.sources.table import Batch, Table

    facts, files = result.attributes["input"], locate(settings)
    if files is None or files.format not in ("text", "parquet"):
        raise InputError("--with-input joins the labels to a table, but this result's input is not CSV or Parquet.")
    if files.stamp != facts["stamp"]:
        raise InputError(
            f"The input {files.root} has changed since the run, so the labels may not fit it. Use kflock predict."
        )
    table = Table(files, settings)
    numeric = (
        set(table.names) - set(facts["left_out"])
        if typed and not table.typed and settings.text_column is None
        else set()
    )
    kept = [place for place, name in enumerate(table.names) if name != facts["id_column"] or name not in ("id", "")]

    def convert(batch: Batch) -> list[Any]:
        named = zip((table.names[place] for place in kept), batch.columns, strict=True)
        return [cells.parse(column, batch.file.decimal)[0] if name in numeric else column for name, column in named]

    batches, sized = itertools.tee(table.map(kept, convert))
    names = [table.names[place] if table.named else f"column_{place}" for place in kept]
    for columns, own in zip(batches, row_tables(result, (len(each[0]) for each in sized), groups), strict=True):
        yield pa.table(own.columns + columns, made_distinct(own.column_names + names))


def _as_text(column: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if column.type.num_fields or hasattr(column.type, "storage_type") or pa.types.is_binary(column.type):
        column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    if not cells.is_text(column.type):
        return column
    column = column.cast(pa.string())
    if not pc.any(risky := pc.match_substring_regex(column, _FORMULA)).as_py():
        return column
    number = pc.match_substring_regex(column, f"^ *(?:{cells.ANY_NUMBER.pattern}) *$", ignore_case=True)
    return pc.if_else(pc.and_not(risky, number), pc.binary_join_element_wise("'", column, ""), column)


def _write_delimited(file: Any, tables: Iterable[Any], delimiter: str) -> None:
    for number, table in enumerate(tables):
        if not number:
            header = io.StringIO()
            csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(
                _as_text(pa.array(table.column_names)).to_pylist()
            )
            file.write(header.getvalue().encode())
        table = pa.table([_as_text(column) for column in table.columns], table.column_names)
        special = f'["\r\n{delimiter}]'
        quoted = any(
            cells.is_text(each.type) and pc.any(pc.match_substring_regex(each, special)).as_py()
            for each in table.columns
        )
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
        )
        pyarrow.csv.write_csv(table, file, options)


def write_parquet(file: Any, tables: Iterable[Any]) -> None:
    tables = iter(tables)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=["label"]) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(first.schema))


def export(
    result: Result, target: Place, overwrite: bool, centers: bool, groups: int | None, joined: InputSettings | None
) -> None:
    """With `joined`, the settings of the input, its columns are added."""
    suffix = f".{target.name.rpartition('.')[2].lower()}"
    if suffix not in (suffixes := [*_DELIMITERS, ".parquet", *[".npy"] * centers]):
        raise InputError(f"The file's name must end in {', '.join(suffixes)}; it is {target.name}.")
    if centers and (groups or joined):
        raise InputError("--centers writes one line a cluster, so it does not go with --groups or --with-input.")
    result.require_free(target, overwrite)
    if centers:
        model = result.model()
        tables: Iterable[Any] = [
            pa.table(
                [np.arange(len(model.outcome.centers)), *model.outcome.centers.T],
                made_distinct(["cluster", *model.feature_names]),
            )
        ]
    else:
        tables = (
            _with_input(result, joined, groups, suffix == ".parquet") if joined else row_tables(result, groups=groups)
        )
    with writing_to(target), target.writing() as file:
        if suffix == ".npy":
            np.save(file, model.outcome.centers)
        elif suffix == ".parquet":
            write_parquet(file, tables)
        else:
            _write_delimited(file, tables, _DELIMITERS[suffix])
