"""A text file as stretches of whole lines in UTF-8, whatever its encoding, line ends and compression."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import chardet
import numpy as np

from kflock.errors import InputError
from kflock.sources.data_file import DataFile
from kflock.sources.formats import open_bytes
from kflock.sources.tables.part import Span

LONGEST_LINE = 16_000_000  # characters
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 10  # at least, however long they are
_STRETCH_BYTES = 4_000_000  # larger ones leave the processor's cache, and smaller ones cost more calls
# Each stretch costs some microseconds for each column, so those of a wide table are longer.
_STRETCH_LINES = 256
_LONGEST_STRETCH = 24_000_000
# Line breaks are counted a slice at a time: a mask of a whole stretch outgrows the cache, and takes fresh pages.
_SLICE_BYTES = 1 << 19

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# The usual ones: among all that exist, a few names cannot tell neighbours apart.
_LEGACY = ("cp1252", "cp1251", "gb18030", "big5hkscs", "cp932", "cp949")
_UTF_8 = ("utf-8", "utf-8-sig")


def is_unicode(encoding: str | None) -> bool:
    """Says whether an encoding is one of Unicode's, as it is taken to be if none is known."""
    return encoding is None or encoding.startswith("utf")


def line_breaks(stretch: bytes) -> int:
    """Counts the line breaks. NumPy is several times as fast as `bytes.count`, and lets other threads run."""
    letters = np.frombuffer(stretch, np.uint8)
    slices = (letters[start : start + _SLICE_BYTES] for start in range(0, len(letters), _SLICE_BYTES))
    return sum(int(np.count_nonzero(each == ord("\n"))) for each in slices)


@dataclass(frozen=True)
class TextFile:
    """A text file whose encoding is known."""

    file: DataFile
    encoding: str
    stretch_bytes: int = _STRETCH_BYTES
    head_bytes: int = _HEAD_BYTES  # that hold enough lines to judge by
    can_be_cut: bool = False  # whether a line can be found and decoded from any byte

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The file's bytes, decompressed."""
        with open_bytes(self.file.place) as (file, _):
            yield file

    def spans(self, header_bytes: int = 0) -> list[Span]:
        """Ranges of bytes. Each stands for the lines that start in it, and the first holds all of the header."""
        if not self.can_be_cut or self.file.size is None:
            return [Span()]
        starts = [0, *range(header_bytes + self.stretch_bytes, self.file.size, self.stretch_bytes)]
        return [Span(start, stop) for start, stop in zip(starts, [*starts[1:], self.file.size], strict=True)]

    def stretches(self, span: Span, head: bool = False) -> Iterator[bytes]:
        """The lines of a span. Each stretch ends with a line break."""
        size = min(self.head_bytes, self.stretch_bytes) if head else self.stretch_bytes
        try:
            with self.open() as file:
                found = self._stream(file, size) if span.stop is None else [self._range(file, span.start, span.stop)]
                for stretch in filter(None, found):
                    stretch = stretch.removeprefix(codecs.BOM_UTF8)
                    yield stretch if stretch.endswith(b"\n") else stretch + b"\n"
        except UnicodeError:
            raise self.wrong_encoding() from None

    def decode(self, stretch: bytes) -> str:
        """A stretch as text, with one kind of line end."""
        try:
            text = stretch.decode()
        except UnicodeError:
            raise self.wrong_encoding() from None
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def head(self) -> str:
        """The first lines."""
        text = ""
        for stretch in self.stretches(Span(), head=True):
            text += self.decode(stretch)
            if len(text) >= LONGEST_LINE or (text.count("\n") >= _HEAD_LINES and 2 * len(text) >= _HEAD_BYTES):
                break
        return text

    def count_lines(self, span: Span) -> int | None:
        """How many lines a span has. None where it would take long to read them once more."""
        if span.stop is None or not self.file.place.local:
            return None
        return sum(map(line_breaks, self.stretches(span)))

    def lines_before(self, span: Span) -> int:
        """How many lines precede a span. It reads them all, so it is only for messages."""
        earlier = (each for each in self.spans() if each.start < span.start)
        spans = (Span(each.start, min(each.stop or span.start, span.start)) for each in earlier)
        return sum(self.decode(stretch).count("\n") for each in spans for stretch in self.stretches(each))

    def wrong_encoding(self) -> InputError:
        """Returns the error for bytes that are not of the file's encoding."""
        return InputError(f"{self.file} is not all {self.encoding} text. Set input.encoding, say to cp1252.")

    def _stream(self, file: Any, size: int) -> Iterator[bytes]:
        text = io.TextIOWrapper(file, self.encoding)
        while stretch := text.read(size):
            yield (stretch + self._rest_of_line(text, begun=len(stretch) - stretch.rfind("\n"))).encode()

    def _range(self, file: Any, start: int, stop: int) -> bytes:
        start = self._next_line_start(file, start)
        stop = self._next_line_start(file, stop)
        file.seek(start)
        stretch: bytes = file.read(stop - start)
        return stretch if self.encoding in _UTF_8 else stretch.decode(self.encoding).encode()

    def _next_line_start(self, file: Any, position: int) -> int:
        if not position:
            return 0
        file.seek(position - 1)
        return position - 1 + len(self._rest_of_line(file))

    def _rest_of_line(self, file: Any, begun: int = 0) -> Any:
        rest = file.readline(LONGEST_LINE)
        if begun + len(rest) >= LONGEST_LINE:
            raise InputError(f"{self.file} has a line of over {LONGEST_LINE:,} characters, the limit.")
        return rest


def open_text(file: DataFile, encoding: str | None, usual: str | None) -> TextFile:
    """Opens a text file. Unless an `encoding` is given, it detects Unicode, or else the `usual` one if any."""
    with open_bytes(file.place) as (raw, seekable):
        head = raw.read(_HEAD_BYTES)
    candidates = (*_UNICODE, *(_LEGACY if is_unicode(usual) else [str(usual)]))
    encoding = encoding or chardet.detect(head, include_encodings=candidates, compat_names=False)["encoding"]
    if encoding is None:
        raise InputError(
            f"{file} is not text in a usual encoding. Set input.encoding, or give CSV, Parquet, .npy or Zarr."
        )
    if encoding == "ascii":  # so far
        encoding = "utf-8" if is_unicode(usual) else str(usual)
    encoding = codecs.lookup(encoding).name
    has_plain_line_ends = "a\n".encode(encoding).endswith(b"a\n") and not re.search(rb"\r[^\n]", head)
    line_bytes = len(head) // max(head.count(b"\n"), 1)
    stretch_bytes = max(_STRETCH_BYTES, min(_STRETCH_LINES * line_bytes, _LONGEST_STRETCH))
    head_bytes = max(_HEAD_BYTES, 3 * _HEAD_LINES * line_bytes)
    return TextFile(file, encoding, stretch_bytes, head_bytes, seekable and has_plain_line_ends)
