"""A sheet of a workbook. Calamine reads it, and it is then laid out and parsed as delimited text is."""

import csv
import functools
import io
import itertools
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, override

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.resources import format_bytes
from kflock.sources.data_file import DataFile
from kflock.sources.names import folded, listing
from kflock.sources.tables import cells
from kflock.sources.tables.delimited import lay_out
from kflock.sources.tables.lines import TextFile
from kflock.sources.tables.part import EmptyFileError, Part, Usual

_JUDGED_ROWS = 100  # of each sheet, to tell data from notes
_LARGEST_WHOLE = 2**63  # a float below this with no fraction is written as the whole number that the sheet shows
_MEMORY_PER_BYTE = 3  # of a workbook's unpacked size: its cells while they are read, and their text


@dataclass(frozen=True)
class _SheetText(TextFile):
    """A sheet as tab-separated text in memory."""

    content: bytes = field(default=b"", repr=False)

    @contextmanager
    @override
    def open(self) -> Iterator[Any]:
        yield io.BytesIO(self.content)


def _rows(sheet: Any) -> Iterator[list[Any]]:
    return sheet.iter_rows() if sheet.height else iter(())


def _holds_data(sheet: Any, documents: bool) -> bool:
    """Whether a sheet is a table, rather than empty or a page of notes."""
    rows = list(itertools.islice(_rows(sheet), _JUDGED_ROWS))
    if documents:
        return len(rows) > 1
    return sum(any(cells.is_number(str(cell)) or cells.is_bracketed(str(cell)) for cell in row) for row in rows) > 1


def _choose_sheet(book: Any, settings: InputSettings, usual: Usual, file: DataFile) -> Any:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = {folded(each.name): each.name for each in sheets}
    load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    asked = settings.sheet
    if isinstance(asked, int) and str(asked) not in names and 0 <= asked < len(sheets):
        asked = sheets[asked].name
    if asked is not None and folded(str(asked)) not in names:
        raise InputError(f"{file} has no sheet {asked!r}. Set input.sheet to one of {listing(list(names.values()))}.")
    if asked is None and folded(usual.dialect.sheet or "") in names:
        asked = usual.dialect.sheet
    if asked is not None:
        return load(names[folded(str(asked))])

    visible = [load(each.name) for each in sheets if each.visible == SheetVisibleEnum.Visible]
    with_data = [sheet for sheet in visible if _holds_data(sheet, settings.text_column is not None)]
    candidates = with_data or [sheet for sheet in visible if sheet.height]
    if not candidates:
        raise EmptyFileError(file)
    if len(candidates) > 1:
        shown = listing([sheet.name for sheet in candidates])
        raise InputError(f"{file} has data in the sheets {shown}. Name one as input.sheet.")
    return candidates[0]


def _as_text(sheet: Any, decimal: str) -> tuple[bytes, bool]:
    """A sheet's cells as tab-separated text, and whether any was a number with a fraction."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    has_fractions = False
    for row in _rows(sheet):
        for position, cell in enumerate(row):
            if not isinstance(cell, float):
                continue
            if cell.is_integer() and abs(cell) < _LARGEST_WHOLE:
                row[position] = int(cell)
            else:
                row[position] = cell if decimal == "." else repr(cell).replace(".", decimal)
                has_fractions = True
        writer.writerow(row)
    return text.getvalue().encode(), has_fractions


def require_room(files: list[DataFile], memory: float) -> None:
    """Refuses workbooks that do not fit in memory, since they are read whole."""
    size = 0
    for file in files:
        with suppress(zipfile.BadZipFile), file.place.fs.open(file.place.path, "rb") as raw:
            size += sum(member.file_size for member in zipfile.ZipFile(raw).infolist())
    if (lack := _MEMORY_PER_BYTE * size - memory) > 0:
        raise InputError(
            f"Workbooks are read whole, and {files[0]} needs more memory than it may use. "
            f"Raise compute.memory by {format_bytes(2 * lack + 1e6)}, or save it as CSV."
        )


def open_workbook(file: DataFile, settings: InputSettings, usual: Usual) -> Part:
    """Opens the sheet that the settings name, or else the only one with data."""
    sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(file.place.read())), settings, usual, file)
    decimal = settings.decimal or "."
    content, has_fractions = _as_text(sheet, decimal)
    text = _SheetText(file, "utf-8", content=content)
    part = lay_out(text, settings.model_copy(update={"delimiter": "\t"}), usual, is_csv=True)
    # Only numbers that were typed as text can have another decimal mark than the one that was just written.
    dialect = replace(part.dialect, sheet=sheet.name, decimal=decimal if has_fractions else None)
    return replace(part, dialect=dialect, syntax=replace(part.syntax, padded=False))
