"""What can be judged only once a whole table is parsed: bad and missing cells, units, totals and repeated ids."""

import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kflock.errors import InputError
from kflock.sources import arrow
from kflock.sources.data_file import DataFile
from kflock.sources.names import listing
from kflock.sources.reading import Reading
from kflock.sources.tables import cells
from kflock.sources.tables.parsing import ParsedBatch
from kflock.sources.tables.samples import repeats

_SUMMARY_NAME = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt|all|mean|average|合计|总计|)\W*", re.IGNORECASE)
_SUM_TOLERANCE = 1e-3  # sums are often rounded
_COMPARED_IDS = 200_000  # from the starts of the first batches; comparing all would take as long as reading them
_COMPARED_BATCHES = 200


class LocatedBatch(NamedTuple):
    """A parsed batch, and where its rows lie."""

    parsed: ParsedBatch
    file: DataFile
    start: int  # the number of its first row in that file, from 0


def bad_cells(batch: LocatedBatch, may_exclude: bool) -> InputError:
    """The error for a batch with cells that cannot be read."""
    error = batch.parsed.error
    assert error
    shown = ", ".join(f"{cell[:40]!r} in data row {batch.start + row + 1}" for row, cell in error.cells.items())
    first_row, first_cell = next(iter(error.cells.items()))
    remedies = ["Mend those cells"]
    if first_cell.strip() == error.column:
        remedies = ["Remove that line, which repeats the header"]
    elif cells.is_number(first_cell.strip()):
        remedies.append("set input.decimal")
    elif "numbers" in error.problem:
        if batch.start + first_row == 0:
            remedies.append("remove that line if it is a second header line or a line of units")
        remedies.append("list them in input.missing_values if they mean missing")
    if may_exclude:
        remedies.append("add the column to input.exclude")
    return InputError(f"Column {error.column!r} of {batch.file} has {error.problem} {shown}. {', or '.join(remedies)}.")


def refuse_holes(batches: list[LocatedBatch], names: list[str], what: object) -> None:
    """Refuses missing cells, and says where they are."""
    counts: Counter[int] = Counter()
    first: dict[int, str] = {}
    for parsed, file, start in batches:
        for feature, holes in parsed.holes.items():
            counts[feature] += holes.cells
            first.setdefault(feature, f"data row {start + holes.first_row + 1} of {file.place.name}")
    if counts:
        where = listing([f"{counts[each]:,} in {names[each]} (first in {first[each]})" for each in sorted(counts)], 4)
        raise InputError(
            f"{what} has {counts.total():,} empty or NaN cells: {where}. "
            "Set input.missing to drop (leave those rows out) or mean (fill them)."
        )


def find_units(batches: list[LocatedBatch], reading: Reading, earlier: Reading, what: object) -> dict[str, str]:
    """The sign of each feature that has one. An amount may lack its currency, but 0.2 beside 20% is unclear."""
    found = dict(earlier.units or {})
    with_signs = {name for batch in batches for name, units in batch.parsed.units.items() if units - {""}}
    for feature, name in enumerate(reading.features or ()):
        if name not in with_signs and name not in found:
            continue
        units: set[str] = set()
        for parsed, _, _ in batches:
            if feature not in parsed.holes or parsed.holes[feature].cells < parsed.rows:
                units |= parsed.units.get(name, {""})
        if _are_mixed(units):
            raise InputError(f"Column {name!r} of {what} mixes {_in_words(units)}. Write all its cells in one unit.")
        if earlier.units is not None and _are_mixed(units | (fitted := {earlier.units.get(name, "")})):
            raise InputError(
                f"Column {name!r} of {what} holds {_in_words(units)}, but the model was fitted on {_in_words(fitted)}. "
                "Write its cells as they were then."
            )
        if units - {""}:
            found[name] = max(units)
    return found


def _are_mixed(units: set[str]) -> bool:
    return len(units if "%" in units else units - {""}) > 1


def _in_words(units: set[str]) -> str:
    return " and ".join(unit or "plain numbers" for unit in sorted(units))


def refuse_totals(batches: list[LocatedBatch]) -> None:
    """Refuses a file that ends in a line of sums or means, which would take a cluster of its own."""
    for _, group in itertools.groupby(batches, lambda batch: batch.file.place):
        of_file = list(group)
        last, file, start = of_file[-1]
        others = start + last.rows - 1
        if others < 2 or last.last_name is None or not _SUMMARY_NAME.fullmatch(last.last_name):
            continue
        row = last.values[last.rows - 1 : last.rows][0].astype(np.float64)
        sums = sum(np.nansum(each.parsed.values[0 : each.parsed.rows], 0, np.float64) for each in of_file) - row
        are_sums = np.isclose(row, sums, rtol=_SUM_TOLERANCE, atol=0) & (sums != 0)
        are_means = np.isclose(row, sums / others, rtol=_SUM_TOLERANCE, atol=0) & bool(last.last_name.strip())
        if are_sums.any() or are_means.any():
            summary = "sums" if are_sums.any() else "means"
            raise InputError(
                f"The last row of {file}, {last.last_name!r}, holds the {summary} of the others. Remove it."
            )


def ids_repeat(batches: list[LocatedBatch]) -> bool:
    """Whether the ids repeat too much to name the rows."""
    compared = [batch.parsed for batch in batches[:_COMPARED_BATCHES]]
    are_few = sum(parsed.rows for parsed in compared) <= _COMPARED_IDS
    each = _COMPARED_IDS if are_few else _COMPARED_IDS // len(compared)
    texts = pa.concat_arrays([ids_as_text(parsed.ids[0 : min(each, parsed.rows)]) for parsed in compared])
    filled = texts.filter(pc.not_equal(texts, arrow.text_scalar("")))
    return repeats(len(filled), len(filled.unique()))


def ids_as_text(ids: Any) -> Any:
    """Returns ids as an Arrow array of text."""
    return arrow.from_numpy(ids).cast(pa.string()) if isinstance(ids, np.ndarray) else ids
