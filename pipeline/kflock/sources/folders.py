"""Lists every file that a folder or a pattern stands for, behind links too."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kflock.errors import InputError
from kflock.storage import Place

type Infos = dict[str, dict[str, Any]]  # what fsspec knows of each file, by relative path
_WILDCARD = re.compile(r"[*?\[]")
# What other tools keep beside the data: version control, checkpoints, unfinished output and kflock's own workspace.
_TOOL_FOLDER = re.compile(r"\.[^=]*|_temporary|_tmp|_spark_metadata|_delta_log|__MACOSX|__pycache__|.*\.kflock")


def is_in_tool_folder(name: str) -> bool:
    """Whether a relative path leads through a folder that never holds a table's rows."""
    return any(map(_TOOL_FOLDER.fullmatch, name.split("/")[:-1]))


def info_of(place: Place) -> dict[str, Any]:
    """The type, size and time of a file or, for a link, of what it leads to."""
    if place.local and not Path(place.path).exists() and Path(place.path).is_symlink():
        raise InputError(
            f"{place} is a link to {Path(place.path).readlink()}, which does not exist. Mend or remove it."
        )
    info: dict[str, Any] = place.fs.info(place.resolved().path)
    return info


def files_below(folder: Place, above: tuple[str, ...] = ()) -> Infos:
    """Lists every file in a folder and below. fsspec's own walk would leave out linked and unreadable folders."""
    if not folder.local:
        return {name: info for name, info in folder.files().items() if not is_in_tool_folder(name)}
    real = os.path.realpath(folder.path)
    if real in above:  # a link back up
        return {}
    infos: Infos = {}
    with os.scandir(folder.path) as entries:
        for entry in entries:
            name = entry.name
            if entry.is_dir():
                inside = {} if _TOOL_FOLDER.fullmatch(name) else files_below(folder / name, (*above, real))
                infos |= {f"{name}/{inner}": info for inner, info in inside.items()}
            elif not entry.is_symlink():
                infos[name] = folder.fs.info(entry)
            elif entry.is_file() or not name.startswith("."):  # editors lock a file with a hidden, broken link
                infos[name] = info_of(folder / name)
    return infos


def split_pattern(place: Place) -> tuple[Place, list[str]]:
    """The folder in which a pattern starts, and its steps from there. There are none if the path is no pattern.

    A folder that exists is meant literally, whatever signs its name holds.
    """
    steps = place.path.split("/")
    for depth, step in enumerate(steps):
        if _WILDCARD.search(step) and not Place(place.fs, "/".join(steps[: depth + 1])).exists():
            return Place(place.fs, "/".join(steps[:depth])), steps[depth:]
    return place, []


def _matches(folder: Place, steps: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """What the steps lead to, files and folders alike."""
    step, *rest = steps
    listed = {info["name"].rstrip("/").rpartition("/")[2]: info for info in folder.fs.ls(folder.path, detail=True)}
    for name, info in listed.items():
        if name != step and not fnmatch.fnmatchcase(name, step):
            continue
        if name.startswith(".") and not step.startswith("."):  # as in a shell
            continue
        if folder.local:
            info = info_of(folder / name)
        if not rest:
            yield name, info
        elif info["type"] == "directory":
            yield from ((f"{name}/{inner}", each) for inner, each in _matches(folder / name, rest))


def matches_pattern(name: str, steps: list[str]) -> bool:
    """Whether a relative path, or a folder above it, matches. The step ** stands for any number of folders."""
    if not steps or not name:
        return not steps
    first, _, rest = name.partition("/")
    if steps[0] == "**":
        return len(steps) == 1 or matches_pattern(name, steps[1:]) or matches_pattern(rest, steps)
    return fnmatch.fnmatchcase(first, steps[0]) and matches_pattern(rest, steps[1:])


def is_matched(file: Place, pattern: str) -> bool:
    """Whether a file is among those that a pattern stands for."""
    protocol = pattern.partition("://")[0] if "://" in pattern else "file"
    if protocol not in file.fs.protocol:
        return False
    folder, steps = split_pattern(Place(file.fs, file.fs._strip_protocol(pattern)))
    return file.path.startswith(f"{folder.path}/") and matches_pattern(file.path[len(folder.path) + 1 :], steps)


def files_matching(folder: Place, steps: list[str]) -> Infos:
    """Lists every file that a pattern matches, or that lies in a folder which it matches."""
    if not folder.exists():
        return {}
    if "**" in steps:
        return {name: info for name, info in files_below(folder).items() if matches_pattern(name, steps)}
    infos: Infos = {}
    for name, info in _matches(folder, steps):
        if info["type"] != "directory":
            infos[name] = info
        elif not _TOOL_FOLDER.fullmatch(name.rpartition("/")[2]):
            infos |= {f"{name}/{inner}": each for inner, each in files_below(folder / name).items()}
    return {name: info for name, info in infos.items() if not is_in_tool_folder(name)}
