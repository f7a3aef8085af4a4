"""Reads .npy and .npz files. Several are stacked along their first axis."""

from dataclasses import replace
from typing import Any

import numpy as np

from kflock.arrays import is_sparse
from kflock.errors import InputError
from kflock.sources.arrays.matrices import from_matrix, require_numbers
from kflock.sources.arrays.npy import NpyFile
from kflock.sources.arrays.npz import pieces_of
from kflock.sources.files import Files
from kflock.sources.parts import Parts, SparseParts
from kflock.sources.source import Request, Source


def _as_rows(values: Any) -> Any:
    return values if values.ndim == 2 else values[:, None]


def _common_type(firsts: list[Any], files: Files) -> Any:
    """The type that holds the values of every file. Refuses files whose other axes differ."""
    for first, file in zip(firsts, files.files, strict=True):
        require_numbers(first, file)
        if first.shape[1:] != firsts[0].shape[1:] or is_sparse(first) != is_sparse(firsts[0]):
            raise InputError(
                f"{files.files[0]} has shape {firsts[0].shape} but {file} has {first.shape}: their columns differ."
            )
    return np.result_type(*{first.dtype for first in firsts})


def _from_dense(parts: list[Any], dtype: Any, files: Files, request: Request) -> Source:
    trailing = parts[0].shape[1:]
    if len(trailing) < 2 and request.settings.feature_dims is None:
        return from_matrix(Parts(parts, trailing or (1,), dtype, _as_rows), request, files.root)
    from kflock.sources.arrays.cubes import read_cube
    from kflock.sources.arrays.stored import StoredArray

    return read_cube({"values": StoredArray.unnamed(Parts(parts, trailing, dtype))}, ["values"], request, files.root)


def read_npy(files: Files, request: Request) -> Source:
    """Reads .npy files where they lie."""
    request.refuse_settings(("array",), ".npy files")
    parts = [NpyFile.open(place) for place in files.places]
    source = _from_dense(parts, _common_type(parts, files), files, request)
    return replace(source, rows=replace(source.rows, remote=not files.places[0].local))


def read_npz(files: Files, request: Request) -> Source:
    """Unpacks .npz files into the spool."""
    parts = []
    firsts = []
    cells = 0
    for place in files.places:
        for number, piece in enumerate(pieces_of(place, request.settings.array)):
            if not number:
                firsts.append(piece[:0].copy())
            parts.append(request.spool.keep(piece))
            cells += piece.size
    dtype = _common_type(firsts, files)
    if not is_sparse(firsts[0]):
        return _from_dense(parts, dtype, files, request)
    request.refuse_settings(("feature_dims",), "sparse matrices")
    return from_matrix(SparseParts(parts, firsts[0].shape[1], dtype, cells), request, files.root)
