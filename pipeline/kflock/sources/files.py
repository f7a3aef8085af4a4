"""The data files that a path stands for."""

import difflib
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from kflock.config import InputSettings
from kflock.errors import AccessError, ChangedInputError, InputError
from kflock.faults import reading_from
from kflock.sources import formats
from kflock.sources.companions import HOW_TO_CHOOSE, refuse_copies, sort_out, without_second_names
from kflock.sources.data_file import DataFile
from kflock.sources.folders import Infos, files_below, files_matching, info_of, split_pattern
from kflock.sources.lakehouse import current_files
from kflock.sources.names import listing
from kflock.sources.stamps import marks_of, stamp_of, with_checksum
from kflock.sources.web_zarr import files_of_store
from kflock.storage import Place, natural_order

_ZARR_FILE = re.compile(r"zarr\.json|\.zarray|\.zattrs|[c\d][.\d]*")  # an array's metadata, or a chunk


@dataclass(frozen=True)
class Files:
    """An input's data files, in the order of their rows."""

    given: Place  # the file, folder or pattern
    root: Place  # the same or, for a pattern, the folder in which it starts
    format: str
    files: list[DataFile]
    infos: Infos  # of the user's own files, when they were found
    stamp: str  # changes when any of them does
    notes: list[str] = field(default_factory=list)
    arrays: tuple[str, ...] | None = None  # that are asked for
    scratch: Any = None  # holds what was unpacked, for as long as this lives

    @property
    def places(self) -> list[Place]:
        """Where each file is read from."""
        return [file.place for file in self.files]

    @property
    def originals(self) -> list[Place]:
        """The user's own files, which no output may replace."""
        return [file.archive or file.place for file in self.files]

    @property
    def is_read_in_place(self) -> bool:
        """Whether passes read these files. Other formats are parsed once, at the start."""
        return self.format in (formats.ZARR, formats.NPY, formats.NETCDF)

    def require_unchanged(self) -> None:
        """Refuses to go on if what was read may be a mix of two versions."""
        with reading_from(self.given):
            now = self._that_are_read(_list(self.given, self.arrays).infos)
        before = self._that_are_read(self.infos)
        if any(marks_of(info) != marks_of(before.get(name, {})) for name, info in now.items()):
            raise ChangedInputError(
                f"The input {self.given} changed while it was being read. Run the same command again once it is whole."
            )
        if before.keys() - now.keys():
            raise AccessError(f"The input {self.given}, or some of it, went while it was being read.")

    def _that_are_read(self, infos: Infos) -> Infos:
        return {name: info for name, info in infos.items() if self._is_read(name)}

    def _is_read(self, name: str) -> bool:
        """Whether a file has a part in the rows. A new one beside the others has none, unless it is a Zarr chunk."""
        if self.format != formats.ZARR or "" in self.infos:
            return name in self.infos
        is_in_array = not self.arrays or name.startswith(tuple(f"{array.strip('/')}/" for array in self.arrays))
        return is_in_array and bool(_ZARR_FILE.fullmatch(name.rpartition("/")[2]))


class _Listing(NamedTuple):
    """What a path or a pattern was found to hold."""

    root: Place
    steps: list[str]  # of the pattern, from there
    infos: Infos  # a lone file's has no name


def locate(settings: InputSettings) -> Files | None:
    """The files of the input that the settings name. An example has none."""
    if settings.path.startswith("example://"):
        return None
    place = Place.of(settings.path, settings.storage_options)
    with reading_from(place):
        return replace(_find_files(place, _list(place, settings.array)), arrays=settings.array)


def _list(place: Place, arrays: tuple[str, ...] | None) -> _Listing:
    """Every file that a file, folder or pattern stands for."""
    if place.on_web and (infos := files_of_store(place, arrays)):
        return _Listing(place, [], infos)
    if not place.exists():
        root, steps = (place, []) if place.on_web and "*" not in place.name else split_pattern(place)
        infos = files_matching(root, steps) if steps else {}
        if place.on_web:  # an index page has only their names
            infos = {name: with_checksum(root / name, info_of(root / name)) for name in infos}
        return _Listing(root, steps, infos)
    if (info := info_of(place))["type"] == "directory":
        return _Listing(place, [], files_below(place))
    return _Listing(place, [], {"": with_checksum(place, info)})


def _find_files(place: Place, listed: _Listing) -> Files:
    """Finds the data files that a file, folder, pattern or archive stands for."""
    root, steps, infos = listed
    if "" in infos:
        return _one_file(place, infos)
    if not steps and not infos and not place.exists():
        raise _missing(place)
    if not steps and any(mark in infos for mark in formats.ZARR_MARKS):
        return Files(place, place, formats.ZARR, [DataFile(place, "", None)], infos, stamp_of(infos))
    infos = _without_results(root, infos)
    _refuse_zarr_stores(place, list(infos))

    found = [DataFile(root / name, name, infos[name]["size"]) for name in sorted(infos, key=natural_order)]
    current = current_files(found, None if steps else root)
    data, passed_over = sort_out(current, steps)
    data = without_second_names(data, passed_over)
    infos = {file.name: infos[file.name] for file in data}
    stamp = stamp_of(infos, {file.name: file.live_rows for file in data})
    return _of_one_format(place, Files(place, root, "", data, infos, stamp), passed_over)


def _one_file(place: Place, infos: Infos) -> Files:
    if (size := infos[""]["size"]) == 0:
        raise InputError(f"The input {place} is empty.")
    return _of_one_format(place, Files(place, place, "", [DataFile(place, "", size)], infos, stamp_of(infos)), [])


def _sends_ranges(place: Place) -> bool:
    try:
        with place.fs.open(place.path, "rb", cache_type="none") as file:
            file.seek(1)
            file.read(1)
    except ValueError:  # how fsspec says that it got the file from its start
        return False
    return True


def _downloaded(listed: Files) -> Files:
    """The same files, read from local copies."""
    from kflock.engine.spill import TemporaryFolder

    scratch = TemporaryFolder()
    files = []
    for number, file in enumerate(listed.files):
        copy = Place.of(str(scratch.path / f"download-{number}{formats.suffix_of(file.place.name)}"))
        with formats.open_raw(file.place) as source, Path(copy.path).open("wb") as target:
            shutil.copyfileobj(source, target)
        files.append(replace(file, place=copy, size=info_of(copy)["size"], archive=file.place))
    return replace(listed, files=files, scratch=scratch)


def _missing(place: Place) -> InputError:
    similar = difflib.get_close_matches(place.name, place.parent.names(), 1, 0.75) if place.local else []
    hint = f"Did you mean {similar[0]}?" if similar else "Check its path."
    return InputError(f"The input {place} does not exist. {hint}")


def _zarr_store_among(names: list[str]) -> str | None:
    marks = [name for name in names if name.rpartition("/")[2] in formats.ZARR_MARKS]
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
    from kflock.engine.spill import TemporaryFolder
    from kflock.sources.archives import unpack

    scratch = listed.scratch or TemporaryFolder()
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
            whole = DataFile(folder / store if store else folder, "", None, file.archive or file.place)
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
    if place.on_web and set(kinds) & set(formats.READ_IN_RANGES) and not _sends_ranges(listed.places[0]):
        listed = _downloaded(listed)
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
