"""Which of a file's first lines are titles, which is the header, and where the rows begin.

Where the lines allow two readings, it asks.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kflock.errors import InputError
from kflock.sources.names import folded
from kflock.sources.tables import cells
from kflock.sources.tables.delimiter import Head, Line
from kflock.sources.tables.records import SPACES

# What people write above a column of row names, or of documents.
_CORNER_NAME = re.compile(r"|(.*[\W_])?(id|name)|index|country|region|sample|gene|label|key|item|date", re.IGNORECASE)
_DOCUMENTS_NAME = re.compile(
    r"(.*_)?(text|document|doc|content|body|message|review|comment|title|sentence|description|abstract|tweet)s?",
    re.IGNORECASE,
)
_MOST_WORDS_IN_NAME = 4
_LONGEST_NAME = 40
_YEARS = (1800, 2200)
_MOSTLY = 0.8
_FEWEST_ROWS = 4  # below a line, to tell whether it is unlike them


class Expected(NamedTuple):
    """What is known of a file's header beforehand."""

    header: bool | None  # as the settings have it
    asked: set[str]  # folded names that the settings give
    usual: Sequence[str] | None  # the header of the input's first file, or of the fitted input
    usually_none: bool = False  # whether that file had no header


class Top(NamedTuple):
    """What lies above a file's rows."""

    names: list[str] | None
    first_line: int  # of the rows, from 0
    titles: list[Line]
    numeric: list[int]  # the columns that hold numbers or vectors


class _Body:
    """The lines that are surely rows, and which of their columns hold numbers."""

    def __init__(self, head: Head) -> None:
        self.width = head.width
        full = [line.cells for line in head.later_lines if len(line.cells) == self.width]
        self.rows = full[1:] if len(full) > 1 and full[0] is head.lines[0].cells else full
        self.is_all_quoted = head.lines[-1].is_all_quoted
        self.columns = list(zip(*self.rows, strict=True))
        self.numeric = [position for position, column in enumerate(self.columns) if _is_numeric(column)]

    def words_in(self, line: Line) -> list[int]:
        """The numeric columns in which a line has a word, or a name such as 25%, 2 h or True above plain numbers."""
        return [position for position in self.numeric if position < len(line.cells) and self._is_word(line, position)]

    def _is_word(self, line: Line, position: int) -> bool:
        cell = line.cells[position]
        if cells.is_word(cell):
            return True
        return not cells.is_missing(cell) and _is_adorned(cell) and not any(map(_is_adorned, self.columns[position]))

    def numbers_in(self, line: Line) -> list[int]:
        """Returns the numeric columns in which a line has a number."""
        words = set(self.words_in(line))
        filled = (position for position in self.numeric if position < len(line.cells) and position not in words)
        return [position for position in filled if not cells.is_missing(line.cells[position])]

    def is_like_a_row(self, line: Line) -> bool:
        """Says whether a line has the body's width, and numbers in most of its numeric columns."""
        return len(line.cells) == self.width and 2 * len(self.numbers_in(line)) > len(self.numeric)

    def is_like_a_header(self, line: Line) -> bool:
        """Says whether a line has the body's width, and mostly words in its numeric columns."""
        words = len(self.words_in(line))
        return len(line.cells) == self.width and words > 0 and words >= len(self.numbers_in(line))


def _is_adorned(cell: str) -> bool:
    """Whether a cell that counts as a number or a vector is more than digits and a currency."""
    return bool(cell) and not cells.is_missing(cell) and (not cells.is_number(cell) or cell[-1] in "%eE")


def _is_numeric(column: Sequence[str]) -> bool:
    filled = [cell for cell in column if not cells.is_missing(cell)]
    return 2 * sum(map(cells.is_word, filled[-20:])) < len(filled[-20:])


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _has_corner(line: Line, body: _Body) -> bool:
    """Whether a line's first cell names a column of row names, rather than being one of them."""
    first = line.cells[0]
    column = body.columns[0]
    if 0 in body.numeric:  # an index
        is_index = all(map(str.isdigit, column)) and len(set(column)) == len(column)
        return cells.is_word(first) or (not first and is_index)
    return bool(_CORNER_NAME.fullmatch(first)) and first not in column


def _has_odd_first_cell(line: Line, body: _Body) -> bool:
    """Whether a line starts with a plain word, above row names that all have digits."""
    below = [row[0] for row in body.rows if row is not line.cells]
    return 0 not in body.numeric and line.cells[0].isalpha() and all(re.search(r"\d", cell) for cell in below)


class _Numbers:
    """The numbers of a line that might be a header, compared with those below it."""

    def __init__(self, line: Line, body: _Body) -> None:
        positions = body.numbers_in(line)
        rows = [[_value(row[position]) for position in positions] for row in body.rows if row is not line.cells]
        self.names = names = np.array([_value(line.cells[position]) for position in positions])
        self.below = below = np.array(rows).reshape(len(rows), len(names))
        steps = np.diff(names)
        low = np.fmin.reduce(below, initial=np.nan)
        high = np.fmax.reduce(below, initial=np.nan)

        self.are_distinct = len(names) > 0 and len(np.unique(names)) == len(names) and not np.isnan(names).any()
        self.are_whole = all(line.cells[position].isdigit() for position in positions)
        self.are_ordered = bool((steps > 0).all() or (steps < 0).all())
        self.are_even = len(names) > 2 and bool(np.ptp(steps) < 1e-9)
        self.count_up = self.are_whole and len(names) > 1 and names[0] <= 1 and bool((steps == 1).all())
        self.are_years = self.are_whole and bool(((_YEARS[0] <= names) & (names <= _YEARS[1])).all())
        self.are_outside = bool(((names < low) | (names > high)).any())
        self.are_far = bool(((names < 2 * low - high) | (names > 2 * high - low)).all())
        self.are_above_fractions = self.are_whole and (below != np.round(below)).sum() > _MOSTLY * below.size
        self.rows_are_ordered_alike = 2 * (np.sign(np.diff(below)) == np.sign(steps)).all(1).sum() > len(below)


def _numbers_are_names(line: Line, body: _Body) -> bool | None:
    """Whether numbers such as years or 0, 1, 2 name the columns. None if there is no telling."""
    numbers = _Numbers(line, body)
    count = len(numbers.names)
    if not numbers.are_distinct:
        return False

    # 1. How the line is written may give it away.
    if line.is_all_quoted and not body.is_all_quoted:
        return True
    if _has_corner(line, body) and (numbers.are_whole or (numbers.are_ordered and (count > 2 or not line.cells[0]))):
        return True
    if numbers.count_up and numbers.are_above_fractions and (count > 2 or numbers.names[0] == 0):
        return True
    if count < 2 or len(numbers.below) < _FEWEST_ROWS:
        return False

    # 2. Names are a series, and the rows are not.
    are_unlike = numbers.are_far or numbers.are_above_fractions
    if not numbers.are_ordered or (numbers.rows_are_ordered_alike and not (numbers.are_whole and are_unlike)):
        return None if numbers.are_whole and numbers.are_far and count > 2 else False
    from_zero = numbers.count_up and numbers.names[0] == 0
    if (from_zero and count > 3) or ((numbers.count_up or numbers.are_years) and numbers.are_far):
        return True

    # 3. A row may be a series by chance, so a weaker sign is only a reason to ask.
    if are_unlike and (numbers.are_even or count > 4 or (numbers.are_far and count > 2)):  # wavelengths, say
        return None
    if count > 2 and (numbers.count_up or _has_odd_first_cell(line, body)):
        return None
    return None if (from_zero or numbers.are_years) and numbers.are_outside else False


def _texts_are_names(line: Line, body: _Body, head: Head) -> bool | None:
    """The same for a table with no numbers, such as one of documents."""
    if any(len(cell) > _LONGEST_NAME or len(cell.split()) > _MOST_WORDS_IN_NAME for cell in line.cells):
        return False
    spelt = [cell.replace(" ", "_") if head.syntax.is_csv else cell for cell in line.cells]
    if any(map(_DOCUMENTS_NAME.fullmatch, spelt)):
        return True
    others = [row for row in body.rows if row is not line.cells]
    if any(cell and cell == row[position] for row in others for position, cell in enumerate(line.cells)):
        return False
    lengths = [len("".join(row)) for row in others]
    is_much_shorter = not lengths or 3 * len("".join(line.cells)) <= np.median(lengths)
    if head.syntax.is_csv and (is_much_shorter or all(len(cell.split()) <= 1 for cell in line.cells)):
        return True
    if body.width > 1 and all(len(cell.split()) <= 1 for cell in line.cells):
        return True
    return None if is_much_shorter or head.syntax.is_csv else False


def _has_known_names(line: Line, body: _Body, expected: Expected) -> bool:
    if len(line.cells) != body.width:
        return False
    names = [folded(cell) for cell in line.cells]
    usual = [folded(name) for name in expected.usual or ()]
    if sorted(names) == sorted(usual) or (not body.numeric and expected.asked & set(names)):
        return True
    shared = {name for name in set(names) & set(usual) if cells.is_word(name)}
    return 2 * len(shared) > len(names)


def _is_title(line: Line, body: _Body, head: Head) -> bool:
    """Whether a line above the rows of a file that has no header is no row itself."""
    row = line.cells
    if head.syntax.is_comment(row, 0 in body.numeric):
        return True
    if len(row) == body.width:
        return 0 in body.numeric and _filled(line) == 1 < body.width and cells.is_word(row[0])
    numbers = sum(map(cells.is_number, row))
    is_far_shorter = body.width > 2 * len(row) and any(map(cells.is_word, row))
    return 2 * numbers <= len(row) or is_far_shorter or _is_line_of_sizes(line, body, head)


def _is_line_of_sizes(line: Line, body: _Body, head: Head) -> bool:
    """Whether a line gives the number of rows and their length, as files of word vectors start."""
    if head.syntax.delimiter not in (SPACES, "\t") or len(line.cells) != 2 or not all(map(str.isdecimal, line.cells)):
        return False
    rows, length = map(int, line.cells)
    return rows >= len(body.rows) and length in (body.width, body.width - 1)


def _are_row_numbers(body: _Body) -> bool:
    """Whether the first column is whole numbers that count up, or that stand beside nothing but fractions."""
    first, *others = body.columns
    if not all(map(str.isdecimal, first)):
        return False
    steps = np.diff([float(cell) for cell in first])
    beside_fractions = len(others) > 2 and all("." in column[0] for column in others)
    return beside_fractions or bool((steps > 0).all() and (steps == 1).any())


def _as_header(line: Line, body: _Body) -> list[str] | None:
    """The names in a line that is marked as a comment, or that lacks or adds one cell at an end."""
    row = line.cells
    if line.has_hash:
        row = row[1:] if row[0] == "#" and len(row) > body.width else [row[0].lstrip("# "), *row[1:]]
        return row if len(row) == body.width > 1 and all(map(cells.is_word, row)) else None
    if len(row) > body.width and not any(row[body.width :]):
        return row[: body.width] if _filled(line) > 1 else None
    if len(row) == body.width - 1 and all(map(cells.is_word, row)):
        if not any(body.columns[-1]):
            return [*row, ""]
        first = body.columns[0]
        are_row_names = len(set(first)) == len(first) and (0 not in body.numeric or _are_row_numbers(body))
        if are_row_names and len(row) > 1:  # R gives them no name
            return ["", *row]
    return None


def _shown(line: Line, what: object) -> str:
    return f"Line {line.number + 1} of {what} ({', '.join(line.cells[:8])[:120]})"


class _Candidate(NamedTuple):
    """The line that would be the header."""

    line: Line
    is_header: bool | None  # None if there is no telling


def _candidate_above_numbers(lines: list[Line], body: _Body, expected: Expected) -> _Candidate | None:
    """The fullest line of words above the first row. Failing that, the numbers of that row may be names."""
    above = list(itertools.takewhile(lambda line: not body.is_like_a_row(line), lines))
    for line in lines[: len(above) + 1]:
        if _has_known_names(line, body, expected):
            return _Candidate(line, True)
    words = max(filter(body.is_like_a_header, reversed(above)), key=_filled, default=None)  # the last of equals
    if words and (2 * _filled(words) > body.width or all(words.cells[1:])):
        return _Candidate(words, True)

    first_row = lines[len(above)] if len(above) < len(lines) else None
    are_names = first_row and _numbers_are_names(first_row, body)
    if words and _filled(words) > 1 and not are_names:
        return _Candidate(words, True)
    if first_row is None:
        return None
    if are_names is False and body.words_in(first_row):
        are_names = None
    names_are_usually_words = expected.usual is not None and all(map(cells.is_word, expected.usual))
    if are_names is None and (expected.usually_none or names_are_usually_words):
        return _Candidate(first_row, False)
    return _Candidate(first_row, None if are_names is None else bool(are_names))


def _candidate_above_texts(lines: list[Line], body: _Body, head: Head, expected: Expected) -> _Candidate | None:
    """The first line that is as wide as the rows, and no padded title."""
    wide = [line for line in lines if len(line.cells) == body.width]
    if not wide:
        return None
    line = next((line for line in wide if 2 * _filled(line) > body.width), wide[0])
    for each in (wide[0], line):
        if _has_known_names(each, body, expected):
            return _Candidate(each, True)
    return _Candidate(line, False if expected.usually_none else _texts_are_names(line, body, head))


def _find_header(head: Head, body: _Body, expected: Expected, what: object) -> Line | None:
    """The line, as wide as the rows, that names the columns."""
    lines = [line for line in head.lines if not head.syntax.is_comment(line.cells, 0 in body.numeric)]
    if body.numeric:
        candidate = _candidate_above_numbers(lines, body, expected)
    else:
        candidate = _candidate_above_texts(lines, body, head, expected)
    if candidate is None:
        return None
    if candidate.is_header is None and not expected.header:
        raise InputError(f"{_shown(candidate.line, what)} may be a header or a row. Set input.header to true or false.")
    return candidate.line if candidate.is_header or expected.header else None


def _has_far_years(line: Line, body: _Body) -> bool:
    numbers = _Numbers(line, body)
    return len(numbers.names) > 1 and len(numbers.below) >= _FEWEST_ROWS and numbers.are_years and numbers.are_far


def _refuse_second_header(head: Head, body: _Body, header: Line, what: object) -> None:
    """Refuses a line of units or of more names, just below the header or just above it."""
    if not body.numeric:
        return
    for line in head.lines:
        if len(line.cells) != body.width or head.syntax.is_comment(line.cells, 0 in body.numeric):
            continue
        words = body.words_in(line)
        if line.number == header.number + 1:
            has_only_dashes = all(cell in ("", "-") for cell in line.cells)
            is_second = (
                has_only_dashes
                or _has_far_years(line, body)
                or (bool(words) and len(words) > len(body.numbers_in(line)))
            )
        elif line.number == header.number - 1:
            # Where spaces part the cells, a title may have as many words as there are columns.
            is_full = len(words) == len(body.numeric) and _filled(line) > 1
            is_second = is_full and head.syntax.delimiter != SPACES
        else:
            continue
        if is_second:
            raise InputError(
                f"{_shown(line, what)} is a second header line or a line of units. "
                "Keep one line of names above the rows, and remove the other."
            )


def _refuse_misfit(line: Line, body: _Body, head: Head, what: object) -> None:
    """Refuses a line just above headerless rows that looks like names, but not as many as there are columns."""
    delimiter = head.syntax.delimiter
    if delimiter == "," and (len(line.cells), body.width) == (1, 2) and all(map(str.isdigit, body.columns[1])):
        raise InputError(f"{what} may be two columns, or one with decimal commas. Set input.delimiter to ',' or ';'.")
    are_names = all(len(cell.split()) < 2 for cell in line.cells)
    is_misfit = abs(len(line.cells) - body.width) == 1 or are_names
    if delimiter != SPACES and not line.has_hash and 1 < len(line.cells) != body.width and is_misfit:
        raise InputError(
            f"{_shown(line, what)} has {len(line.cells)} fields where the others have {body.width}. "
            "Mend that line, quote the cells that hold the delimiter or, if the line is a title, remove it."
        )


def find_top(head: Head, expected: Expected, delimiter_is_given: bool, what: object) -> Top:
    """Finds the titles, the header and the first row."""
    body = _Body(head)
    header = None if expected.header is False else _find_header(head, body, expected, what)
    if header:
        _refuse_second_header(head, body, header, what)
        titles = [line for line in head.lines if line.number < header.number]
        names = [header.cells[0].removeprefix("# "), *header.cells[1:]]
        header_lines = 1 + header.text.count("\n")
        return Top(names, header.number + header_lines, titles, body.numeric)

    titles = list(itertools.takewhile(lambda line: _is_title(line, body, head), head.lines))
    if len(titles) == len(head.lines):
        raise InputError(f"The input {what} is empty: it has no rows of data.")
    first_row = head.lines[len(titles)]
    if titles and expected.header is not False:
        if names_above := _as_header(titles[-1], body):
            return Top(names_above, first_row.number, titles[:-1], body.numeric)
        is_one_cell = len(titles[-1].cells) == 1
        is_set_apart = titles[-1].number + 1 < first_row.number and abs(len(titles[-1].cells) - body.width) > 1
        if not (_is_line_of_sizes(titles[-1], body, head) or is_set_apart or (delimiter_is_given and is_one_cell)):
            _refuse_misfit(titles[-1], body, head, what)
    return Top(None, first_row.number, titles, body.numeric)
