"""From a path to rows, whatever the format. Each format's libraries are imported only when it is met."""

from collections.abc import Callable
from dataclasses import replace

from kflock.faults import reading_from
from kflock.sources import formats
from kflock.sources.arrays.examples import read_example
from kflock.sources.files import Files
from kflock.sources.source import Request, Source


def _reader(format_name: str) -> Callable[[Files, Request], Source]:
    if format_name in (formats.NPY, formats.NPZ):
        from kflock.sources.arrays.numpy_files import read_npy, read_npz

        return read_npy if format_name == formats.NPY else read_npz
    if format_name in (formats.ZARR, formats.NETCDF):
        from kflock.sources.arrays.cubes import read_netcdf, read_zarr

        return read_zarr if format_name == formats.ZARR else read_netcdf
    if format_name == formats.LIBSVM:
        from kflock.sources.arrays.libsvm import read_libsvm

        return read_libsvm
    if format_name in formats.TABLES:
        from kflock.sources.tables.loading import read_table

        return read_table
    raise LookupError(f"opening.py names no reader for {format_name}.")


def open_source(files: Files | None, request: Request) -> Source:
    """Reads the input that `files.locate` found."""
    if files is None:
        return read_example(request.settings.path, request)
    with reading_from(files.root):
        source = _reader(files.format)(files, request)
    rows = replace(source.rows, held_bytes=request.spool.held_bytes)
    return replace(source, rows=rows, notes=files.notes + source.notes)
