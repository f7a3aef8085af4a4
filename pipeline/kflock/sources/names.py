"""Finds the columns that settings, or a stored model, name."""

import difflib
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from kflock.errors import InputError
from kflock.sources.source import Request

_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)  # of a list column


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def listing(names: Sequence[object], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(str(name)[:80] for name in names[:most]) + more


def made_distinct(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        distinct.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return distinct


class Finder:
    def __init__(self, names: Sequence[str], named: bool, what: object, request: Request | None = None) -> None:
        """Columns that are not `named` have their positions as names."""
        self._names, self._named, self._what, self._request = names, named, what, request

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        likes = Counter(map(folded, self._names))
        loose = {folded(name): place for place, name in enumerate(self._names) if likes[folded(name)] == 1}
        return loose | {name: place for place, name in enumerate(self._names)}

    def look_up(self, column: int | str) -> int | None:
        """A number is a position, or else a name such as 2024. Letter case counts only where it must."""
        if isinstance(column, int) and -len(self._names) <= column < len(self._names):
            return column % len(self._names)
        return self._places.get(str(column), self._places.get(folded(str(column))))

    def find(self, column: int | str, asker: str) -> int:
        if (place := self.look_up(column)) is not None:
            return place
        if not self._named:
            hint = f"It has no header; give a position from 0 to {len(self._names) - 1}."
        elif similar := difflib.get_close_matches(str(column), self._names[:5000], 1):
            hint = f"Did you mean {similar[0]!r}?"
        else:
            hint = f"Its columns are {listing(self._names)}."
        hint += " Write several as a list: [a, b]." * ("," in str(column))
        raise InputError(f"{self._what} has no column {column!r}, which {asker} names. {hint}")

    def setting(self, key: str) -> int | None:
        """New rows need not have the ids and weights that the fitted ones had."""
        assert self._request
        if (column := getattr(self._request.settings, key)) is None:
            return None
        fitted = self._request.fitted
        if fitted and key != "text_column" and (fitted.width == len(self._names) or isinstance(column, str)):
            return self.look_up(column) if isinstance(column, str) else None
        return self.find(column, f"input.{key}")

    def excluded(self) -> set[int]:
        assert self._request
        exclude, fitted = self._request.settings.exclude, self._request.fitted
        if fitted:
            found = {place for column in exclude if (place := self.look_up(column)) is not None}
            return found if fitted.width < len(self._names) else set()
        return {self.find(column, "input.exclude") for column in exclude}

    def asked(self) -> list[int] | None:
        """The features, if the model or the settings say which they are."""
        assert self._request
        columns, fitted = self._request.settings.columns, self._request.fitted
        if fitted and fitted.names and self._named:
            lists = [_ELEMENT.fullmatch(name) if self.look_up(name) is None else None for name in fitted.names]
            names = [match[1] if match else name for match, name in zip(lists, fitted.names, strict=True)]
            return [self.find(name, "the model") for name in dict.fromkeys(names)]
        if not columns or (fitted and fitted.width == len(self._names)):
            return None
        chosen = [self.find(column, "input.columns") for column in columns]
        if len(set(chosen)) < len(chosen):
            raise InputError("input.columns names a column twice. Keep one.")
        excluded = self.excluded()
        return [column for column in chosen if column not in excluded]
