"""Delimited text. Arrow parses it; stretches that hold more than plain rows are tidied for it first."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources import arrow
from kflock.sources.data_file import DataFile
from kflock.sources.formats import suffix_of
from kflock.sources.names import folded, made_distinct
from kflock.sources.reading import Dialect
from kflock.sources.source import MOST_FEATURES, require_shape
from kflock.sources.tables import delimiter, lines
from kflock.sources.tables.header import Expected, find_top
from kflock.sources.tables.lines import TextFile
from kflock.sources.tables.part import AS_NUMBERS, Batch, EmptyFileError, IrregularError, Part, Span, Usual
from kflock.sources.tables.records import Record, Syntax, is_blank

_USUAL_MISSING = ["", "NA", "N/A", "n/a", "NULL", "null", "None", "?", r"\N"]  # the others take the slower way, as text
_LINES_OF_LATER_FILES = 30  # are enough where the first file has shown what to expect
_SHOWN_TITLES = 3


@dataclass(frozen=True, kw_only=True)
class DelimitedPart(Part):
    """A file of delimited text."""

    text: TextFile
    syntax: Syntax
    first_line: int  # of the rows, from 0
    header_bytes: int  # at most, before that line
    numbers_first: bool  # whether the first column holds numbers

    @override
    def spans(self) -> list[Span]:
        return [Span()] if self.dialect.irregular else self.text.spans(self.header_bytes)

    @override
    def most_rows(self, span: Span) -> int | None:
        count = self.text.count_lines(span)
        return count if count is None or span.start else max(count - self.first_line, 0)

    @override
    def read(self, span: Span, wanted: Mapping[str, str], head: bool = False) -> Iterator[Batch]:
        line = 0  # of the span
        to_skip = 0 if span.start else self.first_line
        unfinished = b""  # a record whose quote is still open
        for stretch in self.text.stretches(span, head):
            if to_skip:
                *skipped, stretch = stretch.split(b"\n", to_skip)
                to_skip -= len(skipped)
                line += len(skipped)
            if stretch := unfinished + stretch:
                parsed = self._parse_plain(stretch, wanted)
                batch, unfinished = parsed or self._parse_untidy(stretch, wanted, span, line, is_last=False)
                yield batch
                if span.stop is None or unfinished:  # or else nothing follows
                    line += lines.line_breaks(stretch) - lines.line_breaks(unfinished)
        if unfinished and span.stop not in (None, self.file.size):
            raise IrregularError  # the piece ends inside a quoted cell
        if unfinished:
            yield self._parse_untidy(unfinished, wanted, span, line, is_last=True)[0]

    def _parse(self, stretch: bytes, wanted: Mapping[str, str]) -> Batch:
        """Has Arrow parse standard CSV. If some number is not plainly written, all columns come as text."""
        types = {name: pa.float64() if kind == AS_NUMBERS else pa.string() for name, kind in wanted.items()}
        try:
            return self._read_csv(stretch, types)
        except pa.ArrowInvalid as error:
            if "conversion error to double" not in str(error):
                raise
        return self._read_csv(stretch, dict.fromkeys(types, pa.string()))

    def _read_csv(self, stretch: bytes, types: dict[str, Any]) -> Batch:
        quote = '"' if b'"' in stretch else False  # the parser is quicker without
        table = pyarrow.csv.read_csv(
            pa.BufferReader(stretch),
            pyarrow.csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(stretch) + 1),
            pyarrow.csv.ParseOptions(delimiter=self.syntax.delimiter, quote_char=quote, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=_USUAL_MISSING,
                decimal_point=self.dialect.decimal or ".",
            ),
        )
        return Batch(len(table), dict(zip(types, map(arrow.plain, table.columns), strict=True)))

    def _parse_plain(self, stretch: bytes, wanted: Mapping[str, str]) -> tuple[Batch, bytes] | None:
        """Parses a stretch that has nothing but rows, and returns its end if that is an unfinished one. Else None."""
        has_quotes = b'"' in stretch
        if self.syntax.padded or (has_quotes and self.syntax.quotes_are_letters):
            return None
        if b"#" in stretch and re.search(rb'^[ "]*#', stretch, re.MULTILINE):
            return None
        end = len(stretch)
        rows = None  # to expect, where Arrow might take several lines for one
        if has_quotes and self.dialect.irregular and self.syntax.is_csv:
            ends = self.syntax.record_ends(stretch)
            if not len(ends):
                return None
            end = int(ends[-1])
            rows = len(ends)
        elif has_quotes:
            last_line = stretch[stretch.rfind(b"\n", 0, -1) + 1 :]
            if not self.syntax.closes_its_quotes(self.text.decode(last_line).rstrip("\n")):
                return None
            rows = lines.line_breaks(stretch)
        try:
            batch = self._parse(stretch[:end], wanted)
        except pa.ArrowInvalid:
            return None
        return None if rows not in (None, batch.rows) or _may_have_blank_rows(batch) else (batch, stretch[end:])

    def _parse_untidy(
        self, stretch: bytes, wanted: Mapping[str, str], span: Span, line: int, is_last: bool
    ) -> tuple[Batch, bytes]:
        """Parses any stretch, and returns its end if that is an unfinished record. It starts at `line` of the span."""
        text = self.text.decode(stretch)
        records, unfinished, broken = self.syntax.records(text, is_last)
        rows = []
        comments = []
        empty_rows = 0
        for record in records:
            if self._is_plain(record.text):
                rows.append(record.text)
                continue
            row = self.syntax.split(record.text)
            if self.syntax.is_comment(row, self.numbers_first):
                comments.append(record.text)
            elif not is_blank(row):
                rows.append(self._fitted_to_width(row, record, span, line))
            elif len(row) > 1 or '"' in record.text:
                empty_rows += 1
        if broken or len(unfinished) > lines.LONGEST_LINE:
            number = self.text.lines_before(span) + line + text.count("\n") - unfinished.count("\n") + 1
            raise InputError(
                f"Line {number} of {self.file} opens a quote that is never closed where its cell ends. Mend that line."
            )
        if rows:
            batch = self._parse("\n".join([*rows, ""]).encode(), wanted)
        else:
            batch = Batch(0, {name: arrow.from_texts([]) for name in wanted})
        return batch._replace(comments=tuple(comments), empty_rows=empty_rows), unfinished.encode()

    def _is_plain(self, record: str) -> bool:
        """Whether a record is a row as it stands, which is quicker to see than to split it."""
        first = record.removeprefix('"')[:1]
        if self.syntax.padded or not (first.isalnum() or first == "-"):
            return False
        outside_quotes = "".join(record.split('"')[::2]) if '"' in record else record
        return record.count('"') % 2 == 0 and outside_quotes.count(self.syntax.delimiter) == self.syntax.width - 1

    def _fitted_to_width(self, row: list[str], record: Record, span: Span, line: int) -> str:
        """A row as standard CSV. Delimiters at its end, and doubled tabs, may have given it too many cells."""
        width = self.syntax.width
        if len(row) == width:
            return self.syntax.join(row) if self.syntax.padded else record.text
        if len(row) > width and is_blank(row[width:]):
            return self.syntax.join(row[:width])
        if self.syntax.delimiter == "\t" and len(filled := list(filter(None, row))) == width:
            return self.syntax.join(filled)
        raise InputError(
            f"Line {self.text.lines_before(span) + line + record.line + 1} of {self.file} has {len(row)} fields "
            f"where the others have {width}: {record.text[:80]!r}. Mend that line, or set input.delimiter."
        )


def _may_have_blank_rows(batch: Batch) -> bool:
    """Whether some row has nothing in any column that was read."""
    blank = np.ones(batch.rows, bool)
    for column in sorted(batch.columns.values(), key=lambda column: arrow.is_text(column.type)):  # numbers are quicker
        if arrow.is_text(column.type):
            blank &= arrow.to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
        else:
            blank &= arrow.to_numpy(column.is_null())
        if not blank.any():
            return False
    return True


def open_delimited(file: DataFile, settings: InputSettings, usual: Usual) -> Part:
    """Opens a file of delimited text."""
    text = lines.open_text(file, settings.encoding, usual.dialect.encoding)
    part = lay_out(text, settings, usual, is_csv=suffix_of(file.place.name) == ".csv")
    if settings.encoding or lines.is_unicode(text.encoding):
        return part
    note = f"Read {file.place.name} as {text.encoding}. If names look wrong, set input.encoding."
    return replace(part, notes=(*part.notes, note))


def lay_out(text: TextFile, settings: InputSettings, usual: Usual, is_csv: bool) -> DelimitedPart:
    """Finds the delimiter, titles and header of a text."""
    file = text.file
    start = text.head()
    require_shape((1, max(map(start.partition("\n")[0].count, ",;\t")) + 1), file, 2 * MOST_FEATURES)
    named = (settings.text_column, settings.id_column, settings.weight_column)
    expected = Expected(
        settings.header, {folded(name) for name in named if isinstance(name, str)}, usual.header, usual.has_no_header
    )
    head = _split(start, settings, usual, expected, is_csv)
    if not start.strip(' \t\n"'):
        raise EmptyFileError(file)
    if not head.lines:
        raise InputError(f"The input {file} is empty, or its first line opens a quote that is never closed.")
    require_shape((1, head.width), file)
    head = head._replace(syntax=replace(head.syntax, width=head.width))
    top = find_top(head, expected, bool(settings.delimiter), file)

    given = top.names or [""] * head.width
    unnamed_at_start = next((position for position, name in enumerate(given) if name), 0)
    titles = [line for line in top.titles if not line.has_hash]
    notes = [
        f"Skipped line {line.number + 1} of {file.place.name}, a title or a second header line: "
        f"{', '.join(filter(None, line.cells))[:80]!r}."
        for line in titles[:_SHOWN_TITLES]
    ]
    if others := len(top.titles) - len(notes):
        notes.append(f"Skipped {others:,} lines of comments or titles above the rows of {file.place.name}.")
    return DelimitedPart(
        file=file,
        names=made_distinct([name or f"x{position}" for position, name in enumerate(given)]),
        named=top.names is not None,
        index=frozenset(range(unnamed_at_start)),
        dialect=Dialect(text.encoding, head.syntax.delimiter, irregular=head.multiline or usual.dialect.irregular),
        notes=tuple(notes),
        text=text,
        syntax=head.syntax,
        first_line=top.first_line,
        header_bytes=4 * sum(len(line) + 1 for line in start.split("\n")[: top.first_line]),
        numbers_first=0 in top.numeric,
    )


def _split(start: str, settings: InputSettings, usual: Usual, expected: Expected, is_csv: bool) -> delimiter.Head:
    """Splits a file's first lines at the delimiter that is given, or usual, or else detected."""
    if settings.delimiter:
        return delimiter.split_head(start, settings.delimiter, is_csv)
    if usual.dialect.delimiter:
        head = delimiter.split_head(start, usual.dialect.delimiter, is_csv, _LINES_OF_LATER_FILES)
        has_usual_header = usual.header is None or any(line.cells == list(usual.header) for line in head.lines)
        # Any text is one column of whole lines, so that says something only of documents.
        is_telling = usual.width != 1 or (settings.text_column is not None and not is_csv)
        if head.lines and has_usual_header and is_telling and head.width == usual.width:
            return head
    known = expected.asked | set(map(folded, usual.header or ()))
    return delimiter.detect(start, is_csv, settings.text_column, known, usual.dialect.delimiter)
