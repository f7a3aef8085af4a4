"""The files of a Zarr store on a web server, which lists no folders."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kflock.faults import is_refusal, true_error
from kflock.sources import formats
from kflock.sources.folders import Infos, info_of
from kflock.sources.stamps import with_checksum
from kflock.storage import Place

_MOST_METADATA_BYTES = 1 << 24  # consolidated, for thousands of arrays
_REQUESTS_AT_ONCE = 16


def _may_be_folder(place: Place) -> bool:
    """A server answers for a folder with an index page, or else refuses."""
    if formats.format_by_name(place.name):
        return False
    try:
        return place.name.lower().endswith(".zarr") or info_of(place).get("mimetype") == "text/html"
    except Exception as error:
        if is_refusal(true_error(error)):
            return True
        raise


def _is_metadata(file: Place) -> bool:
    try:
        with formats.open_raw(file) as opened:
            return b'"zarr_format"' in opened.read(_MOST_METADATA_BYTES)  # some servers answer any path
    except Exception as error:
        if is_refusal(true_error(error)):
            return False
        raise


def _info(file: Place) -> dict[str, Any]:
    return with_checksum(file, info_of(file)) if file.exists() else {}  # Zarr stores no chunk that is all fill


def files_of_store(place: Place, asked: tuple[str, ...] | None) -> Infos:
    """A store's own metadata and the chunks of the arrays that will be read. There are none if it is no store."""
    if not _may_be_folder(place):
        return {}
    if not (mark := next((mark for mark in formats.ZARR_MARKS if _is_metadata(place / mark)), None)):
        return {}
    from kflock.sources.arrays.stored import chunk_keys, open_zarr

    arrays, chosen = open_zarr(place, asked)
    names = [mark, *(key for name in chosen for key in chunk_keys(arrays[name].values))]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        infos = pool.map(_info, [place / name for name in names])
        return {name: info for name, info in zip(names, infos, strict=True) if info}
