"""Table cells as numbers, however they are spelt."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "-nan",
    "null",
    "none",
    "nil",
    "missing",
    "#n/a",
    "<na>",
    "\\n",
    "?",
    "-",
    "--",
    ".",
)
_GAPS = " '\u00a0\u202f\u2019"  # between thousands
CURRENCIES = "$€£¥₹"
_UNITS = CURRENCIES + "%"


def _pattern(decimal: str | None) -> str:
    """With no decimal mark known, nothing may group thousands: 1,234 could mean two things."""
    mark, group = re.escape(decimal or "."), f"[{'.' if decimal == ',' else ','}{_GAPS}]"
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]+)" if decimal else "[0-9]+"
    sign, digits, gap = "[-+\u2212]", f"(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)", "[ \u00a0\u202f]?"
    amount = f"(?:{sign}?[{CURRENCIES}]{gap}|[{CURRENCIES}]{gap}{sign}){digits}|{sign}?{digits}{gap}[{_UNITS}]"
    return f"{sign}?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)|{amount}|true|false"


NUMBER = {decimal: re.compile(_pattern(decimal), re.IGNORECASE) for decimal in (".", ",", None)}
ANY_NUMBER = re.compile(f"{_pattern('.')}|{_pattern(',')}", re.IGNORECASE)


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_numeric(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests)


def is_list(kind: Any) -> bool:
    listed = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(listed and is_numeric(kind.value_type))


def floats(column: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """Nulls become NaN."""
    if pa.types.is_decimal(column.type):  # Arrow's direct cast is not correctly rounded
        column = column.cast(pa.string())
    column = column.cast(pa.from_numpy_dtype(dtype), safe=False)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if column.null_count or not len(column):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    return np.from_dlpack(column)  # `to_numpy` would import pandas, which takes longer than a small job


class Parsed(NamedTuple):
    values: NDArray[np.float64]  # NaN where missing
    bad: NDArray[np.bool_] | None  # the cells that are neither numbers nor missing, if any
    units: set[str]  # the signs that numbers have, with "" if some have none


def parse(cells: Any, decimal: str | None) -> Parsed:
    try:
        if decimal != ",":
            return Parsed(floats(cells), None, {""})
    except pa.ArrowInvalid:
        pass
    cells = pc.ascii_lower(pc.utf8_trim_whitespace(cells)).fill_null("")
    good = pc.match_substring_regex(cells, f"^(?:{NUMBER[decimal].pattern})$")
    bad = pc.invert(pc.or_(good, pc.is_in(cells, pa.array(MISSING)))).to_numpy(zero_copy_only=False)
    cells = pc.if_else(good, cells, "nan")
    groups = dict.fromkeys(("." if decimal == "," else ",") + _GAPS + _UNITS, "")
    respelt = groups | {"\u2212": "-", "true": "1", "false": "0"} | ({",": "."} if decimal == "," else {})
    written = b"".join(chunk.buffers()[2] or b"" for chunk in getattr(cells, "chunks", [cells]))
    counts = {unit: pc.sum(pc.match_substring(cells, unit)).as_py() for unit in _UNITS if unit.encode() in written}
    counts[""] = (pc.sum(good).as_py() or 0) - sum(counts.values())
    for old, new in respelt.items():
        if old.encode() in written:
            cells = pc.replace_substring(cells, old, new)
    return Parsed(floats(cells), bad if bad.any() else None, {unit for unit, count in counts.items() if count})
