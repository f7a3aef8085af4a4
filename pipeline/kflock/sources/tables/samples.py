"""A sample of each column's first cells, and what kind of values it shows."""

import functools
import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from kflock.arrays import Floats
from kflock.sources import arrow
from kflock.sources.reading import EMPTY, MissingValues
from kflock.sources.tables import cells, vectors
from kflock.sources.tables.part import head_rows
from kflock.sources.tables.table import Piece, Table

NUMBERS = "numbers"
VECTORS = "vectors"
TEXT = "text"
RAGGED = "lists of differing lengths"
_MOST_FILES = 50  # that are sampled only for more rows
_JUDGED_VECTORS = 20
_JUDGED_CELLS = 100  # spread over the sample, to tell numbers from text
_JUDGED_LETTERS = 400  # of each
_PYTHON_WORDS = re.compile(r"[A-Za-z][\w.]*(\(|$)|\w+=[^,)]*|(?i:nan|inf|null|none)")  # array(, dtype=float32
_WORD = re.compile(r"[^\W\deE]{2}")
_WHOLE = re.compile(r"[0-9]{1,39}")


class Sample:
    """A column's first values, without the missing ones."""

    def __init__(self, name: str, typed: bool, missing_values: MissingValues | None) -> None:
        self.name = name
        self.rows = 0  # that were looked at, filled or not
        self._typed = typed
        self._missing_values = missing_values
        self._missing_texts = cells.missing_texts(missing_values)
        self._arrays: list[Any] = []

    def add(self, column: Any) -> None:
        """Takes in more cells. All must be added before anything is asked of the sample."""
        self.rows += len(column)
        if len(column):
            self._arrays.append(column)

    @functools.cached_property
    def _first_values(self) -> Any:
        """The first cells that are filled, in an array. None if there are none."""
        found = (cells.filled(array, self._missing_values) for array in self._arrays)
        return next((array for array in found if len(array)), None)

    @functools.cached_property
    def _type(self) -> Any:
        """The Arrow type of the values, or None. Most columns show it in their first cell, which is quick to see."""
        for array in self._arrays[:1]:
            if pa.types.is_floating(array.type) or arrow.is_text(array.type):
                first = array[0].as_py()
                if first is not None and str(first).strip().lower() not in self._missing_texts:
                    return array.type
        return None if self._first_values is None else self._first_values.type

    @functools.cached_property
    def texts(self) -> list[str]:
        """The values as trimmed text. There are none for floats and nested values, which name nothing."""
        found = []
        for array in self._arrays:
            if not pa.types.is_floating(array.type) and not array.type.num_fields:
                found += [cell.strip() for cell in arrow.to_texts(array).to_pylist() if cell is not None]
        return [cell for cell in found if cell.lower() not in self._missing_texts]

    @property
    def numbers(self) -> Floats:
        """The first values of a column of numbers, as far as they are plainly written."""
        values = self._first_values
        numbers = cells.parse(values, None).values if arrow.is_text(values.type) else arrow.to_floats(values)
        return numbers[~np.isnan(numbers)]

    @functools.cached_property
    def are_whole(self) -> bool:
        """Whether there are values, and all are whole numbers."""
        return bool(self.texts) and all(map(_WHOLE.fullmatch, self.texts))

    @property
    def are_distinct(self) -> bool:
        """Whether the column could name the rows, as far as the sample shows."""
        return 2 * len(self.texts) > self.rows and not repeats(len(self.texts), len(set(self.texts)))

    @functools.cached_property
    def _vectors(self) -> vectors.Vectors | None:
        try:
            return vectors.take_apart(self.name, self._first_values[:_JUDGED_VECTORS])
        except cells.BadCellsError:
            return None

    @property
    def length(self) -> int:
        """The commonest length of the vectors."""
        return int(Counter(self._vectors.lengths.tolist()).most_common(1)[0][0]) if self._vectors else 1

    @property
    def has_whole_vectors(self) -> bool:
        """Whether it holds vectors of whole numbers."""
        return self._vectors is not None and np.array_equal(self._vectors.values, self._vectors.values.round())

    @property
    def has_sparse_vectors(self) -> bool:
        """Whether it holds vectors that store under half of their elements."""
        return self._vectors is not None and 2 * len(self._vectors.values) < int(self._vectors.lengths.sum())

    @property
    def is_written_as_text(self) -> bool:
        """Whether the file has it as text."""
        return arrow.is_text(self._type)

    @functools.cached_property
    def kind(self) -> str:
        """What the column holds: NUMBERS, VECTORS, TEXT, EMPTY, or words for anything else."""
        stored = self._type
        if stored is None:
            return EMPTY
        if arrow.is_numeric(stored):
            return NUMBERS
        if vectors.holds_vectors(stored):
            return self._kind_of_lists()
        if not arrow.is_text(stored):
            return "timestamps" if pa.types.is_temporal(stored) else str(stored)
        judged = self.texts[:: len(self.texts) // _JUDGED_CELLS + 1]
        if not self._typed and 2 * sum(map(cells.is_meant_as_number, judged)) >= len(judged):
            return NUMBERS
        judged = judged[:_JUDGED_VECTORS]
        return self._kind_of_lists() if 2 * sum(map(_is_vector_text, judged)) > len(judged) else TEXT

    def _kind_of_lists(self) -> str:
        """Lists of whole numbers that differ in length are tags or tokens. Any others are vectors, sound or not."""
        if self._vectors is None:
            return VECTORS
        lengths = self._vectors.lengths
        differ = 4 * (lengths == self.length).sum() < 3 * len(lengths) or not self.length
        return RAGGED if differ and self.has_whole_vectors else VECTORS


def _is_vector_text(cell: str) -> bool:
    """Numbers in brackets with no words among them, unlike "[1] Introduction [draft]"; or a row of decimals alone."""
    start = cell[:_JUDGED_LETTERS]
    if cells.is_bracketed(cell):
        return not _WORD.search(_PYTHON_WORDS.sub("", start))
    return cells.is_bare_vector(start)


def repeats(count: int, distinct: int) -> bool:
    """Whether values repeat too much to be ids. One in a hundred may, since real ids have the odd duplicate."""
    return 100 * (count - distinct) > count


def sample_columns(table: Table, missing_values: MissingValues | None, later: dict[str, Any]) -> dict[str, Sample]:
    """Samples the first rows of the table, and of each file that brings a new column.

    `later` has cells from further on, of columns that are empty in those rows.
    """
    samples = {name: Sample(name, table.parts[0].typed, missing_values) for name in table.names}
    enough = head_rows(len(table.names))
    unseen = set(table.names)
    rows = 0
    for number, part in enumerate(table.parts):
        if (rows >= enough or number >= _MOST_FILES) and (not unseen or unseen.isdisjoint(part.names)):
            continue
        head = Piece(part).head()
        for name, column in head.items():
            samples[name].add(column)
        unseen -= head.keys()
        rows += len(next(iter(head.values()), ()))
    for name, column in later.items():
        samples[name].add(column)
    return samples
