"""How a delimited file is written, judged from its first lines. Where they allow two readings, it asks."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources.cells import ANY_NUMBER, CURRENCIES, MISSING, NUMBER

SPACES, WHOLE_LINES = " ", "\x1f"
_DELIMITERS = ("\t", ";", "|", ",", SPACES)  # the first of equally good ones wins
_MOST_RECORDS, _MOST_CELLS = 300, 30_000
_CORNERS = {"", "id", "name", "country", "region", "sample", "gene", "label"}
_SPACED_CELL = re.compile(r'"(?:[^"]|"")*"\S*|\S+')
csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str | None
    width: int
    names: list[str] | None
    first_line: int  # of the data, from 0
    titles: list[str]
    numbers_first: bool  # whether the first column is numeric


class _Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def comment(self) -> bool:
        return self.cells[0].startswith("#")


def single_spaced(text: str) -> str:
    split = _SPACED_CELL.findall if '"' in text else str.split
    return "\n".join(" ".join(split(line)) for line in text.split("\n"))


def _is_number(cell: str) -> bool:
    return bool(ANY_NUMBER.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not _is_number(cell) and cell.lower() not in MISSING


def _records(text: str, delimiter: str) -> list[_Record]:
    lines = map(single_spaced, io.StringIO(text)) if delimiter == SPACES else io.StringIO(text)
    reader, records, start, cells_seen = csv.reader(lines, delimiter=delimiter), [], 0, 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            records.append(_Record(start, cells))
            cells_seen += 0 if records[-1].comment else len(cells)
        start = reader.line_num
        if len(records) > 8 and (cells_seen > _MOST_CELLS or (len(records) >= _MOST_RECORDS and cells_seen > 500)):
            break
    return records


def _body(records: list[_Record]) -> list[list[str]]:
    """The later records of the commonest width, which are surely data."""
    plain = [record.cells for record in records if not record.comment] or [record.cells for record in records]
    later = plain[len(plain) // 3 :] if len(plain) > 6 else plain
    width = Counter(map(len, later)).most_common(1)[0][0]
    body = [cells for cells in plain if len(cells) == width]
    return body[1:] or body


def _merit(records: list[_Record]) -> float:
    body = _body(records)
    plain = [record for record in records if not record.comment] or records
    later = plain[len(plain) // 3 :]
    regular = sum(len(record.cells) == len(body[0]) for record in later) / len(later)
    cells = list(itertools.chain.from_iterable(body[-20:]))[:2000]
    numeric = sum(not _is_word(cell) for cell in cells) / len(cells)
    return 0 if len(body[0]) == 1 or regular < 0.5 else regular * (0.05 + numeric)


def _has_spaced_numbers(text: str, delimiter: str) -> bool:
    cells = itertools.chain.from_iterable(_body(_records(text, delimiter))[-20:])
    return any(_is_word(cell) and all(map(_is_number, cell.split()[-2:])) for cell in cells)


def _delimiter(text: str) -> str:
    merits = {each: _merit(found) for each in _DELIMITERS if each in text and (found := _records(text, each))}
    if any(merit > 0.06 and not _has_spaced_numbers(text, each) for each, merit in merits.items() if each != SPACES):
        merits.pop(SPACES, None)  # or a name such as "Room 12" would be split
    best = max(merits, key=merits.__getitem__, default=WHOLE_LINES)
    prose = best == SPACES and merits[best] < 0.3
    return best if merits.get(best) and not prose else WHOLE_LINES


def _decimal(cells: list[str], what: object) -> str | None:
    marked = [cell for cell in cells if "." in cell or "," in cell]
    readings = Counter((bool(NUMBER["."].fullmatch(cell)), bool(NUMBER[","].fullmatch(cell))) for cell in marked)
    if readings[True, False] or readings[False, True]:
        return "." if readings[True, False] >= readings[False, True] else ","
    # A plain 1.200 is taken as it stands, but amounts seldom have three decimals.
    if unclear := next((cell for cell in marked if set(cell) & {",", *CURRENCIES} and _is_number(cell)), None):
        mark = "comma" if "," in unclear else "point"
        raise InputError(
            f"In {what}, the {mark} of {unclear} may mark decimals or thousands. Set input.decimal to ',' or '.'."
        )
    return None


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _numbers_are_names(first: list[str], body: list[list[str]], columns: list[int], corner: bool) -> bool | None:
    """Whether numbers such as years or 0, 1, 2 name these columns; None if there is no telling."""
    heads = np.array([_value(first[column]) for column in columns])
    if len(heads) < 2 - corner or not (np.diff(heads) > 0).all():
        return False
    below = np.array([[_value(cells[column]) for column in columns] for cells in body])
    if corner:
        return True
    if len(below) < 4 or (np.diff(below) > 0).all(1).mean() > 0.5:
        return False
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    far = bool(((heads < 2 * low - high) | (heads > 2 * high - low)).all())
    plain = all(first[column].isdigit() for column in columns)
    unlike = far or (plain and float(np.mean(below != np.round(below))) > 0.8)
    counted = plain and bool((heads == np.arange(len(heads))).all())
    years = plain and heads[0] >= 1800 and heads[-1] <= 2200
    if (counted and (unlike or len(heads) > 3)) or (years and far):
        return True
    even = len(heads) > 2 and np.ptp(np.diff(heads)) < 1e-9
    outside = bool(((heads < low) | (heads > high)).any())
    return (
        None
        if (unlike and (even or len(heads) > 4)) or (counted and (outside or len(heads) > 2)) or (years and outside)
        else False
    )


def _is_header(record: _Record, body: list[list[str]], numeric: list[int], what: object) -> bool:
    first = record.cells
    # Percentiles are named 25%, 50% and so on.
    words = [
        at for at in numeric if _is_word(first[at]) or ("%" in first[at] and not any("%" in row[at] for row in body))
    ]
    numbers = sorted({column for column in numeric if _is_number(first[column])} - set(words))
    if not numeric or (words and len(words) >= len(numbers)):
        return True
    corner = first[0].lower() in _CORNERS and (0 not in numeric or bool(first[0]) or first[1:2] == ["0"])
    verdict = _numbers_are_names(first, body, numbers, corner or words == numeric[:1])
    if verdict is None or (words and not verdict):
        shown = ", ".join(first[:8])
        raise InputError(
            f"Line {record.line + 1} of {what} ({shown}) may be a header or a row. Set input.header to true or false."
        )
    return verdict


def _as_header(cells: list[str], body: list[list[str]], numeric: list[int]) -> list[str] | None:
    """A line of names that is marked as a comment, or that lacks or adds one cell at an end."""
    width = len(body[0])
    if cells[0].startswith("#"):
        cells = [cells[0].lstrip("# "), *cells[1:]][cells[0] == "#" and len(cells) > width :]
        return cells if len(cells) == width > 1 and all(map(_is_word, cells)) else None
    if len(cells) == width + 1 and not cells[-1]:
        return cells[:-1]
    if len(cells) == width - 1 > 1 and all(map(_is_word, cells)):
        if not any(row[-1] for row in body):
            return [*cells, ""]
        if 0 not in numeric or [_value(row[0]) - _value(body[0][0]) for row in body] == list(range(len(body))):
            return ["", *cells]  # R leaves out the name of the row names
    return None


def detect(text: str, settings: InputSettings, what: object) -> Dialect:
    hint = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's
    delimiter = settings.delimiter or (hint[1] if hint else _delimiter(text))
    if not (records := _records(text, delimiter)[bool(hint) :]):
        raise InputError(f"The input {what} is empty.")
    body = _body(records)
    width, columns = len(body[0]), list(zip(*body, strict=True))
    numeric = [place for place, cells in enumerate(columns) if sum(map(_is_number, cells)) > sum(map(_is_word, cells))]

    def is_title(record: _Record) -> bool:
        cells, filled = record.cells, sum(map(bool, record.cells))
        numbers = sum(map(_is_number, cells))
        if record.comment:
            return len(cells) != width or 0 in numeric or not numbers
        if len(cells) != width:
            return 2 * numbers <= len(cells) or (width > 2 * len(cells) and filled > numbers)
        return filled == 1 < width and _is_word(cells[0]) and (0 in numeric or names_follow(record))

    def names_follow(record: _Record) -> bool:
        later = [each.cells for each in records[records.index(record) + 1 :] if sum(map(bool, each.cells)) > 1]
        return bool(later) and len(later[0]) == width and all(_is_word(later[0][column]) for column in numeric)

    titles = list(itertools.takewhile(is_title, records))
    rest, names = records[len(titles) :], None
    while delimiter == SPACES and numeric and len(rest) > 1 and len(rest[0].cells) == width and names_follow(rest[0]):
        titles.append(rest.pop(0))  # a title with as many words as there are columns
    header = settings.header
    if (
        rest
        and len(rest[0].cells) == width
        and (_is_header(rest[0], body, numeric, what) if header is None else header)
    ):
        names = rest.pop(0).cells
        names[0] = names[0].removeprefix("# ")
    elif titles and header is not False:
        last = titles[-1].cells
        if names := _as_header(last, body, numeric):
            titles.pop()
        elif (
            delimiter == ","
            and not settings.delimiter
            and (len(last), width) == (1, 2)
            and all(map(str.isdigit, columns[1]))
        ):
            raise InputError(
                f"{what} may be two columns, or one with decimal commas. Set input.delimiter to ',' or ';'."
            )
        elif delimiter != SPACES and not titles[-1].comment and len(last) > 1 and abs(len(last) - width) == 1:
            rest.insert(0, titles.pop())  # too like the rows to be a title: have it reported as ragged
    if not rest:
        raise InputError(f"The input {what} is empty: it has no rows of data.")
    decimal = settings.decimal or _decimal([cell for place in numeric for cell in columns[place]] + rest[0].cells, what)
    skipped = [delimiter.join(filter(None, title.cells)) for title in titles if not title.comment]
    return Dialect(delimiter, decimal, width, names, rest[0].line, skipped, 0 in numeric)
