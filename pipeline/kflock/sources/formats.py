"""Which format a file has, by its name and its first bytes."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kflock.errors import InputError
from kflock.storage import Place

TEXT = "delimited text"
JSON_LINES = "JSON Lines"
JSON_OBJECT = "one JSON object"
JSON_ARRAY = "one JSON array"
PARQUET = "Parquet"
WORKBOOK = "a workbook"
LIBSVM = "libsvm"
NPY = ".npy"
NPZ = ".npz"
NETCDF = "NetCDF"
ZARR = "Zarr"
ZIP = "a zip archive"
TAR = "a tar archive"
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")  # a store has one of these at its top
TABLES = (TEXT, JSON_LINES, PARQUET, WORKBOOK)
_READ_BY_KFLOCK = (*TABLES, LIBSVM, NPY, NPZ, NETCDF)  # each has a reader in opening.py; the others are only named
READ_IN_RANGES = (PARQUET, WORKBOOK, NPY, NPZ, NETCDF, ZIP)  # not from start to end

_SUFFIXES = {
    TEXT: ".csv .tsv .tab .psv .txt .data .dat .vec",
    JSON_LINES: ".jsonl .ndjson",
    JSON_OBJECT: ".json",
    PARQUET: ".parquet .pq .parq",
    WORKBOOK: ".xlsx .xlsm .xlsb .xls .ods",
    LIBSVM: ".svm .libsvm .svmlight",
    NPY: ".npy",
    NPZ: ".npz",
    NETCDF: ".nc .nc4 .cdf .h5 .hdf5 .hdf",
    ZIP: ".zip",
    TAR: ".tar .tgz",
    "ARFF": ".arff",
    "Arrow": ".arrow .feather .ipc",
    "Avro": ".avro",
    "Lance": ".lance",
    "MATLAB": ".mat",
    "Matrix Market": ".mtx",
    "ORC": ".orc",
    "a pickle": ".pkl .pickle .pt .pth .joblib",
    "R data": ".rds .rda .rdata",
    "SAS, SPSS or Stata": ".sas7bdat .sav .dta",
    "SQLite": ".sqlite",
    "TIFF": ".tif .tiff",
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_COMPRESSION_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|snappy)$")

_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*+"
_LIBSVM_LINE = rb"[-+.,\deE]*(?:[ \t]+qid:\d+)?(?:[ \t]+\d+:[-+.\deE]+)++[ \t]*(?:#.*)?"
# How a file starts. The first that matches counts.
_SIGNATURES = {
    PARQUET: rb"PAR1\x15",
    NPY: rb"\x93NUMPY",
    NETCDF: rb"\x89HDF|CDF[\x01\x02]",
    WORKBOOK: rb"PK\x03\x04(?s:.{26})(?:\[Content_Types\]|_rels/|docProps/|xl/)|\xd0\xcf\x11\xe0",
    ZIP: rb"PK\x03\x04",
    TAR: rb"(?s:.{257})ustar[\0 ]",
    # A whole object on one line and another below, or a first line that is longer than what is looked at.
    JSON_LINES: _TEXT_START + rb'\{ *"(?:.*\}[ \t\r]*\n\s*\{|[^"\n]*" *:.{60000})',
    JSON_OBJECT: _TEXT_START + rb'\{\s*"[^"\n]*"\s*:',
    JSON_ARRAY: _TEXT_START + rb'\[\s*\{\s*"[^"\n]*"\s*:',
    LIBSVM: rb"(?:#.*\n|[-+.,\deE]*\s*\n)*+" + _LIBSVM_LINE + rb"(?:\r?\n|\S{0,30}\Z)",
    "ARFF": rb"(?:\s|%.*\n)*+(?i:@relation)\s",
    "Arrow": rb"ARROW1\0",
    "Avro": rb"Obj\x01",
    "HTML or XML": _TEXT_START + rb"<(?i:\?xml|!doctype|html|table)",
    "Matrix Market": rb"%%MatrixMarket",
    "SQLite": rb"SQLite format 3\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
}
_SNIFFED_BYTES = 1 << 16  # ARFF files start with pages of comments
_BUFFER_BYTES = 1 << 16  # fetched ahead from a remote store, where only a file's first lines may be wanted


def _open_zstd(file: Any) -> Any:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
}


@contextmanager
def open_raw(place: Place) -> Iterator[Any]:
    """Opens a file as it is stored. One on the web is streamed, since not every server sends ranges."""
    with place.fs.open(place.path, "rb", block_size=0 if place.on_web else _BUFFER_BYTES) as raw:
        yield raw.f if place.local else io.BufferedReader(raw, _BUFFER_BYTES)


@contextmanager
def open_bytes(place: Place) -> Iterator[tuple[Any, bool]]:
    """Opens a file, through its decompressor if it has one. Also says whether it can be read from any position."""
    with open_raw(place) as file:
        for magic, decompressor in _DECOMPRESSORS.items():
            if file.peek(len(magic)).startswith(magic):
                with decompressor(file) as decompressed:
                    yield decompressed, False
                return
        yield file, not place.on_web


def suffix_of(name: str) -> str:
    """The end of a name, such as .csv, without that of any compression."""
    _, dot, suffix = _COMPRESSION_SUFFIX.sub("", name.lower()).rpartition("/")[2].rpartition(".")
    return dot + suffix if dot else ""


def format_by_name(name: str) -> str | None:
    """The format that a file's name claims."""
    return _FORMAT_OF_SUFFIX.get(suffix_of(name))


def format_of(place: Place) -> str:
    """A file's format. Names such as .txt and .data are given to anything, so there the content decides."""
    claimed = format_by_name(place.name)
    if claimed in (NPY, NPZ, NETCDF, PARQUET) and _COMPRESSION_SUFFIX.search(place.name.lower()):
        with open_bytes(place) as (_, is_plain):  # Parquet is often named after the compression inside it
            return claimed if is_plain or not place.local else f"{claimed} in a compressed file"
    if claimed not in (None, TEXT, JSON_OBJECT, WORKBOOK) or suffix_of(place.name) == ".ods":
        return claimed or TEXT
    with open_bytes(place) as (file, _):
        head = file.read(_SNIFFED_BYTES)
    found = next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)
    if claimed == WORKBOOK:
        return WORKBOOK if found == ZIP else found or TEXT  # web exports are often text under the name .xls
    return found or claimed or TEXT


def require_readable(format_name: str, what: object) -> None:
    """Refuses a format that kflock knows but does not read."""
    if format_name in (JSON_OBJECT, JSON_ARRAY):
        raise InputError(f"{what} is {format_name}, which kflock does not read. Save it as JSON Lines, a row a line.")
    if format_name not in _READ_BY_KFLOCK:
        raise InputError(f"{what} is {format_name}, which kflock does not read. Save it as CSV, Parquet, .npy or Zarr.")
