"""What each column of a table is for: a feature, the id, the weight, the documents, or nothing."""

import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from kflock.errors import InputError
from kflock.sources import cells
from kflock.sources.names import Finder, listing
from kflock.sources.source import THE_DOCUMENTS, THE_ID, THE_WEIGHT, Request
from kflock.sources.table import Table

NUMBERS, LISTS, BLANK, TEXT = "numbers", "lists", "empty", "text"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z0-9](ID|Id)$")
_LOOSE_ID_NAME = re.compile(r"(id|(^|[\W_])(no\.?|nr\.?|key|code|number))$", re.IGNORECASE)
_WORD_IN_ID = re.compile(r"(aid|bid|acid|grid|valid|lipid|fluid|liquid|solid|mid|vid|kid|oid)$", re.IGNORECASE)
_INDEX_NAME = re.compile(r"(\.\d+)?|unnamed: ?\d+(\.\d+)?|__\w*index\w*__|level_0", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"#|index|idx|row|row[ _]?(num|number)|no\.?", re.IGNORECASE)
_CODE_NAME = re.compile(
    r"(^|[\W_])((zip|post|postal)[\W_]?code|zip|plz|(tele)?phone([\W_]?(no|number))?)$", re.IGNORECASE
)
_COUNTED_ROWS, _JUDGED_CELLS = 10, 100_000


@dataclass
class Roles:
    features: list[int]
    id: int | None
    weight: int | None
    text: int | None
    lists: bool = False  # the one feature column holds whole rows
    unsure: set[int] = field(default_factory=set)  # features that are empty so far
    left_out: dict[str, str] = field(default_factory=dict)


def kind_of_text(values: list[str]) -> str:
    filled = [value for value in values if value.lower() not in cells.MISSING]
    numbers = sum(bool(cells.ANY_NUMBER.fullmatch(value)) for value in filled)
    return BLANK if not filled else NUMBERS if 2 * numbers >= len(filled) else TEXT


class _Column:
    """One column, judged by its first rows."""

    def __init__(self, name: str | None, values: Any, typed: bool) -> None:
        self._name, kind = name, values.type
        self._whole: list[str] = []  # the cells, if all are whole numbers
        self._cells: list[str] = []
        if cells.is_text(kind) or pa.types.is_integer(kind):
            self._cells = [str(value).strip() for value in values.to_pylist() if value is not None]
            self._whole = self._cells if all(cell.isdecimal() and len(cell) < 40 for cell in self._cells) else []
        if cells.is_text(kind):
            self.kind = TEXT if typed else kind_of_text(self._cells)
        elif cells.is_numeric(kind):
            self.kind = BLANK if values.null_count == len(values) else NUMBERS
        else:
            self.kind = LISTS if cells.is_list(kind) else "timestamps" if pa.types.is_temporal(kind) else str(kind)
        self.distinct = len(set(self._cells)) == len(self._cells) > 0

    def _named(self, pattern: re.Pattern[str]) -> bool:
        return self._name is not None and bool(pattern.fullmatch(self._name))

    @property
    def counts_rows(self) -> bool:
        numbers = [int(cell) for cell in self._whole]
        if numbers and (self._named(_INDEX_NAME) or (self._named(_COUNTER_NAME) and self.distinct)):
            return True
        return (
            len(numbers) >= _COUNTED_ROWS
            and numbers[0] <= 1
            and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        )

    @property
    def is_code(self) -> bool:
        """In a table of word counts, "zip" and "phone" have small numbers."""
        codes = [cell for cell in self._cells if cell.lower() not in cells.MISSING]
        return (
            self.kind == NUMBERS and bool(_CODE_NAME.search(self._name or "")) and min(map(len, codes), default=0) > 2
        )

    @property
    def is_id(self) -> bool:
        name = self._name or ""
        if self.kind in (LISTS, BLANK):
            return False
        if self.kind == TEXT and self._named(_INDEX_NAME):
            return True
        if _ID_NAME.search(name):  # in a table of word counts, "id" is only a word
            return 2 * self._cells.count("0") <= len(self._cells)
        if not self.distinct or not (self._whole or self.kind == TEXT):
            return False
        lengths = {len(cell) for cell in self._whole}
        coded = len(lengths) == 1 and (min(lengths) > 15 or (min(lengths) > 2 and min(self._whole).startswith("0")))
        named = _LOOSE_ID_NAME.search(name) and not _WORD_IN_ID.search(name) and len(self._cells) >= _COUNTED_ROWS
        return coded or (bool(named) and (name.lower().endswith("id") or len(lengths) <= 1))


def assign_roles(table: Table, request: Request) -> Roles:
    finder, head = Finder(table.names, table.named, table, request), table.head()
    rows = max(_JUDGED_CELLS // len(table.names), 20)
    columns = [
        _Column(name if table.named else None, values[:rows], table.typed)
        for name, values in zip(table.names, head.columns, strict=True)
    ]
    named_id, weight, text = (finder.setting(key) for key in ("id_column", "weight_column", "text_column"))
    asked = [] if text is not None else finder.asked()
    why = {table.names.index(key): "a partition key" for key in table.partition_keys}
    why |= dict.fromkeys(finder.excluded(), "excluded")
    why |= {place: role for place, role in ((weight, THE_WEIGHT), (text, THE_DOCUMENTS)) if place is not None}
    free = [place for place in range(len(columns)) if place not in why and place not in (asked or ())]
    ids = [place for place in free if columns[place].is_id]
    if named_id is None:
        candidates = [0] * (0 in free and columns[0].kind == TEXT) + ids
        named_id = max(candidates, key=lambda place: columns[place].distinct, default=None)
    for place in free:
        kind = columns[place].kind
        if place in ids or columns[place].counts_rows:
            why[place] = "an id" if place in ids else "a row counter"
        elif columns[place].is_code:
            why[place] = "a code"
        elif asked is not None or kind not in (NUMBERS, BLANK, LISTS):
            why[place] = kind if asked is None else "not asked for"
    if named_id is not None:
        why[named_id] = THE_ID
    features = asked if asked is not None else [place for place in free if place not in why]
    if lists := [place for place in features if columns[place].kind == LISTS]:
        if len(lists) > 1 or (asked and len(asked) > 1):
            names = listing([table.names[place] for place in lists])
            raise InputError(
                f"{table} has lists in {names}. Name one list column, or only numeric ones, as input.columns."
            )
        why |= {place: "not the list column" for place in features if place != lists[0]}
        features = lists
    for place in features + ([] if weight is None else [weight]):
        if columns[place].kind not in (NUMBERS, BLANK, LISTS, TEXT):
            raise InputError(f"Column {table.names[place]!r} of {table} holds {columns[place].kind}, not numbers.")
    left_out = {table.names[place]: reason for place, reason in sorted(why.items()) if place not in features}
    roles = Roles(features, named_id, weight, text, bool(lists), left_out=left_out)
    if asked is None:
        roles.unsure = {place for place in features if columns[place].kind == BLANK}
    if not features and text is None:
        raise no_features(table, left_out)
    return roles


def no_features(table: Table, left_out: dict[str, str]) -> InputError:
    reasons = listing([f"{name} ({reason})" for name, reason in left_out.items()])
    return InputError(
        f"{table} has no numeric column to cluster: it has {reasons}. "
        "Set input.columns or input.delimiter or, for documents, input.text_column."
    )
