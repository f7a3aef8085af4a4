"""Which delimiter a file has, judged from its first lines."""

import re
from collections import Counter
from typing import NamedTuple

from kflock.sources.names import folded
from kflock.sources.tables import cells
from kflock.sources.tables.records import SPACES, WHOLE_LINES, Syntax, is_blank

_DELIMITERS = ("\t", ";", "|", ",", SPACES)  # the first of equally good ones wins
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_MOST_LINES = 300  # that are looked at, comments aside
_MOST_CELLS = 30_000
_FEWEST_LINES = 10
_JUDGED_CELLS = 2000  # for each delimiter
_TEXT_MERIT = 0.05  # of a regular table that has no numbers
_NUMBERS_MERIT = 0.06  # so a table with more has some
_REGULAR = 0.5  # the share of lines that must have the same number of cells
_REGULAR_DOCUMENTS = 0.9  # lines of prose often agree in their commas by chance
_SPACED_MERIT = 0.3  # spaces part any prose, so they need numbers between them


class Line(NamedTuple):
    """A record among a file's first, split into trimmed cells."""

    number: int  # from 0
    cells: list[str]
    text: str

    @property
    def has_hash(self) -> bool:
        """Whether it starts as a comment does."""
        return self.cells[0].startswith("#")

    @property
    def is_all_quoted(self) -> bool:
        """Whether it has enough quotes for every cell."""
        return self.text.count('"') >= 2 * len(self.cells)


class Head(NamedTuple):
    """A file's first records under one delimiter, without the blank ones."""

    syntax: Syntax
    lines: list[Line]
    multiline: bool

    @property
    def later_lines(self) -> list[Line]:
        """The lines that are past any titles and comments."""
        plain = [line for line in self.lines if not line.has_hash] or self.lines
        return plain[len(plain) // 3 :] if len(plain) > 2 else plain

    @property
    def width(self) -> int:
        """The commonest number of cells in the later lines."""
        return Counter(len(line.cells) for line in reversed(self.later_lines)).most_common(1)[0][0]


def split_head(text: str, delimiter: str, is_csv: bool, most_lines: int = _MOST_LINES) -> Head:
    """Splits the first lines of a text."""
    kept = []
    lines_left = most_lines
    cells_left = _MOST_CELLS
    for line in text.split("\n")[:-1]:
        kept.append(line)
        if line and not line.startswith("#"):
            lines_left -= 1
            cells_left -= line.count(delimiter)
        if lines_left <= 0 or (cells_left <= 0 and most_lines - lines_left >= _FEWEST_LINES):
            break
    width = Counter(line.count(delimiter) + 1 for line in kept if line).most_common(1)
    last = next((line for line in reversed(kept) if delimiter in line), "")
    padded = delimiter != SPACES and 0 < last.count(delimiter) == last.count(f"{delimiter} ")
    syntax = Syntax(delimiter, width[0][0] if width else 1, is_csv, padded or f'{delimiter} "' in last)

    records, rest, broken = syntax.records("\n".join([*kept, ""]), is_last=False)
    if rest and not broken and len(records) < _FEWEST_LINES:  # a few long documents may fill all those lines
        records = syntax.records(text, is_last=False).records[:most_lines]
    split = (Line(number, [cell.strip() for cell in syntax.split(record)], record) for number, record in records)
    lines = [line for line in split if not is_blank(line.cells)]
    if _EXCEL_HINT.match(text):
        lines = lines[1:]
    return Head(syntax, lines, any("\n" in record.text for record in records))


def _later_cells(head: Head) -> list[str]:
    width = head.width
    return [cell for line in head.later_lines[-20:] if len(line.cells) == width for cell in line.cells][-_JUDGED_CELLS:]


def _regularity(head: Head) -> float:
    """The share of lines that have the usual number of cells, if that is more than one."""
    if not head.lines or (width := head.width) == 1:
        return 0
    return sum(len(line.cells) == width for line in head.later_lines) / len(head.later_lines)


def _merit(head: Head) -> float:
    """A good delimiter gives the same number of cells on each line, and leaves numbers in them."""
    if (regularity := _regularity(head)) < _REGULAR:
        return 0
    later = _later_cells(head)
    return regularity * (_TEXT_MERIT + sum(not cells.is_word(cell) for cell in later) / len(later))


def _leaves_numbers_together(head: Head) -> bool:
    """Whether some cell still ends in numbers with spaces between them, as where the commas are decimal marks."""
    return any(cells.is_word(cell) and all(map(cells.is_number, cell.split()[-2:])) for cell in _later_cells(head))


def _is_prose(head: Head, text_column: int | str) -> bool:
    """Whether this delimiter only cuts documents at their own punctuation."""
    if head.syntax.delimiter == SPACES:
        return True
    if head.syntax.is_csv:
        return False
    first, *others = (sum(map(len, column)) for column in zip(*(line.cells for line in head.later_lines), strict=False))
    if text_column == 0 and head.syntax.delimiter == "," and first < max(others, default=0):  # as in a log's time
        return True
    has_only_words = all(map(cells.is_word, _later_cells(head)))
    return _regularity(head) < _REGULAR_DOCUMENTS or (head.syntax.padded and has_only_words)


def _shows_known_names(head: Head, known: set[str]) -> bool:
    """Whether a line as wide as the rows has a name that the settings or another file gave."""
    width = head.width if head.lines else 0
    return width > 1 and any(
        len(line.cells) == width and known & set(map(folded, line.cells)) for line in head.lines[:_FEWEST_LINES]
    )


def _has_line_of_names(head: Head) -> bool:
    """Whether one of the first lines is as wide as the rows, and has only words."""
    width = head.width
    return any(len(line.cells) == width and all(map(cells.is_word, line.cells)) for line in head.lines[:_FEWEST_LINES])


def _best(heads: list[Head]) -> Head | None:
    """The head whose delimiter has the most merit, once two rules have had their say."""
    rated = [(merit, head) for head in heads if (merit := _merit(head))]
    spaced = [(merit, head) for merit, head in rated if head.syntax.delimiter == SPACES and merit >= _SPACED_MERIT]
    others = [(merit, head) for merit, head in rated if head.syntax.delimiter != SPACES]
    with_numbers = [(merit, head) for merit, head in others if merit > _NUMBERS_MERIT]
    # Where another delimiter finds the numbers, spaces would only split a name such as "Room 12".
    if any(not _leaves_numbers_together(head) for _, head in with_numbers):
        spaced = []
    # One that also splits a header wins over one that splits only a list inside a cell, such as 1;2;3.
    with_header = [(merit, head) for merit, head in with_numbers if _has_line_of_names(head)]
    return max((with_header or others) + spaced, key=lambda pair: pair[0], default=(0, None))[1]


def _is_one_vector(line: str) -> bool:
    return cells.is_bracketed(line) and not re.search(r"[\])}]\s*[\t;|]", line)


def detect(text: str, is_csv: bool, text_column: int | str | None, known: set[str], usual: str | None) -> Head:
    """Splits a file's first lines at the delimiter that suits them best.

    `known` are folded names that its header may hold, and `usual` is a delimiter to try beside the common ones.
    """
    if hint := _EXCEL_HINT.match(text):
        return split_head(text, hint[1], is_csv)
    whole_lines = split_head(text, WHOLE_LINES, is_csv)
    if whole_lines.lines and all(_is_one_vector(line.cells[0]) for line in whole_lines.later_lines[-3:]):
        return whole_lines
    candidates = dict.fromkeys(each for each in (usual, *_DELIMITERS) if each and each in text)
    heads = [split_head(text, delimiter, is_csv) for delimiter in candidates]
    if text_column is not None:
        if any(folded(line.cells[0]) in known for line in whole_lines.lines[:1]):
            return whole_lines
        named = [head for head in heads if head.syntax.delimiter != SPACES and _shows_known_names(head, known)]
        heads = named or [head for head in heads if _regularity(head) and not _is_prose(head, text_column)]

    return _best(heads) or whole_lines
