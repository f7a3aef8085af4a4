"""The data files that a path stands for."""

import difflib
import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources import formats
from kflock.sources.companions import HOW_TO_CHOOSE, refuse_copies, sort_out, without_second_names
from kflock.sources.data_file import DataFile
from kflock.sources.folders import Infos, files_below, files_matching, info_of, split_pattern
from kflock.sources.lakehouse import current_files
from kflock.sources.names import listing
from kflock.storage import Place, natural_order, reading_from

_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_STAMPED = ("size", "mtime", "ETag", "etag", "generation", "last_modified")


@dataclass(frozen=True)
class Files:
    """An input's data files, in the order of their rows."""

    root: Place  # what the path names or, for a pattern, the folder in which it starts
    format: str
    files: list[DataFile]
    stamp: str  # changes when any of the files does
    notes: list[str] = field(default_factory=list)
    scratch: Any = None  # holds what was unpacked, for as long as this lives

    @property
    def places(self) -> list[Place]:
        return [file.place for file in self.files]

    @property
    def originals(self) -> list[Place]:
        """The user's own files, which no output may replace."""
        return [file.archive or file.place for file in self.files]


def locate(settings: InputSettings) -> Files | None:
    """The files of the input that the settings name. An example has none."""
    if settings.path.startswith("example://"):
        return None
    place = Place.of(settings.path, settings.storage_options)
    with reading_from(place):
        return _find_files(place)


def _find_files(place: Place) -> Files:
    """Finds the data files that a file, folder, pattern or archive stands for."""
    root, steps = (place, []) if place.exists() else split_pattern(place)
    if steps:
        infos = files_matching(root, steps)
    elif not place.exists():
        raise _missing(place)
    elif (info := info_of(place))["type"] == "directory":
        infos = files_below(place)
    else:
        return _one_file(place, info)
    if not steps and any(mark in infos for mark in _ZARR_MARKS):
        return Files(place, formats.ZARR, [DataFile(place, "", None)], _stamp(infos))
    infos = _without_results(root, infos)
    _refuse_zarr_stores(place, list(infos))

    found = [DataFile(root / name, name, infos[name]["size"]) for name in sorted(infos, key=natural_order)]
    current = current_files(found, None if steps else root)
    data, passed_over = sort_out(current, steps)
    data = without_second_names(data, passed_over)
    stamp = _stamp({file.name: infos[file.name] | {"live_rows": file.live_rows} for file in data})
    return _of_one_format(place, Files(root, "", data, stamp), passed_over)


def _one_file(place: Place, info: dict[str, Any]) -> Files:
    if info["size"] == 0:
        raise InputError(f"The input {place} is empty.")
    return _of_one_format(place, Files(place, "", [DataFile(place, "", info["size"])], _stamp({"": info})), [])


def _missing(place: Place) -> InputError:
    similar = difflib.get_close_matches(place.name, place.parent.names(), 1, 0.75) if place.local else []
    hint = f"Did you mean {similar[0]}?" if similar else "Check its path."
    return InputError(f"The input {place} does not exist. {hint}")


def _stamp(infos: Infos) -> str:
    facts = []
    for name, info in sorted(infos.items()):
        marks = [info.get(mark) for mark in _STAMPED]
        if info.get("live_rows") is not None:  # a Delta table deletes rows without touching their file
            marks.append(info["live_rows"].false_count)
        facts.append((name, marks))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _zarr_store_among(names: list[str]) -> str | None:
    marks = [name for name in names if name.rpartition("/")[2] in _ZARR_MARKS]
    return min(marks, key=lambda name: name.count("/")).rpartition("/")[0] if marks else None


def _without_results(root: Place, infos: Infos) -> Infos:
    """Leaves out kflock's own results, which people keep beside their input."""
    stores = [name.removesuffix("zarr.json") for name in infos if name.endswith("/zarr.json")]
    results: tuple[str, ...] = ()
    for store in sorted(stores, key=len):
        if not store.startswith(results):
            if b'"kflock"' not in (root / f"{store}zarr.json").read():
                break
            results += (store,)
    return {name: info for name, info in infos.items() if not name.startswith(results)}


def _refuse_zarr_stores(place: Place, names: list[str]) -> None:
    if (store := _zarr_store_among(names)) is not None:
        raise InputError(f"{place} holds a Zarr store at {store or 'its top'}. Name one store.")


def _formats_of(files: list[DataFile]) -> list[str]:
    """Files with one known suffix share a format, so only the first of them is opened."""
    by_suffix: dict[str, str] = {}
    found = []
    for file in files:
        suffix = formats.suffix_of(file.place.name)
        if suffix not in by_suffix or formats.format_by_name(file.place.name) in (None, formats.JSON_OBJECT):
            by_suffix[suffix] = formats.format_of(file.place)
        found.append(by_suffix[suffix])
    return found


def _unpacked(listed: Files, passed_over: list[str]) -> Files:
    """The same input, with each archive replaced by the data files in it."""
    from kflock.engine.spill import Scratch
    from kflock.sources.archives import unpack

    scratch = Scratch()
    files = []
    for number, (file, format_name) in enumerate(zip(listed.files, _formats_of(listed.files), strict=True)):
        if format_name not in (formats.ZIP, formats.TAR):
            files.append(file)
            continue
        unpack(file.place, format_name, scratch.path / str(number))
        folder = Place.of(str(scratch.path / str(number)))
        infos = files_below(folder)
        store = _zarr_store_among(list(infos))
        if store is not None and len(listed.files) == 1:
            whole = DataFile(folder / store if store else folder, "", None, file.place)
            return replace(listed, format=formats.ZARR, files=[whole], scratch=scratch)
        _refuse_zarr_stores(file.place, list(infos))
        members = [
            DataFile(folder / name, f"{file.name}/{name}".lstrip("/"), infos[name]["size"], file.place)
            for name in sorted(infos, key=natural_order)
        ]
        data, companions = sort_out(current_files(members, folder), [])
        files += data
        passed_over += companions
    return replace(listed, files=files, scratch=scratch)


def _of_one_format(place: Place, listed: Files, passed_over: list[str]) -> Files:
    """Unpacks archives, and names the format that all the files must then share."""
    kinds = _formats_of(listed.files)
    if {formats.ZIP, formats.TAR} & set(kinds):
        listed = _unpacked(listed, passed_over)
        if listed.format == formats.ZARR:
            return listed
        kinds = _formats_of(listed.files)
    if not listed.files:
        raise InputError(f"No data files are at {place}. Check its path.")

    if formats.JSON_LINES in kinds:  # a part may have only one row
        kinds = [formats.JSON_LINES if kind == formats.JSON_OBJECT else kind for kind in kinds]
    by_format: dict[str, list[DataFile]] = {}
    for file, kind in zip(listed.files, kinds, strict=True):
        by_format.setdefault(kind, []).append(file)
    if len(by_format) > 1:  # a schema or other description of the data
        passed_over += [file.name for file in by_format.pop(formats.JSON_OBJECT, [])]
    (kind, files), *others = by_format.items()
    if others:
        raise InputError(f"{files[0]} and {others[0][1][0]} are of different formats. {HOW_TO_CHOOSE}")
    formats.require_readable(kind, files[0])
    refuse_copies(files)
    notes = [f"Passed over {listing(passed_over)}: no data, hidden, or a link to a file that is read."]
    return replace(listed, format=kind, files=files, notes=notes if passed_over else [])
