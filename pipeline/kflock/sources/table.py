"""Many files as one table, whose columns are matched by name."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import unquote

import pyarrow as pa

from kflock.config import InputSettings
from kflock.engine.plan import usable_cores
from kflock.errors import InputError
from kflock.sources.files import Files
from kflock.sources.names import Finder, listing, made_distinct
from kflock.storage import Place, reading

T = TypeVar("T")
HEAD_ROWS = 1000
_MOST_THREADS = 4  # each holds a batch several times over


class TableFile(Protocol):
    place: Place
    names: list[str] | None
    width: int
    notes: list[str]

    @property
    def typed(self) -> bool:
        """Whether the file says which columns are numbers. If not, every cell comes as text."""

    @property
    def decimal(self) -> str | None: ...

    def batches(self, columns: list[int], small: bool = False) -> Iterator[Callable[[], Any]]:
        """Calls that each give an Arrow table of the next rows, and that may run side by side."""


class Batch(NamedTuple):
    columns: list[Any]
    file: TableFile


def _names_of(file: TableFile) -> list[str]:
    return made_distinct(file.names or [str(place) for place in range(file.width)])


class Table:
    def __init__(self, files: Files, settings: InputSettings) -> None:
        self._files, self._settings = files, settings
        self._first = self._open(files.places[0])
        self.named, self.typed, self.notes = self._first.names is not None, self._first.typed, self._first.notes
        self._own = _names_of(self._first)
        self.partition_keys = [key for key in self._partitions(files.places[0]) if key not in self._own]
        self.names = self._own + self.partition_keys

    def __str__(self) -> str:
        return str(self._files.root)

    def _open(self, place: Place) -> TableFile:
        if self._files.format == "parquet":
            from kflock.sources.parquet import ParquetFile

            return ParquetFile(place)
        from kflock.sources.delimited import DelimitedFile

        return DelimitedFile(place, self._settings)

    def _partitions(self, place: Place) -> dict[str, str]:
        folders = place.path[len(self._files.root.path) :].split("/")[:-1]
        return {
            unquote(key): unquote(value) for key, equals, value in (each.partition("=") for each in folders) if equals
        }

    def _places_in(self, file: TableFile) -> list[int]:
        """Where this file has each of the first file's columns."""
        names = _names_of(file)
        finder = Finder(names, True, file.place)
        places = [finder.look_up(name) for name in self._own]
        lacking = [name for name, place in zip(self._own, places, strict=True) if place is None]
        extra = [names[place] for place in sorted(set(range(len(names))) - set(places))]
        if lacking or extra:
            only = [
                f"only the {which} has {listing(own)}" for which, own in (("first", lacking), ("second", extra)) if own
            ]
            raise InputError(f"The columns of {self._first.place} and {file.place} differ: {'; '.join(only)}.")
        return [place for place in places if place is not None]

    def _calls(self, columns: list[int], work: Callable[[Batch], T], small: bool) -> Iterator[Callable[[], T]]:
        stored = [column for column in dict.fromkeys(columns) if column < len(self._own)] or [0]

        def call(file: TableFile, read: Callable[[], Any]) -> Callable[[], T]:
            def run() -> T:
                with reading(file.place):
                    table = read()
                    found, keys = dict(zip(stored, table.columns, strict=True)), self._partitions(file.place)
                    for column in set(columns) - found.keys():
                        found[column] = pa.chunked_array([pa.repeat(keys.get(self.names[column], ""), len(table))])
                    return work(Batch([found[column] for column in columns], file))

            return run

        for place in self._files.places:
            file = self._first if place is self._first.place else self._open(place)
            places = self._places_in(file)
            with reading(place):
                for read in file.batches([places[column] for column in stored], small):
                    yield call(file, read)

    def head(self) -> Batch:
        """The first rows of every column."""
        for call in self._calls(list(range(len(self.names))), lambda batch: batch, small=True):
            if len((batch := call()).columns[0]):
                return Batch([column[:HEAD_ROWS] for column in batch.columns], batch.file)
        raise InputError(f"The input {self} is empty: it has no rows.")

    def map(self, columns: list[int], work: Callable[[Batch], T]) -> Iterator[T]:
        """`work` on each batch of these columns, in order."""
        threads = min(usable_cores(), _MOST_THREADS)
        running: deque[Future[T]] = deque()
        with ThreadPoolExecutor(threads, "kflock-read") as pool:
            for call in self._calls(columns, work, small=False):
                running.append(pool.submit(call))
                if len(running) > threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
