"""Loads a table: decides its reading, parses every piece by it on threads, and joins the results into rows."""

import functools
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kflock.engine import Input
from kflock.errors import InputError
from kflock.sources import formats
from kflock.sources.files import Files
from kflock.sources.names import listing
from kflock.sources.parts import Parts, SparseParts
from kflock.sources.reading import EMPTY, Reading
from kflock.sources.source import ARRAY_SETTINGS, Request, Source
from kflock.sources.tables import checks
from kflock.sources.tables.checks import LocatedBatch
from kflock.sources.tables.decimals import with_decimal_marks
from kflock.sources.tables.parsing import ParsedBatch, parse_piece
from kflock.sources.tables.part import IrregularError
from kflock.sources.tables.placement import Placement
from kflock.sources.tables.roles import assign_roles
from kflock.sources.tables.samples import TEXT, sample_columns
from kflock.sources.tables.table import Table, open_table
from kflock.sources.threads import map_ahead

_UNUSED_SETTINGS = {
    formats.TEXT: ("sheet",),
    formats.WORKBOOK: ("encoding", "delimiter"),
    formats.JSON_LINES: ("delimiter", "header", "sheet"),
    formats.PARQUET: ("encoding", "delimiter", "decimal", "header", "sheet"),
}
_SHOWN_NOTES = 6  # of those that the files have, which may be thousands


class _Parsed(NamedTuple):
    """A table's rows, and the reading by which they were parsed."""

    table: Table
    reading: Reading
    batches: list[LocatedBatch]
    placement: Placement


def read_table(files: Files, request: Request) -> Source:
    """Reads a table of any format."""
    request.refuse_settings(ARRAY_SETTINGS + _UNUSED_SETTINGS[files.format], files.format)
    if request.settings.text_column is not None:
        request.refuse_settings(("columns",), "documents")
    parsed = None
    with suppress(IrregularError):
        parsed = _decide_and_parse(open_table(files, request), request)
    table, reading, batches, placement = parsed or _decide_and_parse(
        open_table(files, request, irregular=True), request
    )
    pa.default_memory_pool().release_unused()

    notes = _notes(table, batches)
    batches = [batch for batch in batches if batch.parsed.rows]
    if not batches:
        raise InputError(f"The input {table} is empty: it has no rows.")
    if not reading.features and not reading.text_column:
        raise _no_features(table, reading)
    is_detected = request.settings.id_column is None and reading.id_column != request.earlier.id_column
    if reading.id_column and is_detected and checks.ids_repeat(batches):
        reading = replace(
            reading, id_column=None, left_out=reading.left_out | {reading.id_column: "an id that repeats"}
        )
    if reading.text_column:
        source = _documents(table, reading, batches, request)
    else:
        source = _numbers(table, reading, batches, placement, request)
    return replace(source, ids=_ids(batches) if reading.id_column else None, notes=notes)


def _decide_and_parse(table: Table, request: Request) -> _Parsed:
    """Decides by the first rows. If a column that is empty there has values further on, it decides again with those."""
    parsed = _parse(*_decide(table, request, later={}), request)
    later: dict[str, Any] = {}
    for batch in parsed.batches:
        later = batch.parsed.filled | later
    if not later:
        return parsed
    del parsed
    return _parse(*_decide(table, request, later), request)


def _decide(table: Table, request: Request, later: dict[str, Any]) -> tuple[Table, Reading]:
    """Decides the reading of a table, and gives its files their decimal mark."""
    samples = sample_columns(table, request.missing_values, later)
    reading = assign_roles(table, samples, request)
    if not (reading.features or reading.text_column or EMPTY in reading.left_out.values()):
        raise _no_features(table, reading)
    needed = [*(reading.features or ()), *filter(None, (reading.weight_column, reading.text_column))]
    table.require_everywhere(needed)
    numeric = [name for name in needed if name not in reading.vectors and name != reading.text_column]
    if table.parts[0].typed:
        numeric = [name for name in numeric if samples[name].kind == TEXT]
    table = with_decimal_marks(table, numeric, request)
    irregular = any(part.dialect.irregular for part in table.parts)
    return table, replace(reading, dialect=replace(table.parts[0].dialect, irregular=irregular))


def _parse(table: Table, reading: Reading, request: Request) -> _Parsed:
    """Parses every piece. Raises the first error in the order of the rows."""
    pieces = table.pieces()
    most_rows = map_ahead(lambda piece: piece.part.most_rows(piece.span), pieces, table.threads)
    placement = Placement(list(most_rows) if reading.features else [None] * len(pieces), request.spool)
    helped = len(pieces) < table.threads
    stopped = threading.Event()  # so that a failure, or Ctrl-C, does not wait for the end of a long piece

    def parse(number: int) -> list[ParsedBatch]:
        batches = []
        for batch in parse_piece(pieces[number], reading, request.spool, placement.keeper(number), helped):
            batches.append(batch)
            if batch.error or stopped.is_set():
                break
        return batches

    results = map_ahead(parse, range(len(pieces)), table.threads, on_end=stopped.set)
    located = []
    start = 0
    for piece, batches in zip(pieces, results, strict=True):
        if not piece.span.start:
            start = 0
        for parsed in batches:
            located.append(LocatedBatch(parsed, piece.part.file, start))
            if parsed.error:
                results.close()
                raise checks.bad_cells(located[-1], may_exclude=not request.fitted)
            start += parsed.rows
    return _Parsed(table, reading, located, placement)


def _no_features(table: Table, reading: Reading) -> InputError:
    reasons = listing([f"{name} ({reason})" for name, reason in reading.left_out.items()])
    return InputError(
        f"{table} has no numeric column to cluster: it has {reasons}. "
        "Set input.columns or input.delimiter or, for documents, input.text_column."
    )


def _notes(table: Table, batches: list[LocatedBatch]) -> list[str]:
    """Names the lines that were skipped."""
    notes = [note for part in table.parts for note in part.notes]
    if len(notes) > _SHOWN_NOTES:
        notes[_SHOWN_NOTES:] = [f"There are {len(notes) - _SHOWN_NOTES:,} more such notes on other files."]
    if table.empty_files:
        notes.append(f"Passed over {listing(table.empty_files)}: no rows.")
    if empty_rows := sum(batch.parsed.empty_rows for batch in batches):
        notes.append(f"Skipped {empty_rows:,} rows in which every cell is empty.")
    if commented := [batch for batch in batches if batch.parsed.comments]:
        count = sum(len(batch.parsed.comments) for batch in commented)
        first = f"{commented[0].parsed.comments[0][:80]!r} in {commented[0].file.place.name}"
        notes.append(f"Skipped {count:,} lines that start with # as comments. The first is {first}.")
    return notes


def _weights(batches: list[LocatedBatch], reading: Reading) -> Parts | None:
    return Parts([batch.parsed.weights for batch in batches], (), np.float64) if reading.weight_column else None


def _ids(batches: list[LocatedBatch]) -> Parts:
    """Integers if every file has them, and else text."""
    parts = [batch.parsed.ids for batch in batches]
    types = [batch.parsed.id_type for batch in batches]
    if all(each is not None for each in types) and (common := np.result_type(*set(types))).kind in "iu":
        return Parts(parts, (), common, functools.partial(np.asarray, dtype=common))
    return Parts(parts, (), object, checks.ids_as_text, pa.concat_arrays)


def _numbers(
    table: Table, reading: Reading, batches: list[LocatedBatch], placement: Placement, request: Request
) -> Source:
    names = reading.feature_names() or []
    checks.refuse_totals(batches)
    if request.settings.missing == "error":
        checks.refuse_holes(batches, names, table)
    reading = replace(reading, units=checks.find_units(batches, reading, request.earlier, table))
    parts = [batch.parsed.values for batch in batches]
    dtype = np.result_type(*{batch.parsed.dtype for batch in batches})
    if reading.sparse:
        values: Any = SparseParts(parts, len(names), dtype, sum(batch.parsed.stored_cells for batch in batches))
    elif (values := placement.as_one_array(parts)) is None:
        values = Parts(parts, (len(names),), dtype)
    return Source(Input(values, _weights(batches, reading), names), reading)


def _documents(table: Table, reading: Reading, batches: list[LocatedBatch], request: Request) -> Source:
    from kflock.sources.preprocessing.tf_idf import tf_idf

    counts = [each for batch in batches for each in batch.parsed.values]
    values, terms, idf = tf_idf(counts, request.fitted, request.spool, table.threads)
    return Source(Input(values, _weights(batches, reading), terms), reading, idf=idf)
