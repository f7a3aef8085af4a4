"""Frames that users hold in Python, as rows: pandas, Polars, Arrow, Dask, and lists of records."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Matrix, is_sparse, unmasked
from kflock.errors import InputError
from kflock.sources.names import Columns, made_distinct
from kflock.sources.reading import EMPTY, Reading
from kflock.sources.selection import find_features
from kflock.sources.source import InputSchema

_UNORDERED_STEPS = re.compile(r"\b(JOIN|AGGREGATE|UNIQUE)\b")  # in a lazy Polars frame's plan


class Frame(NamedTuple):
    """A pandas, Dask or Polars frame, or an Arrow table."""

    data: Any
    labels: list[Any]  # of its columns, as it has them

    @property
    def names(self) -> list[str]:
        """The columns' labels as distinct text."""
        return made_distinct([str(label).removesuffix(" 00:00:00") for label in self.labels])  # a day is a date

    @property
    def is_named(self) -> bool:
        """Whether its columns have names, by scikit-learn's rule."""
        return all(isinstance(label, str) for label in self.labels)

    @property
    def is_lazy(self) -> bool:
        """Whether it is a Dask frame."""
        return hasattr(self.data, "npartitions")

    @property
    def columns(self) -> Columns:
        """Its columns, to look up by name or position."""
        return Columns("The frame", len(self.labels), self.names)

    def take(self, positions: list[int]) -> Frame:
        """Returns a frame of only these columns, in this order."""
        labels = [self.labels[position] for position in positions]
        if positions == list(range(len(self.labels))):
            return self
        if self.is_lazy:
            return Frame(self.data[labels], labels)
        if hasattr(self.data, "iloc"):
            return Frame(self.data.iloc[:, positions], labels)
        if hasattr(self.data, "collect_schema"):  # Polars would take a name such as ^a$ for a pattern
            import polars

            return Frame(self.data.select(polars.nth(positions)), labels)
        return Frame(self.data.select(positions), labels)

    def with_features(self, names: list[str]) -> Frame:
        """The columns that hold a model's features, in its order. Columns that are only numbered stay as they are."""
        if any(isinstance(label, str) for label in self.labels) or set(names) <= set(self.names):
            return self.take(find_features(self.columns, names))
        return self

    def as_fitted(self, fitted: InputSchema) -> Frame:
        """The columns that hold a stored model's features. Numbered ones may be laid out as its input was."""
        reading = fitted.reading
        if not reading.named and reading.features and self.labels == list(range(len(reading.columns or ()))):
            return self.take(find_features(Columns("The frame", len(self.labels)), list(reading.features)))
        return self.with_features(fitted.names) if fitted.names else self

    def arrow_columns(self) -> dict[str, Any]:
        """Returns each column as an Arrow array, by name."""
        import pyarrow as pa

        from kflock.sources import arrow

        if not hasattr(self.data, "iloc"):
            table = pa.table(self.data.collect() if hasattr(self.data, "collect") else self.data)
            return dict(zip(self.names, map(arrow.plain, table.columns), strict=True))
        found = {}
        for name, (_, column) in zip(self.names, self.data.items(), strict=True):
            try:
                found[name] = arrow.plain(pa.array(column, from_pandas=True))
            except pa.ArrowException, OverflowError:  # its cells differ in type, so each is read as it is written
                found[name] = arrow.plain(
                    pa.array(column.map(_as_written, na_action="ignore"), pa.string(), from_pandas=True)
                )
        return found


def _as_written(cell: Any) -> str:
    return str(cell.tolist() if hasattr(cell, "tolist") else cell)


def _as_pandas(data: Any) -> Any:
    """Records, a dict or a structured array as a pandas frame. Anything else stays as it is."""
    first = data[0] if isinstance(data, list | tuple) and len(data) else None
    is_records = isinstance(first, Mapping) or hasattr(first, "_fields") or hasattr(first, "to_frame")
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: unmasked(data[name]) for name in data.dtype.names}
    elif not is_records and (not isinstance(data, dict) or is_sparse(data)):
        return data
    import pandas as pd

    is_one_record = isinstance(data, dict) and not any(map(pd.api.types.is_list_like, data.values()))
    return pd.DataFrame([data] if is_one_record else data)


def as_frame(data: Any) -> Frame | None:
    """The frame that `data` is, or None if it is something else, such as an array."""
    data = _as_pandas(data)
    if hasattr(data, "collect") and hasattr(data, "explain") and _UNORDERED_STEPS.search(data.explain()):
        raise InputError(
            "Polars may give the rows of a join, a grouping or `unique` in another order each time, so labels would "
            "not stay with their rows. Call frame = frame.collect() first."
        )
    if hasattr(data, "collect_schema"):
        return Frame(data, data.collect_schema().names())
    if hasattr(data, "dtypes") and getattr(data, "ndim", None) == 2:
        return Frame(data, list(data.columns))
    if hasattr(data, "__arrow_c_stream__") and (hasattr(data, "columns") or hasattr(data, "schema")):
        import pyarrow as pa

        table = pa.table(data)
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        table = table.drop_columns([name for name in table.column_names if name in index])
        return Frame(table, table.column_names)
    return None


def as_column(data: Any) -> Frame | None:
    """A pandas, Dask, Polars or Arrow column of anything but numbers, as a frame with no names."""
    if getattr(getattr(data, "dtype", None), "kind", "O") in "biuf":
        return None
    if hasattr(data, "to_frame") and hasattr(data, "index"):
        return Frame(data.to_frame(0), [0])
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        import pyarrow as pa

        return Frame(pa.table([pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [data])], ["0"]), [0])
    return None


def rows_of(frame: Frame, earlier: Reading) -> Matrix:
    """Returns a frame in memory as rows. Vectors are spread out, and text is read as `earlier` read it."""
    if hasattr(frame.data, "iloc") and all(dtype.kind in "biuf" for dtype in frame.data.dtypes):
        return frame.data  # scikit-learn converts it, with no copy where it can
    from kflock.sources.tables.cells import BadCellsError
    from kflock.sources.tables.parsing import feature_rows
    from kflock.sources.tables.part import HEAD_ROWS
    from kflock.sources.tables.samples import NUMBERS, RAGGED, TEXT, VECTORS, Sample

    columns = frame.arrow_columns()
    if not columns or not len(next(iter(columns.values()))):
        return np.empty((0, sum(earlier.vectors.get(name, 1) for name in columns)))
    lengths = {}
    for position, (name, column) in enumerate(columns.items()):
        sample = Sample(name, typed=True, missing_values=None)
        sample.add(column.drop_null()[:HEAD_ROWS])
        if sample.kind in (VECTORS, RAGGED):
            lengths[name] = max(sample.length, 1)
        elif sample.kind == EMPTY and name in earlier.vectors:
            lengths[name] = earlier.vectors[name]
        elif sample.kind not in (NUMBERS, TEXT, EMPTY):
            kind = frame.data.dtypes.iloc[position] if hasattr(frame.data, "iloc") else column.type
            raise InputError(f"Column {name!r} holds {kind}, not numbers. Select the numeric columns.")
    sparse = earlier.sparse and len(lengths) == len(columns) == 1
    try:
        reading = replace(earlier, features=tuple(columns), vectors=lengths, sparse=sparse)
        return feature_rows(columns, earlier.dialect.decimal, reading)[0]
    except BadCellsError as error:
        shown = ", ".join(f"{cell[:40]!r} in row {row}" for row, cell in error.cells.items())
        raise InputError(
            f"Column {error.column!r} has {error.problem} {shown}. Mend or leave out that column."
        ) from None


def documents_of(data: Any, fitted: InputSchema) -> Matrix:
    """A text, some texts or a frame with the model's column of them, as rows of its vocabulary."""
    import pyarrow as pa

    from kflock.sources.preprocessing.tf_idf import weigh_documents

    frame = as_frame(data) or as_column(data)
    if frame is None:
        texts = pa.array([data] if isinstance(data, str) else list(data), pa.large_string(), from_pandas=True)
    else:
        if len(frame.labels) > 1:
            column = fitted.reading.text_column or 0
            columns = frame.columns if fitted.reading.named else Columns("The frame", len(frame.labels))
            frame = frame.take([columns.find(column, "the model")])
        if frame.is_lazy:
            frame = frame._replace(data=frame.data.compute())
        (texts,) = frame.arrow_columns().values()
    if not len(texts):
        raise InputError("There are no documents to label.")
    return weigh_documents(texts, fitted)
