"""Stamps: short texts that change when any of an input's files does."""

import hashlib
from collections.abc import Mapping
from typing import Any

from kflock.sources import formats
from kflock.sources.folders import Infos
from kflock.storage import Place

# Stored results hold stamps of these, in this order.
_MARKS = ("size", "mtime", "ETag", "etag", "generation", "last_modified")
_FURTHER_MARKS = ("checksum", "created", "modify", "modificationTime")  # of stores that have none of the others


def marks_of(info: dict[str, Any]) -> list[Any]:
    """What tells this version of a file from others."""
    marks = [info.get(mark) for mark in _MARKS]
    if all(mark is None for mark in marks[1:]):
        marks += [str(info[mark]) for mark in _FURTHER_MARKS if mark in info]
    return marks


def with_checksum(place: Place, info: dict[str, Any]) -> dict[str, Any]:
    """Reads a file on the web that has no ETag, since Last-Modified is optional and counts whole seconds."""
    if not place.on_web or "ETag" in info:
        return info
    with formats.open_raw(place) as file:
        return info | {"checksum": hashlib.file_digest(file, "sha256").hexdigest()}


def stamp_of(infos: Infos, live_rows: Mapping[str, Any] | None = None) -> str:
    """A stamp of these files. A Delta table deletes rows without touching their file, so `live_rows` count too."""
    versions = []
    for name, info in sorted(infos.items()):
        marks = marks_of(info)
        if live_rows and live_rows[name] is not None:
            marks.append(live_rows[name].false_count)
        versions.append((name, marks))
    return hashlib.sha256(repr(versions).encode()).hexdigest()
