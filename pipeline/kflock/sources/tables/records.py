"""Cuts delimited text into records, and decides which quotes are quotes.

A record is a line or, where a quoted cell holds line breaks, several.
"""

import csv
import functools
import io
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kflock.arrays import Indices
from kflock.sources.tables import cells

SPACES = " "  # any run of spaces and tabs
WHOLE_LINES = "\x1f"  # a delimiter that no text holds, so that each line is one cell
_CSV_DELIMITERS = ",;"
_NUMBERS_IN_A_ROW = 3  # a line of prose may have as many commas as a row, but hardly so many numbers between them
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"(?![^ ])|([^ ]+)')
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]", re.IGNORECASE)
csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))  # its default is less than a long document


class Record(NamedTuple):
    """One row of delimited text, which may span several lines."""

    line: int  # its first, from 0
    text: str  # as standard CSV with the file's delimiter


class Records(NamedTuple):
    """Some text, cut up."""

    records: list[Record]
    rest: str = ""  # from a line on whose quote is still open
    broken: bool = False  # whether no further text could close it


@dataclass(frozen=True)
class Syntax:
    """How one file separates and quotes its cells."""

    delimiter: str
    width: int
    is_csv: bool  # by its name. In other files a quote may be a letter like any other
    padded: bool = False  # a space follows each delimiter

    @property
    def quotes_are_letters(self) -> bool:
        """Whether quotes have no special meaning, as in a file of one document a line."""
        return self.delimiter == WHOLE_LINES and not self.is_csv

    def split(self, record: str) -> list[str]:
        """Returns a record's cells."""
        if '"' in record or self.padded:
            return next(csv.reader([record], delimiter=self.delimiter, skipinitialspace=self.padded), [""])
        return record.split(self.delimiter)

    def join(self, row: list[str]) -> str:
        """Returns cells as one record."""
        record = io.StringIO()
        csv.writer(record, delimiter=self.delimiter, lineterminator="\n").writerow(row)
        return record.getvalue()[:-1]

    @functools.cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        delimiter = re.escape(self.delimiter)
        opening = ' *+"' if self.padded else '"'
        bare = rf"(?!{opening})[^{delimiter}\n]*+"
        on_one_line = rf'{opening}(?:[^"\n]++|"")*+"[^{delimiter}\n]*+'
        unclosed = rf'{opening}(?:[^"]++|"")*+'
        cell = rf'(?:{bare}|{on_one_line}|{unclosed}")'
        return {
            "line": re.compile(rf"(?:{bare}|{on_one_line})(?:{delimiter}(?:{bare}|{on_one_line}))*+"),
            "record": re.compile(rf"{cell}(?:{delimiter}{cell})*+(?=\n)"),
            "unfinished": re.compile(rf"(?:{cell}{delimiter})*+{unclosed}\Z"),
        }

    def closes_its_quotes(self, line: str) -> bool:
        """Says whether a line is a whole record."""
        return '"' not in line or bool(self._patterns["line"].fullmatch(line))

    def _is_row(self, line: str) -> bool:
        """Whether a line is a whole row by itself, if its quotes are taken as letters."""
        if line.count(self.delimiter) != self.width - 1 or self.delimiter == WHOLE_LINES:
            return False
        if self.delimiter not in _CSV_DELIMITERS:
            return True
        return sum(cells.is_number(cell.strip()) for cell in line.split(self.delimiter)) >= _NUMBERS_IN_A_ROW

    def _single_spaced(self, line: str) -> str:
        line = line.replace("\t", " ")
        if '"' not in line:
            return " ".join(filter(None, line.split(" ")))
        return self.join([quoted.replace('""', '"') or bare for quoted, bare in _SPACED_CELL.findall(line)])

    def records(self, text: str, is_last: bool) -> Records:
        """Cuts whole lines of text into records. `is_last` says that the file ends with them."""
        lines = text.split("\n")[:-1]
        if self.delimiter == SPACES:
            return Records([Record(number, self._single_spaced(line)) for number, line in enumerate(lines)])
        if self.quotes_are_letters:
            return Records(
                [Record(number, self.join([line]) if '"' in line else line) for number, line in enumerate(lines)]
            )

        records: list[Record] = []
        number = 0
        position = 0
        while number < len(lines):
            line = record = lines[number]
            if not self.closes_its_quotes(line):
                following = next((lines[at] for at in range(number + 1, len(lines)) if lines[at].strip()), "")
                swallows_a_row = self._is_row(following) and self._is_row(line)
                if not swallows_a_row and (spanning := self._patterns["record"].match(text, position)):
                    line = record = spanning[0]
                elif not swallows_a_row and not is_last and self._patterns["unfinished"].match(text, position):
                    return Records(records, text[position:])
                elif self.is_csv or line.count(self.delimiter) != self.width - 1:
                    return Records(records, text[position:], broken=True)
                else:
                    record = self.join(line.split(self.delimiter))
            records.append(Record(number, record))
            number += line.count("\n") + 1
            position += len(line) + 1
        return Records(records)

    def record_ends(self, stretch: bytes) -> Indices:
        """Where the records of some standard CSV end, found far faster than by `records`.

        There are none if a quote is anywhere but at the edge of a cell, or if it might swallow a row.
        """
        text = np.frombuffer(stretch, np.uint8)
        quotes, breaks, delimiters = (np.flatnonzero(text == ord(sign)) for sign in ('"', "\n", self.delimiter))
        beside_quotes = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
        is_quoted = quotes.searchsorted(breaks) % 2 == 1
        is_full = np.diff(delimiters.searchsorted(breaks), prepend=0) == self.width - 1
        might_swallow = self.delimiter != WHOLE_LINES and (is_quoted[:-1] & is_full[:-1] & is_full[1:]).any()
        if might_swallow or not np.isin(beside_quotes, list(f'"\n{self.delimiter}'.encode())).all():
            return breaks[:0]
        return np.asarray(breaks[~is_quoted] + 1)

    def is_comment(self, row: list[str], numbers_first: bool) -> bool:
        """Whether a row that may start with # is a comment, rather than a hashtag, an order number or #DIV/0!."""
        first = row[0].strip()
        if not first.startswith("#") or _SPREADSHEET_ERROR.fullmatch(first) or (self.width == 1 and not numbers_first):
            return False
        if numbers_first:
            return True
        starts_like_one = first == "#" or first.startswith(("# ", "##"))
        has_numbers = any(cells.is_number(cell.strip()) for cell in row)
        if len(row) == self.width:
            return starts_like_one and not has_numbers
        return starts_like_one or not has_numbers


def is_blank(row: list[str]) -> bool:
    """Whether a row holds nothing. Old Windows programs end a file with Ctrl-Z."""
    return not "".join(row).replace("\x1a", "").strip()
