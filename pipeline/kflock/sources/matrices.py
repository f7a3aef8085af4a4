"""Arrays with no names: .npy, .npz, plain Zarr arrays and the examples."""

import functools
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from kflock.arrays import Matrix, is_sparse
from kflock.engine import Input
from kflock.errors import InputError
from kflock.sources.files import Files
from kflock.sources.names import Finder
from kflock.sources.npz import pieces_of
from kflock.sources.parts import NpyFile, Parts, SparseParts, Spool
from kflock.sources.source import (
    MOST_FEATURES,
    MOST_SPARSE_FEATURES,
    Request,
    Source,
    refuse_settings,
    require_shape,
)
from kflock.storage import Place

_BLOB_CELLS = 1 << 18  # made at a time


def _as_rows(values: Any) -> Any:
    return values if values.ndim == 2 else values[:, None]


def require_numbers(array: Any, what: object) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} holds {array.dtype} values, not real numbers.")
    if len(array.shape) not in (1, 2):
        raise InputError(
            f"{what} has {len(array.shape)} dimensions, not rows and columns. "
            "Reshape it, or store it as Zarr and set input.feature_dims."
        )


def _pick(columns: Any, values: Matrix) -> Matrix:
    picked = values[:, columns]
    return picked.toarray().ravel() if is_sparse(picked) and isinstance(columns, int) else picked


def _columns_of(values: Any, columns: int | list[int]) -> Any:
    if not isinstance(values, Parts):
        return values[:, columns]
    pick = functools.partial(_pick, columns)
    if isinstance(values, SparseParts) and isinstance(columns, list):
        return SparseParts([values], len(columns), values.dtype, values.nnz, pick)
    return Parts([values], np.shape(columns), values.dtype, pick)


def from_matrix(values: Any, request: Request, what: object, names: list[str] | None = None) -> Source:
    """Applies the settings that choose columns."""
    width = values.shape[1]
    refuse_settings(request, "text_column encoding delimiter decimal header", "arrays")
    require_shape(values.shape, what, MOST_SPARSE_FEATURES if hasattr(values, "nnz") else MOST_FEATURES)
    finder = Finder(names or [str(place) for place in range(width)], bool(names), what, request)
    weight, id_column, chosen = finder.setting("weight_column"), finder.setting("id_column"), finder.asked()
    if chosen is None:
        unwanted = {weight, id_column, *finder.excluded()}
        chosen = [column for column in range(width) if column not in unwanted]
    if not chosen:
        raise InputError(f"No column of {what} is left to cluster. Check input.columns and input.exclude.")
    rows = Input(
        values if chosen == list(range(width)) else _columns_of(values, chosen),
        None if weight is None else _columns_of(values, weight),
        [names[column] for column in chosen] if names else None,
    )
    return Source(rows, None if id_column is None else _columns_of(values, id_column))


def _joined(parts: list[Any], places: list[Place]) -> tuple[int, Any]:
    """The width and type that the files share."""
    for part, place in zip(parts, places, strict=True):
        require_numbers(part, place)
        if part.shape[1:] != parts[0].shape[1:] or is_sparse(part) != is_sparse(parts[0]):
            raise InputError(
                f"{places[0]} has shape {parts[0].shape} but {place} has {part.shape}: their columns differ."
            )
    return (*parts[0].shape, 1)[1], np.result_type(*(part.dtype for part in parts))


def read_npy(files: Files, request: Request) -> Source:
    refuse_settings(request, "array feature_dims", ".npy files")
    parts = [NpyFile.open(place) for place in files.places]
    width, dtype = _joined(parts, files.places)
    return from_matrix(Parts(parts, (width,), dtype, _as_rows), request, files.root)


def read_npz(files: Files, request: Request) -> Source:
    refuse_settings(request, "feature_dims", ".npz files")
    spool, parts, firsts, cells = Spool(request.spool), [], [], 0
    for place in files.places:
        for number, piece in enumerate(pieces_of(place, request.settings.array)):
            firsts += [piece[:0]] * (number == 0)
            parts.append(spool.keep(piece))
            cells += piece.size
    width, dtype = _joined(firsts, files.places)
    values = (
        SparseParts(parts, width, dtype, cells) if is_sparse(firsts[0]) else Parts(parts, (width,), dtype, _as_rows)
    )
    return from_matrix(values, request, files.root)


class _Blobs:
    """One stretch of the example, made when it is read."""

    def __init__(self, means: Any, key: tuple[int, int], rows: int) -> None:
        self._means, self._key, self.shape = means, key, (rows, means.shape[1])

    def __getitem__(self, rows: slice) -> Any:
        rng = np.random.default_rng(self._key)
        clusters = rng.integers(len(self._means), size=self.shape[0])
        return rng.standard_normal((rows.stop, self.shape[1]), np.float32)[rows] + self._means[clusters[rows]]


def read_example(url: str, request: Request) -> Source:
    refuse_settings(request, "array feature_dims", "the examples")
    address = urlsplit(url)
    if address.netloc == "digits" and not address.query:
        from sklearn.datasets import load_digits

        digits = load_digits()
        return from_matrix(digits.data, request, url, list(digits.feature_names))
    sizes, asked = {"rows": 100_000, "features": 2, "clusters": 8, "seed": 0}, dict(parse_qsl(address.query))
    try:
        rows, features, clusters, seed = (int(float(asked.pop(name, size))) for name, size in sizes.items())
    except (ValueError, OverflowError):
        rows = 0
    if address.netloc != "blobs" or asked or not rows or min(rows, features, clusters, seed + 1) < 1:
        raise InputError(
            f"The examples are example://digits and example://blobs?rows=1000&features=2&clusters=8, not {url}."
        )
    if rows * features > 1e11 or features * clusters > 1e8:
        raise InputError("example://blobs makes at most 1e11 cells, and 1e8 of centres.")
    means = np.random.default_rng(seed).uniform(-10, 10, (clusters, features)).astype(np.float32)
    step = max(_BLOB_CELLS // features, 1)
    parts = [_Blobs(means, (seed + 1, start), min(step, rows - start)) for start in range(0, rows, step)]
    return from_matrix(Parts(parts, (features,), np.float32), request, url)
