"""Delimited text, cut into stretches of whole records that Arrow parses side by side."""

import functools
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.core import OpenFile

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources.cells import ANY_NUMBER
from kflock.sources.dialect import SPACES, detect, single_spaced
from kflock.sources.source import MOST_FEATURES, require_shape
from kflock.storage import Place, reading

LONGEST_LINE = 16_000_000  # characters
_STRETCH, _HEAD = 4_000_000, 1 << 18
# The usual ones: among all that exist, a few names cannot tell neighbours apart.
_ENCODINGS = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "cp1252",
    "gb18030",
    "cp932",
    "cp949",
    "big5",
    "cp1251",
]


class DelimitedFile:
    typed = False

    def __init__(self, place: Place, settings: InputSettings) -> None:
        self.place, self._encoding = place, settings.encoding or _encoding_of(place)
        with reading(place):
            stretches = self._stretches(_HEAD)
            head = ""
            while head.count("\n") < 10 and len(head) < LONGEST_LINE and (more := next(stretches, "")):
                head += more
            require_shape((1, max(map(head.partition("\n")[0].count, ",;\t")) + 1), place, 2 * MOST_FEATURES)
            self._dialect = dialect = detect(head, settings, place)
        require_shape((1, dialect.width), place)
        self.names, self.width, self.decimal = dialect.names, dialect.width, dialect.decimal
        self.notes = [f"Skipped the title {title[:80]!r} in {place.name}." for title in dialect.titles[:3]]
        if not settings.encoding and not self._encoding.startswith("utf"):
            self.notes.append(f"Read {place.name} as {self._encoding}. If names look wrong, set input.encoding.")
        delimiter = re.escape(dialect.delimiter)
        # A quote opens a cell only at its start.
        self._closed = re.compile(rf'(?:[^"]++|(?<=[^{delimiter}\n])"|"[^"]*+(?:""[^"]*+)*+")*+')

    def _stretches(self, size: int) -> Iterator[str]:
        """The text, in whole lines."""
        with _open(self.place) as raw:
            file = io.TextIOWrapper(raw, self._encoding)
            try:
                while text := file.read(size):
                    if len(end := file.readline(LONGEST_LINE)) == LONGEST_LINE:
                        raise InputError(f"{self.place} has a line of over {LONGEST_LINE:,} characters, the limit.")
                    yield (text + end).removeprefix("\ufeff")
            except UnicodeError:
                raise InputError(
                    f"{self.place} is not all {self._encoding} text. Set input.encoding, say to cp1252."
                ) from None

    def batches(self, columns: list[int], small: bool = False) -> Iterator[Callable[[], Any]]:
        line, skip, held = self._dialect.first_line, self._dialect.first_line, ""
        for text in self._stretches(_HEAD if small and self.width < 1000 else _STRETCH):
            if skip:
                *skipped, text = text.split("\n", skip)
                skip -= len(skipped)
            text = held + (single_spaced(text) if self._dialect.delimiter == SPACES else text)
            end = len(text)
            while '"' in text and (closed := self._closed.match(text, 0, end).end()) < end:  # type: ignore[union-attr]
                end = text.rfind("\n", 0, closed) + 1
            text, held = text[:end], text[end:]
            if text.strip():
                yield functools.partial(self._parse, text, line, columns)
            line += text.count("\n")
            if len(held) > LONGEST_LINE:
                break
        if held:
            raise InputError(f"Line {line + 1} of {self.place} opens a quote that is never closed. Mend that line.")

    def _parse(self, text: str, line: int, columns: list[int]) -> Any:
        delimiter, ragged = self._dialect.delimiter, []

        def judge(row: Any) -> str:
            if row.text.lstrip().startswith("#") or not row.text.strip(f'{delimiter} \t"\x1a'):
                return "skip"
            ragged.append(row)
            return "error"

        names, content = [str(place) for place in range(self.width)], text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=judge),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            line += text.count("\n", 0, f"\n{text}\n".find(f"\n{row.text}\n")) + 1
            raise InputError(
                f"Line {line} of {self.place} has {row.actual_columns} fields where the others have {self.width}: "
                f"{row.text[:80]!r}. Mend that line, or set input.delimiter."
            ) from None
        return self._without_filler(table, "#" in text).select(columns)

    def _without_filler(self, table: Any, hashes: bool) -> Any:
        """Drops empty rows and comments that happen to have as many fields as the data."""
        firsts = pc.utf8_ltrim_whitespace(table.column(0))
        if not len(table) or (not hashes and pc.min(pc.binary_length(firsts)).as_py()):
            return table
        doubtful = pc.indices_nonzero(pc.match_substring_regex(firsts, "^(#|$)")).to_pylist()
        keep = [True] * len(table)
        rows = zip(*(column.to_pylist() for column in table.take(pa.array(doubtful, pa.int64())).columns), strict=True)
        for place, row in zip(doubtful, rows, strict=True):
            cells = [cell.strip() for cell in row]
            if not cells[0] or cells[0].upper() == "#N/A":
                keep[place] = any(cells)
            elif self._dialect.numbers_first:
                keep[place] = cells[0].endswith(("!", "?"))  # a spreadsheet's #DIV/0! is reported, not dropped
            else:
                keep[place] = not cells[0].startswith("# ") or any(map(ANY_NUMBER.fullmatch, cells))
        return table.filter(pa.array(keep))


def _open(place: Place) -> Any:
    from fsspec.utils import infer_compression

    return OpenFile(place.fs, place.path, "rb", compression=infer_compression(place.name.lower()))


def _encoding_of(place: Place) -> str:
    with reading(place), _open(place) as file:
        head = file.read(_HEAD)
    while len(head) > _HEAD // 2 and len(head) % 4 == 0 and head[-1] > 127:
        head = head[:-4]  # end on a whole character
    if b"\0" not in head and head.decode(errors="ignore").encode() == head:
        return "utf_8"  # no other text is valid UTF-8 by chance, yet a few names may look likelier in another
    best = charset_normalizer.from_bytes(
        head, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    if best is None or "\0" in str(best):
        raise InputError(
            f"{place} is not text in a usual encoding. Set input.encoding, or give CSV, Parquet, .npy or Zarr."
        )
    return best.encoding
