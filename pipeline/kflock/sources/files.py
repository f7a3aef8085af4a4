"""Which files a path stands for, and their format."""

import difflib
import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

from kflock.errors import InputError
from kflock.storage import Place, natural_order

_SUFFIXES = {
    "parquet": (".parquet", ".pq", ".parq"),
    "npy": (".npy",),
    "npz": (".npz",),
    "netcdf": (".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".hdf"),
    "text": (".csv", ".tsv", ".tab", ".txt", ".data", ".dat"),
}
_MAGIC = {b"PAR1": "parquet", b"\x93NUM": "npy", b"\x89HDF": "netcdf", b"CDF\x01": "netcdf", b"CDF\x02": "netcdf"}
_UNREAD = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".pkl", ".pickle", ".feather", ".arrow", ".tif", ".tiff")
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


@dataclass(frozen=True)
class Files:
    root: Place  # what the path names or, for a pattern, the folder above its first wildcard
    format: str
    places: list[Place]
    stamp: str  # changes when any of the files does


def _format_by_name(name: str) -> str | None:
    name = re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", name.lower())
    return next((kind for kind, suffixes in _SUFFIXES.items() if name.endswith(suffixes)), None)


def _format_of(place: Place) -> str:
    if place.name.lower().endswith(_UNREAD):
        raise InputError(f"kflock does not read {place.name}. Save it as CSV, Parquet, .npy or Zarr.")
    return _format_by_name(place.name) or _MAGIC.get(place.fs.cat_file(place.path, start=0, end=4), "text")


def _stamp(infos: dict[str, dict[str, Any]]) -> str:
    marks = ("size", "mtime", "ETag", "etag", "generation", "last_modified")
    facts = [(name, [info.get(mark) for mark in marks]) for name, info in sorted(infos.items())]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _missing(place: Place) -> InputError:
    similar = difflib.get_close_matches(place.name, place.parent.names(), 1, 0.75) if place.local else []
    return InputError(
        f"The input {place} does not exist. " + (f"Did you mean {similar[0]}?" if similar else "Check its path.")
    )


def _is_hidden(relative: str) -> bool:
    """Markers, checksums and unfinished parts that other tools leave beside the data."""
    return any(part.startswith((".", "_")) and "=" not in part for part in relative.split("/"))


def find_files(place: Place) -> Files:
    root = place
    if place.exists():
        if (info := place.fs.info(place.path))["type"] != "directory":
            if not info["size"] and info["size"] is not None:
                raise InputError(f"The input {place} is empty.")
            return Files(place, _format_of(place), [place], _stamp({"": info}))
        infos = place.files()
        if any(mark in infos for mark in _ZARR_MARKS):
            return Files(place, "zarr", [place], _stamp(infos))
        infos = {name: info for name, info in infos.items() if not name.lower().startswith(("readme", "license"))}
        infos = {name: info for name, info in infos.items() if _format_by_name(name)} or infos
    elif wildcard := re.search(r"[*?\[]", place.path):
        root = replace(place, path=place.path[: wildcard.start()].rpartition("/")[0])
        infos = {}
        for path, info in place.fs.glob(place.path, detail=True).items():
            inside = replace(place, path=path).files() if info["type"] == "directory" else {"": info}
            infos |= {f"{path[len(root.path) + 1 :]}/{name}".rstrip("/"): each for name, each in inside.items()}
    else:
        raise _missing(place)
    if stores := [name for name in infos if name.endswith(_ZARR_MARKS)]:
        raise InputError(f"{place} holds a Zarr store at {min(stores, key=len).rpartition('/')[0]}. Name one store.")
    infos = {name: info for name, info in infos.items() if info["size"] != 0 and not _is_hidden(name)}
    if not infos:
        raise InputError(f"No data files are at {place}. Check its path.")
    places = [root / name for name in sorted(infos, key=natural_order)]
    formats = {_format_of(each): each for each in places}
    if len(formats) > 1:
        first, second, *_ = formats.values()
        raise InputError(f"{first} and {second} are of different formats. Choose with a pattern, such as *.csv.")
    return Files(root, next(iter(formats)), places, _stamp(infos))
