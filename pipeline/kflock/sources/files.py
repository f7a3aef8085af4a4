"""The data files that a path stands for. Every other file there is a known companion, or stops the run."""

import difflib
import functools
import hashlib
import os
import re
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources import formats, lakehouse
from kflock.sources.folders import Infos, files_below, files_matching, info_of, split_pattern
from kflock.sources.names import listing
from kflock.storage import Place, natural_order, reading_from

_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_STAMPED = ("size", "mtime", "ETag", "etag", "generation", "last_modified")
_HOW_TO_CHOOSE = "Move away what is not to be read, or choose with a pattern such as *.csv."
# Written beside the data by Spark, Hadoop, Dask, Office and file managers. They are passed over without a word.
_MARKER = re.compile(
    r"_SUCCESS.*|_(common_)?metadata|_(started|committed)_.*|.*\.crc|.*\$folder\$|\._.*|~\$.*|Thumbs\.db|desktop\.ini"
)
# Written beside the data by people.
_DOCUMENTATION = re.compile(
    r"(read[-_ ]?me|licen[cs]e|copying|notice|citation|changelog|authors)(\.(txt|rst))?|(md5|sha\d+)sums?(\.txt)?"
    r"|.*\.(md|rst|pdf|docx?|html?|xml|png|jpe?g|gif|svg|py|ipynb|r|sh|sql|ya?ml|toml|cff|bib|names|md5|sha\d+)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DataFile:
    """One file of an input."""

    place: Place
    name: str  # its path from the input's root, which also holds any partition keys
    size: int | None
    archive: Place | None = None  # that it was unpacked from
    in_delta_table: bool = False
    live_rows: Any = None  # there, an Arrow array that is false for each deleted row

    def __str__(self) -> str:
        return f"{self.place.name} in {self.archive}" if self.archive else str(self.place)

    @property
    def partition_keys(self) -> dict[str, str]:
        """The values that folders such as year=2027 give to all its rows."""
        pairs = (folder.partition("=") for folder in self.name.split("/")[:-1])
        return {unquote(key): unquote(value) for key, equals, value in pairs if equals}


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
    current = _current_files(found, None if steps else root)
    data, passed_over = _data_files(current, steps)
    data = _without_second_names(data, passed_over)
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


def _current_files(files: list[DataFile], whole_folder: Place | None) -> list[DataFile]:
    """Leaves out what a Delta table no longer holds, whether the path names the table or only some of its files."""

    @functools.cache
    def table_at(path: str) -> str | None:
        """The path of the Delta table that this folder is, or lies in."""
        if not path.strip("/"):
            return None
        parent, _, name = path.rpartition("/")
        if "=" not in name and lakehouse.is_delta_table(Place(files[0].place.fs, path)):
            return path
        return table_at(parent)

    columnar = [file for file in files if formats.suffix_of(file.name) in (".parquet", ".orc", ".avro")]
    tables = {table_at(file.place.parent.path) for file in columnar}
    for path in sorted(filter(None, tables)):
        table = Place(files[0].place.fs, path)
        live = {f"{path}/{name}": each for name, each in lakehouse.live_files(table).items()}
        inside = [file for file in files if file.place.path in live]
        if whole_folder and f"{path}/".startswith(f"{whole_folder.path}/") and len(inside) < len(live):
            lost = min(live.keys() - {file.place.path for file in inside}).removeprefix(f"{path}/")
            raise InputError(f"The Delta table {table} lists {lost}, which is not in its folder. Restore that file.")
        inside.sort(key=lambda file: live[file.place.path].written)
        files = [file for file in files if not file.place.path.startswith(f"{path}/")]
        files += [replace(file, in_delta_table=True, live_rows=live[file.place.path].live_rows) for file in inside]
    return files


def _data_files(files: list[DataFile], steps: list[str]) -> tuple[list[DataFile], list[str]]:
    """Sorts files into data and companions. Returns the data, and the companions that are worth naming."""
    data = []
    passed_over = []
    has_known_format = any(formats.format_by_name(file.name) for file in files)
    for file in files:
        name = file.name.rpartition("/")[2]
        if _MARKER.fullmatch(name):
            continue
        is_hidden = name.startswith(".") and not any(step.startswith(".") for step in steps)
        is_log = name.endswith(".log") and has_known_format  # where nothing else is data, logs are
        if is_hidden or is_log or file.size == 0 or _DOCUMENTATION.fullmatch(name):
            passed_over.append(file.name)
        elif not _is_set_aside(file, steps):
            data.append(file)
        elif formats.format_by_name(name) in (None, formats.JSON_OBJECT):
            passed_over.append(file.name)
        else:
            raise InputError(
                f"{file} may be data, or be set aside by its leading _. Rename it to have it read; "
                f"to leave it out, move it away or use a pattern such as [!_]*{formats.suffix_of(name)}."
            )
    return data, passed_over


def _is_set_aside(file: DataFile, steps: list[str]) -> bool:
    """Spark and Arrow skip what starts with an underscore, but people name data so too."""
    has_underscore = any(step.startswith("_") and "=" not in step for step in file.name.split("/"))
    return has_underscore and not any(step.startswith("_") for step in steps)


def _without_second_names(files: list[DataFile], passed_over: list[str]) -> list[DataFile]:
    """A file that links also lead to, such as latest.csv, is read once and under its own name."""
    if not files or not files[0].place.local:
        return files
    real_paths = [os.path.realpath(file.place.path) for file in files]
    chosen: dict[str, DataFile] = {}
    for file, real in zip(files, real_paths, strict=True):
        if real not in chosen or real.endswith(f"/{file.name}"):
            chosen[real] = file
    passed_over += [file.name for file, real in zip(files, real_paths, strict=True) if chosen[real] is not file]
    return [file for file, real in zip(files, real_paths, strict=True) if chosen[real] is file]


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
        data, companions = _data_files(_current_files(members, folder), [])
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
        raise InputError(f"{files[0]} and {others[0][1][0]} are of different formats. {_HOW_TO_CHOOSE}")
    formats.require_readable(kind, files[0])
    _refuse_copies(files)
    notes = [f"Passed over {listing(passed_over)}: no data, hidden, or a link to a file that is read."]
    return replace(listed, format=kind, files=files, notes=notes if passed_over else [])


def _refuse_copies(files: list[DataFile]) -> None:
    """Beside a.csv, a file such as a.csv.bak, a.csv~, a.csv.gz or a.csv in an archive may be a copy of it."""
    names = {file.name for file in files if formats.format_by_name(file.name)}
    loose = {(file.place.name, file.size) for file in files if not file.archive}
    for file in files:
        is_packed_copy = file.archive and (file.place.name, file.size) in loose
        shorter = re.sub(r"(\.[^./~]*|~)$", "", file.name)
        is_numbered = formats.suffix_of(file.name)[1:].isdigit()  # as rotated logs are
        is_unfinished = names and re.search(r"\.(bak|old|orig|tmp|part|partial|crdownload|inprogress)$", file.name)
        if is_unfinished or is_packed_copy or (shorter != file.name and shorter in names and not is_numbered):
            raise InputError(f"{file} may be more rows, or a copy or an unfinished file. {_HOW_TO_CHOOSE}")
