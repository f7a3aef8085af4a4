"""Many files as one table, whose columns are matched by name."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.faults import reading_from
from kflock.sources import arrow, formats
from kflock.sources.data_file import DataFile
from kflock.sources.files import Files
from kflock.sources.names import Columns, listing
from kflock.sources.reading import Reading
from kflock.sources.source import Request
from kflock.sources.tables.part import AS_TEXT, FEWEST_HEAD_ROWS, Batch, EmptyFileError, Part, Span, Usual, head_rows
from kflock.sources.threads import map_ahead

_MOST_THREADS = 16  # beyond this, storage or the interpreter lock is the limit
_THREAD_BYTES = 60e6  # a stretch, Arrow's parse of it, and two batches of numbers
_COLUMN_BYTES = 12_000  # more for each column: its buffers, and its share of a wide table's longer stretches


class Piece(NamedTuple):
    """A range of one file, which can be read by itself: on any thread, or on another machine."""

    part: Part
    span: Span = Span()

    def batches(self, wanted: Mapping[str, str], head: bool = False) -> Iterator[Batch]:
        """Reads some of the table's columns. One that this file lacks is its partition key, or else null."""
        part = self.part
        stored = {name: kind for name, kind in wanted.items() if name in part.positions}
        keys = part.file.partition_keys
        with reading_from(part.file):
            for batch in part.read(self.span, stored or {part.names[0]: AS_TEXT}, head):
                for name in wanted.keys() - stored.keys():
                    value = arrow.text_scalar(keys[name]) if name in keys else None
                    batch.columns[name] = pa.nulls(batch.rows) if value is None else pa.repeat(value, batch.rows)
                yield batch

    def head(self) -> dict[str, Any]:
        """The first rows of each of the file's columns. There are no columns if it has no rows."""
        wanted = dict.fromkeys([*self.part.names, *self.part.file.partition_keys], AS_TEXT)
        enough = head_rows(len(wanted))
        batches = []
        for batch in self.batches(wanted, head=True):
            if batch.rows:
                batches.append(batch)
            if sum(each.rows for each in batches) >= FEWEST_HEAD_ROWS:
                break
        return {name: _joined([batch.columns[name] for batch in batches])[:enough] for name in wanted if batches}


def _joined(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays([each for each in arrays if each.type == arrays[0].type])


@dataclass(frozen=True)
class Table:
    """The parts of an input, each with the names that the whole table gives its columns."""

    what: object  # for messages
    parts: list[Part]
    names: list[str]  # of every column that any part has, then of the partition keys
    named: bool
    partition_keys: list[str]
    threads: int
    empty_files: list[str]

    def __str__(self) -> str:
        return str(self.what)

    @property
    def columns(self) -> Columns:
        """Its columns, to look up by name or position."""
        if not self.named and not self.partition_keys:
            return Columns(self, len(self.names))
        first = self.parts[0]
        return Columns(self, len(self.names), self.names, {"": 0} if 0 in first.index and not first.typed else {})

    @property
    def index(self) -> set[str]:
        """The columns that some part marks as a data frame's index."""
        return {part.names[position] for part in self.parts for position in part.index}

    def pieces(self) -> list[Piece]:
        """Returns the pieces that can each be parsed alone, in the rows' order."""
        return [Piece(part, span) for part in self.parts for span in part.spans()]

    def batches(self, wanted: Mapping[str, str]) -> Iterator[tuple[Part, Batch]]:
        """All rows in order. The first batch of each piece, which is mostly all of it, is read ahead on threads."""

        def begin(piece: Piece) -> Iterator[tuple[Part, Batch]]:
            batches = piece.batches(wanted)
            read_ahead = list(itertools.islice(batches, 1))
            return ((piece.part, batch) for batch in itertools.chain(read_ahead, batches))

        return itertools.chain.from_iterable(map_ahead(begin, self.pieces(), self.threads))

    def require_everywhere(self, names: list[str]) -> None:
        """Refuses parts that lack one of these columns."""
        for part in self.parts:
            lacking = [name for name in names if name not in part.positions and name not in part.file.partition_keys]
            if lacking and not part.may_lack_columns:
                owner = next(each for each in self.parts if lacking[0] in (*each.names, *each.file.partition_keys))
                raise InputError(
                    f"The columns of {owner.file} and {part.file} differ: only the first has {listing(lacking)}. "
                    "Make them agree, or add those columns to input.exclude."
                )


def _opener(format_name: str) -> Callable[[DataFile, InputSettings, Usual], Part]:
    """Each format's libraries are imported only when it is met."""
    if format_name == formats.PARQUET:
        from kflock.sources.tables.parquet import open_parquet

        return open_parquet
    if format_name == formats.JSON_LINES:
        from kflock.sources.tables.json_lines import open_json_lines

        return open_json_lines
    if format_name == formats.WORKBOOK:
        from kflock.sources.tables.workbook import open_workbook

        return open_workbook
    from kflock.sources.tables.delimited import open_delimited

    return open_delimited


def _with_shared_names(parts: list[Part], what: object) -> tuple[list[Part], list[str]]:
    """Gives each part the table's spelling of its names. One without a header has the columns of the first with one."""
    model = next((part for part in parts if part.named), parts[0])
    names = list(model.names)
    known = Columns(what, len(names), list(names))
    renamed = []
    for part in parts:
        if not part.named and len(part.names) != len(model.names):
            raise InputError(
                f"The columns of {model.file} and {part.file} differ: they have {len(model.names)} and "
                f"{len(part.names)}, and the second has no header to match them by."
            )
        if not part.named or part.names == model.names:
            renamed.append(replace(part, names=model.names, index=part.index if part.named else model.index))
            continue
        positions = [known.look_up(name) for name in part.names]
        own = [name if at is None else known.name(at) for name, at in zip(part.names, positions, strict=True)]
        renamed.append(replace(part, names=own if len(set(own)) == len(own) else part.names))
        seen = set(names)
        if added := [name for name in renamed[-1].names if name not in seen]:
            names += added
            known = Columns(what, len(names), list(names))
    return renamed, names


def _as_fitted(earlier: Reading) -> Usual:
    if not earlier.table or not earlier.columns:
        return Usual(earlier.dialect)
    return Usual(earlier.dialect, len(earlier.columns), earlier.columns if earlier.named else None)


def open_table(files: Files, request: Request, irregular: bool = False) -> Table:
    """Opens every file of a table, and matches their columns. See `Dialect` for `irregular`."""
    if files.format == formats.WORKBOOK:
        from kflock.sources.tables.workbook import require_room

        require_room(files.files, request.memory)
    open_part = _opener(files.format)
    earlier = request.earlier
    settings = request.settings
    if settings.text_column is None:
        settings = settings.model_copy(update={"text_column": earlier.text_column})

    empty = []

    def open_like(usual: Usual, file: DataFile) -> Part | None:
        try:
            with reading_from(file):
                return open_part(file, settings, usual._replace(dialect=replace(usual.dialect, irregular=irregular)))
        except EmptyFileError:
            empty.append(file.name)
            return None

    waiting = iter(files.files)
    first = next(filter(None, (open_like(_as_fitted(earlier), file) for file in waiting)), None)
    if first is None:
        raise EmptyFileError(files.root)
    thread_bytes = _THREAD_BYTES + _COLUMN_BYTES * len(first.names)
    threads = max(int(min(request.threads, _MOST_THREADS, request.memory / thread_bytes)), 1)
    # The first file's sheet is not passed on: in another workbook it may be only one of several with data.
    dialect = replace(first.dialect, sheet=earlier.dialect.sheet)
    usual = Usual(dialect, len(first.names), first.names if first.named else None)
    others = map_ahead(lambda file: open_like(usual, file), waiting, threads)

    parts, names = _with_shared_names([first, *filter(None, others)], files.root)
    stored = set(names)
    keys = list(dict.fromkeys(key for file in files.files for key in file.partition_keys if key not in stored))
    return Table(files.root, parts, names + keys, any(part.named for part in parts), keys, threads, sorted(empty))
