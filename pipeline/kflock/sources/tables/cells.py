"""Cells of text as numbers, however they are spelt."""

import functools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kflock.sources import arrow
from kflock.sources.preprocessing.codes import number_codes, without_codes
from kflock.sources.reading import MissingValues

# In lower case. \n is MySQL's \N.
_MISSING_WORDS = r"na n/a n.a. nan -nan null none nil missing #n/a <na> \n ? - -- ."
MISSING = frozenset(["", *_MISSING_WORDS.split()])
CURRENCIES = "$€£¥₹"
_UNITS = CURRENCIES + "%"
_THOUSANDS_GAPS = " '\u00a0\u202f\u2019"
_MINUS = "\u2212"


def _pattern(decimal: str | None) -> str:
    """With no decimal mark known, nothing may group thousands: 1,234 could mean two things."""
    mark = re.escape(decimal or ".")
    group = f"[{'.' if decimal == ',' else ','}{_THOUSANDS_GAPS}]"
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]+)" if decimal else "[0-9]+"
    digits = f"(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)"
    sign = f"[-+{_MINUS}]"
    gap = "[ \u00a0\u202f]?"
    amount = f"(?:{sign}?[{CURRENCIES}]{gap}|[{CURRENCIES}]{gap}{sign}){digits}|{sign}?{digits}{gap}[{_UNITS}]"
    scientific = f"(?:[0-9]+(?:{mark}[0-9]*)?|{mark}[0-9]+)e[-+]?[0-9]+"  # which nobody groups
    return f"{sign}?(?:{digits}|{scientific}|inf|infinity)|{amount}|true|false"


NUMBER = {decimal: _pattern(decimal) for decimal in (".", ",", None)}
ANY_NUMBER = f"{NUMBER['.']}|{NUMBER[',']}"
_ANY_NUMBER = re.compile(ANY_NUMBER, re.IGNORECASE)
# Accountants' negatives, and measures with their unit. Such a column is reported, where text would be left out.
_DRESSED_NUMBER = re.compile(
    rf"\([{CURRENCIES}]?(?:[\d,]*\.)?\d+\)|[\d.,]+-|-?[\d.,]+ (?:[kcm]?[gml]|m?s|min|h|hz|v|k?wh?|[kmg]b|°[cf])",
    re.IGNORECASE,
)
_BRACKETED_NUMBERS = re.compile(
    r"(?:[\w.]+\()?[\[({][\s\[(]*(?:np\.\w+\()?(?:[-+]?\.?\d|(?i:nan)\b).*[\])}]", re.DOTALL
)


_BARE_DECIMALS = re.compile(r"(?:-?\d\.\d+(?:e-?\d+)?[,; ]+){3}[-+.,;\de ]+")


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(_ANY_NUMBER.fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    """Says whether a cell is a number, even one with a unit or separators."""
    return is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell))


def is_bracketed(cell: str) -> bool:
    """Whether a cell looks like a vector, such as [0.1, 0.2]."""
    return bool(_BRACKETED_NUMBERS.fullmatch(cell))


def is_bare_vector(cell: str) -> bool:
    """Whether a cell is a vector without brackets, such as 0.1 0.2 0.3 0.4."""
    return bool(_BARE_DECIMALS.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Says whether a cell is one of the usual words for a missing value."""
    return cell.lower() in MISSING


def is_word(cell: str) -> bool:
    """Whether a cell is text: not a number, a vector or a missing value."""
    return not (is_meant_as_number(cell) or is_missing(cell) or is_bracketed(cell) or is_bare_vector(cell))


def missing_words(missing_values: MissingValues | None) -> frozenset[str]:
    """The texts that mean missing, in lower case."""
    return MISSING | {code.strip().lower() for code in missing_values or () if isinstance(code, str)}


@functools.cache
def missing_texts(missing_values: MissingValues | None) -> frozenset[str]:
    """The same, and how an empty vector and the codes that mean missing are usually written."""
    codes = number_codes(missing_values)
    return missing_words(missing_values) | {"[]", *(f"{code:.17g}" for code in codes), *map(str, codes)}


def matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    """Which cells of an Arrow array are wholly such a pattern, outer spaces and letter case aside. No null is."""
    found = pc.match_substring_regex(cells, rf"^[\s\pZ]*(?:{pattern})[\s\pZ]*$", ignore_case=True)
    return arrow.to_numpy(pc.and_kleene(found, cells.is_valid()))


def _is_among(cells: Any, words: Iterable[str]) -> NDArray[np.bool_]:
    folded = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    return arrow.to_numpy(pc.or_(pc.is_in(folded, arrow.from_texts(list(words))), cells.is_null()))


def filled(column: Any, missing_values: MissingValues | None) -> Any:
    """The cells of a column of any type that are not missing."""
    if column.null_count == len(column):
        return column[:0]
    if arrow.is_numeric(column.type):
        missing = np.isnan(without_codes(number_codes(missing_values), arrow.to_floats(column)))
    elif arrow.is_text(column.type):
        missing = _is_among(column, missing_texts(missing_values))
    else:
        return column.drop_null()
    return column.filter(arrow.from_numpy(~missing)) if missing.any() else column


class Numbers(NamedTuple):
    """A column of text, parsed."""

    values: NDArray[np.float64]  # NaN where missing
    bad_rows: list[int]  # whose cells are neither numbers nor missing
    units: set[str]  # the signs that the numbers have, with "" if some have none


def parse(cells: Any, decimal: str | None, missing_values: MissingValues | None = None) -> Numbers:
    """Parses an Arrow array of text, dropping thousands separators and currency or percent signs."""
    if decimal != ",":
        try:
            return Numbers(arrow.to_floats(cells), [], {""})
        except pa.ArrowInvalid:
            pass
    cells = cells.cast(pa.string())
    missing = _is_among(cells, missing_words(missing_values))
    good = matches(cells, NUMBER[decimal]) & ~missing
    numbers = pc.ascii_lower(pc.utf8_trim_whitespace(cells.filter(arrow.from_numpy(good))))
    written = arrow.characters(numbers)

    counts = {unit: written.count(unit.encode()) for unit in _UNITS}
    counts[""] = len(numbers) - sum(counts.values())
    respellings = dict.fromkeys(("." if decimal == "," else ",") + _THOUSANDS_GAPS + _UNITS, "")
    respellings |= {_MINUS: "-", "true": "1", "false": "0"}
    if decimal == ",":
        respellings[","] = "."
    for old, new in respellings.items():
        if old.encode() in written:
            numbers = pc.replace_substring(numbers, old, new)

    values = np.full(len(cells), np.nan)
    values[good] = arrow.to_floats(numbers)
    return Numbers(values, np.flatnonzero(~good & ~missing).tolist(), {unit for unit in counts if counts[unit]})


class BadCellsError(Exception):
    """Cells that cannot be read. Only the caller knows where in the file their batch lies, so it words the error."""

    def __init__(self, column: str, problem: str, cells: dict[int, str]) -> None:
        super().__init__(column, problem, cells)
        self.column = column
        self.problem = problem
        self.cells = cells  # by row in the batch
