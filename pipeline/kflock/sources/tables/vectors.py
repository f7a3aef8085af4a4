"""Columns whose cells are vectors: lists, tensors, Spark's structs, or text in brackets."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kflock.arrays import Indices, Matrix
from kflock.sources import arrow
from kflock.sources.tables import cells

# What Python prints around the numbers: array(, tensor(, np.float32(, and trailing options such as dtype=float32.
_CALLS_AND_OPTIONS = r"[A-Za-z][\w.]*\(|\w+=(\([^)]*\)|[^),]*)"
_SEPARATORS = "[](){},;"
_SPARK_SPARSE_TEXT = r"(?s:(SparseVector)?\(\d+, ?[\[{].*)"


class Vectors(NamedTuple):
    """A column of vectors, taken apart."""

    lengths: Indices  # 0 for a missing vector
    values: Matrix  # all that are stored, one row after another
    counts: Indices  # how many of those each row has: its length, unless it is sparse
    positions: Indices | None = None  # of each value in its vector; None where no vector is sparse


def _vector_field(kind: Any) -> str | None:
    """The field of a struct that holds its vector: Spark's `values`, or else the only one that could."""
    names = [field.name for field in kind if holds_vectors(field.type)]
    if "values" in names:
        return "values"
    return names[0] if len(names) == 1 else None


def holds_vectors(kind: Any) -> bool:
    """Whether a column of this Arrow type holds vectors of numbers."""
    if isinstance(kind, pa.BaseExtensionType):
        return holds_vectors(kind.storage_type)
    if pa.types.is_struct(kind):
        return _vector_field(kind) is not None
    return arrow.is_list(kind) and (arrow.is_numeric(kind.value_type) or holds_vectors(kind.value_type))


def _whole_numbers(column: Any) -> Indices:
    """With 0 for each null."""
    return np.asarray(np.nan_to_num(arrow.to_floats(column)), np.intp)


def _sums_by_row(values: Indices, counts: Indices) -> Indices:
    totals = np.concatenate([[0], np.cumsum(values)])
    return np.asarray(np.diff(totals[np.concatenate([[0], np.cumsum(counts)])]))


def _from_lists(name: str, column: Any) -> Vectors:
    lengths = _whole_numbers(pc.list_value_length(column))
    inner = column.flatten()
    if arrow.is_numeric(inner.type):
        is_narrow = inner.type in (pa.float32(), pa.float16(), pa.int8(), pa.uint8())
        return Vectors(lengths, arrow.to_floats(inner, np.float32 if is_narrow else np.float64), lengths)
    rows = take_apart(name, inner)  # a tensor's rows, one after another
    lengths = _sums_by_row(rows.lengths, lengths)
    return Vectors(lengths, rows.values, lengths)


def _from_structs(name: str, column: Any) -> Vectors:
    fields = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    stored = take_apart(name, fields[_vector_field(column.type)])
    if not {"size", "indices"} <= fields.keys() or fields["indices"].null_count == len(column):
        return stored
    is_sparse = arrow.to_numpy(fields["indices"].is_valid())
    starts = np.cumsum(stored.counts) - stored.counts
    positions = np.arange(len(stored.values)) - np.repeat(starts, stored.counts)
    positions[np.repeat(is_sparse, stored.counts)] = _whole_numbers(fields["indices"].flatten())
    lengths = np.where(is_sparse, _whole_numbers(fields["size"]), stored.lengths)
    return Vectors(lengths, stored.values, stored.counts, positions)


def _from_text(name: str, column: Any) -> Vectors:
    written = arrow.characters(column)
    bare = column
    if b"(" in written:
        if len(rows := np.flatnonzero(cells.matches(column, _SPARK_SPARSE_TEXT))):
            problem = "sparse vectors printed as text, where kflock needs them stored as Parquet:"
            raise cells.BadCellsError(name, problem, {int(rows[0]): column[rows[0]].as_py()})
        bare = pc.replace_substring_regex(bare, _CALLS_AND_OPTIONS, " ")
    for sign in _SEPARATORS:
        if sign.encode() in written:
            bare = pc.replace_substring(bare, sign, " ")
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(bare))
    lengths = _whole_numbers(pc.list_value_length(words))
    numbers = cells.parse(words.flatten(), None)
    if numbers.bad_rows:
        row = int(np.cumsum(lengths).searchsorted(numbers.bad_rows[0], "right"))
        word = words.flatten()[numbers.bad_rows[0]].as_py()
        problem = "vectors that were shortened when they were printed:" if word == "..." else "text among its vectors:"
        raise cells.BadCellsError(name, problem, {row: word})
    # A cell such as NA or [] has split into one word, which is no number.
    is_missing = (lengths == 1) & np.isnan(np.append(numbers.values, 0)[np.cumsum(lengths) - 1])
    values = numbers.values[np.repeat(~is_missing, lengths)] if is_missing.any() else numbers.values
    lengths[is_missing] = 0
    return Vectors(lengths, values, lengths)


def take_apart(name: str, column: Any) -> Vectors:
    """The lengths and numbers of a column of vectors, however it stores them."""
    if isinstance(column.type, pa.BaseExtensionType):
        return take_apart(name, column.storage)
    if column.null_count == len(column):
        return Vectors(np.zeros(len(column), np.intp), np.zeros(0, np.float32), np.zeros(len(column), np.intp))
    if arrow.is_text(column.type):
        return _from_text(name, column)
    if not holds_vectors(column.type):
        raise cells.BadCellsError(name, f"{column.type} values among its vectors:", {0: str(column[0])})
    return _from_structs(name, column) if pa.types.is_struct(column.type) else _from_lists(name, column)


def to_rows(name: str, column: Any, length: int, sparse: bool = False) -> Matrix:
    """A column of vectors of one length as a matrix. A missing vector becomes a row of NaN."""
    vectors = take_apart(name, column)
    missing = vectors.lengths == 0
    if len(odd := np.flatnonzero((vectors.lengths != length) & ~missing)):
        problem = f"vectors that differ in length: most have {length:,} values, but not"
        raise cells.BadCellsError(name, problem, {int(odd[0]): f"{vectors.lengths[odd[0]]} values"})
    if vectors.positions is None and not sparse:
        if not missing.any():
            return vectors.values.reshape(-1, length)
        rows = np.full((len(column), length), np.nan, vectors.values.dtype)
        rows[~missing] = vectors.values.reshape(-1, length)
        return rows

    import scipy.sparse

    positions = np.tile(np.arange(length), (~missing).sum()) if vectors.positions is None else vectors.positions
    ends = np.concatenate([[0], np.cumsum(vectors.counts)])
    matrix = scipy.sparse.csr_matrix((vectors.values, positions, ends), (len(column), length), copy=True)
    matrix.check_format(full_check=True)  # the kernels trust the positions
    if sparse and missing.any():
        raise cells.BadCellsError(name, "missing vectors, which sparse rows cannot have:", {int(missing.argmax()): ""})
    if sparse:
        return matrix
    dense = matrix.toarray()
    dense[missing] = np.nan
    return dense
