"""JSON Lines. Arrow parses it; a stretch whose values differ in type is turned into text first."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, override

import pyarrow as pa
import pyarrow.json

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources import arrow
from kflock.sources.data_file import DataFile
from kflock.sources.reading import Dialect
from kflock.sources.source import require_shape
from kflock.sources.tables.lines import TextFile, open_text
from kflock.sources.tables.part import (
    AS_NUMBERS,
    AS_VECTORS,
    HEAD_ROWS,
    Batch,
    EmptyFileError,
    IrregularError,
    Part,
    Span,
    Usual,
)

_JUDGED_BYTES = 4_000_000  # in which keys are looked for
_SPARK_VECTOR_KEYS = {"type", "size", "indices", "values"}
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}  # whose text Arrow gives as it was written


def _flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A record with the keys of nested objects joined by points, and Spark's vectors as lists."""
    flat = {}
    for key, value in record.items():
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and "embedding" in value[0]:
            value = value[0]  # as OpenAI's API wraps its answer
        if not isinstance(value, dict):
            flat[prefix + key] = value
        elif not {"type", "values"} <= value.keys() <= _SPARK_VECTOR_KEYS:
            flat |= _flattened(value, f"{prefix}{key}.")
        elif value.get("indices") is None:
            flat[prefix + key] = value["values"]
        else:
            stored = dict(zip(value["indices"], value["values"], strict=True))
            flat[prefix + key] = [stored.get(position, 0) for position in range(value["size"])]
    return flat


def _objects(text: TextFile, stretch: bytes, span: Span, first_line: int) -> Iterator[dict[str, Any]]:
    """The object on each line of a stretch, which starts at `first_line` of its span."""
    for number, line in enumerate(text.decode(stretch).split("\n"), first_line + 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"Line {text.lines_before(span) + number} of {text.file} is not one JSON object: {line[:80]!r}. "
                "JSON Lines has one whole object on each line, and nothing else."
            )
        yield record


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, kw_only=True)
class JsonLinesPart(Part):
    """A file with one JSON object on each line. Its columns are the objects' keys."""

    text: TextFile
    keys: list[str]  # as this file spells its columns' names
    types: list[Any]  # the Python type of each column's first values; None where they are nested or differ

    @property
    @override
    def may_lack_columns(self) -> bool:
        return True

    @override
    def spans(self) -> list[Span]:
        return self.text.spans()

    @override
    def most_rows(self, span: Span) -> int | None:
        return self.text.count_lines(span)

    @override
    def read(self, span: Span, wanted: Mapping[str, str], head: bool = False) -> Iterator[Batch]:
        line = 0
        for stretch in self.text.stretches(span, head):
            batch = self._parse_regular(stretch, wanted)
            if not batch:
                records = [_flattened(record) for record in _objects(self.text, stretch, span, line)]
                if not set().union(*records) <= set(self.keys):
                    raise IrregularError
                keys = {name: self.keys[self.positions[name]] for name in wanted}
                texts = {name: [_as_text(record.get(key)) for record in records] for name, key in keys.items()}
                batch = Batch(len(records), {name: arrow.from_texts(cells) for name, cells in texts.items()})
            line += stretch.count(b"\n") if span.stop is None else 0
            yield batch

    def _arrow_type(self, name: str, kind: str) -> Any:
        python_type = self.types[self.positions[name]]
        if kind == AS_NUMBERS and python_type in (int, float):
            return pa.float64()
        if kind == AS_VECTORS and python_type is list:
            return pa.list_(pa.float64())
        return _ARROW_TYPES.get(python_type)

    def _parse_regular(self, stretch: bytes, wanted: Mapping[str, str]) -> Batch | None:
        """Parses a stretch whose values have the types that the first rows had. Returns None for any other."""
        types = {self.keys[self.positions[name]]: self._arrow_type(name, kind) for name, kind in wanted.items()}
        if None in types.values():
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(stretch),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(stretch) + 1),
                pyarrow.json.ParseOptions(pa.schema(types.items()), unexpected_field_behavior="infer"),
            )
            table.validate(full=True)  # that its text is UTF-8
        except pa.ArrowInvalid:
            return None
        if not set(table.column_names) <= {*self.keys, *(key.partition(".")[0] for key in self.keys)}:
            return None
        columns = {}
        for name, column in zip(wanted, map(arrow.plain, table.select(list(types)).columns), strict=True):
            columns[name] = column.cast(pa.string()) if column.type in (pa.int64(), pa.bool_()) else column
        return Batch(len(table), columns)


def open_json_lines(file: DataFile, settings: InputSettings, usual: Usual) -> Part:
    """Opens a file of JSON Lines, and finds its keys: in its first rows or, if it is irregular, in all."""
    text = open_text(file, settings.encoding, usual.dialect.encoding)
    seen: dict[str, set[Any]] = {}  # the types of each key's values
    rows = 0
    lines = 0
    size = 0
    for stretch in text.stretches(Span(), head=True):
        for record in _objects(text, stretch, Span(), lines):
            rows += 1
            for key, value in _flattened(record).items():
                is_nested = record.get(key) is not value
                seen.setdefault(key, set()).add(dict if is_nested else type(value))
        lines += stretch.count(b"\n")
        size += len(stretch)
        if not usual.dialect.irregular and (rows >= HEAD_ROWS or size >= _JUDGED_BYTES):
            break
    if not rows:
        raise EmptyFileError(file)
    require_shape((rows, len(seen)), file)
    return JsonLinesPart(
        file=file,
        names=list(seen),
        keys=list(seen),
        dialect=Dialect(text.encoding, irregular=usual.dialect.irregular),
        text=text,
        types=[_one_type(types) for types in seen.values()],
    )


def _one_type(types: set[Any]) -> Any:
    types = types - {type(None)} or {str}
    if types == {int, float}:
        return float
    return next(iter(types)) if len(types) == 1 else None
