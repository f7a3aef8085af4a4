"""Cubes: arrays in which some dimensions make a row's features, and each cell of the others is a row."""

import itertools
import math
import os
import posixpath
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from kflock.errors import InputError
from kflock.sources.arrays import cf, times
from kflock.sources.arrays.lazy import from_zarr
from kflock.sources.arrays.matrices import from_matrix, require_numbers
from kflock.sources.arrays.stored import Arrays, StoredArray, open_netcdf, open_zarr, with_every_chunk_required
from kflock.sources.files import Files
from kflock.sources.names import listing
from kflock.sources.source import Coordinate, Grid, Request, Source

_SLAB_BYTES = 32e6  # of whole rows, read at a time


def read_zarr(files: Files, request: Request) -> Source:
    """Reads a Zarr array, or some arrays of a group."""
    arrays, chosen = open_zarr(files.places[0], request.settings.array)
    arrays |= {name: with_every_chunk_required(arrays[name], files.infos) for name in chosen}
    array = arrays[chosen[0]]
    require_numbers(array.values, files.root)
    if len(chosen) > 1 or array.has_dims or len(array.dims) > 2 or request.settings.feature_dims is not None:
        return read_cube(arrays, chosen, request, files.root)
    values = cf.decoded(from_zarr(array.values), array, request.missing_values)
    return from_matrix(values if values.ndim == 2 else values[:, None], request, files.root)


def read_netcdf(files: Files, request: Request) -> Source:
    """Reads some arrays of a NetCDF or HDF5 file."""
    if len(files.files) > 1:
        raise InputError(
            f"{files.root} holds {len(files.files)} NetCDF files. Name one, or join them into one Zarr store."
        )
    arrays, chosen = open_netcdf(files.places[0], request.settings.array)
    return read_cube(arrays, chosen, request, files.root)


def _feature_dims(arrays: list[StoredArray], request: Request, what: object) -> list[str]:
    dims = list(dict.fromkeys(dim for array in arrays for dim in array.dims))
    asked = request.settings.feature_dims
    if asked is None:
        if len(dims) <= 2:
            return dims[1:] if len(arrays) == 1 else []
        if arrays[0].has_dims:
            example = "band" if "band" in dims else dims[-1]
            raise InputError(
                f"{what} has the dimensions {listing(dims)}. Say which make a row's features, as in "
                f"input.feature_dims: [{example}], or [] for one from each array."
            )
        shape = tuple(arrays[0].values.shape)
        raise InputError(
            f"{what} has the shape {shape}. Say which axes make a row's features, by their positions from 0, as in "
            f"input.feature_dims: [{int(np.argmin(shape))}]."
        )
    found = [dims[dim] if isinstance(dim, int) and -len(dims) <= dim < len(dims) else str(dim) for dim in asked]
    if not set(found) < set(dims) or len(set(found)) < len(found):
        raise InputError(
            f"input.feature_dims must be some, not all, of {listing(dims)}, or their positions from 0; "
            f"it is {list(asked)}."
        )
    return found


def _slabs(array: StoredArray, dims: list[str], row_bytes: int) -> dict[str, int]:
    """Chunks that each hold a range of whole rows, cut along the stored chunks where those are not too large."""
    chunks = {}
    room = max(int(_SLAB_BYTES / row_bytes), 1)
    for dim in reversed(dims):
        step = array.chunks.get(dim, 1)
        chunks[dim] = max(min(room // step * step or room, array.sizes[dim]), 1)
        room //= array.sizes[dim]
    return chunks


def _read(values: Any, key: Any) -> Any:
    return np.asarray(values[key])


def _lazy(array: StoredArray, chunks: dict[str, int]) -> Any:
    return da.from_array(
        array.values,
        tuple(chunks.get(dim, -1) for dim in array.dims),
        name=f"cube-{os.urandom(8).hex()}",
        getitem=_read,
        fancy=False,
        inline_array=True,
        meta=np.empty((0,) * len(array.dims), array.values.dtype),
    )


def _as_coordinate(stored: StoredArray) -> Coordinate:
    """A coordinate of several dimensions is as large as the map, so it is left as it is stored until it is written."""
    is_small = len(stored.dims) < 2
    dropped = ("_FillValue", "missing_value", "nodata", "coordinates", *(cf.PACKING if is_small else ()))
    attributes = {name: value for name, value in stored.attributes.items() if name not in dropped}
    values = cf.unpack(stored.attributes, np.asarray(stored.values[...])) if is_small else stored.values
    return Coordinate(stored.dims, values, attributes)


def _coordinates(arrays: Arrays, path: str) -> dict[str, Coordinate]:
    """The coordinates and the CRS of an array. Each is in its own group, or else in the nearest above that fits."""
    array = arrays[path]
    steps = path.split("/")[:-1]
    groups = ["/".join(steps[:depth]) for depth in range(len(steps), -1, -1)]
    found = {}
    for name in array.coordinate_names:
        candidates = (arrays.get(posixpath.join(group, name)) for group in groups)
        fitting = (
            each for each in candidates if each and each is not array and each.sizes.items() <= array.sizes.items()
        )
        if stored := next(fitting, None):
            found[name] = _as_coordinate(stored)
    return found


def _ticks(dim: str, size: int, coordinate: Coordinate | None, request: Request) -> list[list[str]]:
    """The names along a feature dimension in three spellings, which differ for times when there is a stored model.

    They are: decoded, moved to the model's year, and undecoded as a result of format 1 has them.
    """
    stored = [str(tick) for tick in (range(size) if coordinate is None else coordinate.values.astype(str))]
    decoded = coordinate and times.as_text(coordinate.values, coordinate.attributes)
    if not decoded or not request.fitted:
        return [decoded or stored] * 3
    return [decoded, times.matched(decoded, request.fitted.names or ()), stored]


def _in_result(dim: str) -> str:
    """A result has dimensions of its own with these two names."""
    return f"{dim}_" if dim in ("cluster", "feature") else dim


def _grid(array: StoredArray, dims: list[str], coordinates: dict[str, Coordinate]) -> Grid:
    coords = {name: each for name, each in coordinates.items() if set(each.dims) <= set(dims)}
    attributes = {name: value for name, value in array.attributes.items() if name.lower() in ("crs", "transform")}
    mappings = (array.attributes.get("grid_mapping"), "spatial_ref", "crs")
    if mapping := next((name for name in mappings if name in coords), None):
        attributes["grid_mapping"] = mapping
    coords = {_in_result(name): each._replace(dims=tuple(map(_in_result, each.dims))) for name, each in coords.items()}
    return Grid(tuple(map(_in_result, dims)), tuple(array.sizes[dim] for dim in dims), coords, attributes)


def _require_one_grid(arrays: Arrays, chosen: list[str], features: list[str]) -> None:
    def grid_of(path: str) -> dict[str, Any]:
        coordinates = _coordinates(arrays, path) if len(chosen) > 1 else {}
        sizes = {dim: size for dim, size in arrays[path].sizes.items() if dim not in features}
        return {dim: coordinates[dim].values.tolist() if dim in coordinates else size for dim, size in sizes.items()}

    first = grid_of(chosen[0])
    for path in chosen[1:]:
        if grid_of(path) != first:
            raise InputError(
                f"{chosen[0]} lies on {arrays[chosen[0]].sizes} and {path} on {arrays[path].sizes}, with other cells. "
                "Choose arrays on one grid."
            )


def read_cube(arrays: Arrays, chosen: list[str], request: Request, what: object) -> Source:
    """Reads the `chosen` arrays, each of which adds its features. The others may be their coordinates."""
    cubes = [arrays[path] for path in chosen]
    features = _feature_dims(cubes, request, what)
    _require_one_grid(arrays, chosen, features)
    first = cubes[0]
    dims = [dim for dim in first.dims if dim not in features]
    if not all(size for cube in cubes for size in cube.values.shape):
        raise InputError(f"{what} is empty: it has no rows.")
    rows = math.prod(first.sizes[dim] for dim in dims)
    row_bytes = sum(math.prod(cube.values.shape) // rows * cube.values.dtype.itemsize for cube in cubes)
    chunks = _slabs(first, dims, row_bytes)

    matrices = []
    spellings: list[list[str]] = [[], [], []]  # of the features' names, as `_ticks` gives them
    for path, cube in zip(chosen, cubes, strict=True):
        own = [dim for dim in features if dim in cube.dims]
        values = cf.decoded(_lazy(cube, chunks), cube, request.missing_values)
        matrices.append(values.transpose([cube.dims.index(dim) for dim in (*dims, *own)]).reshape(rows, -1))
        coordinates = _coordinates(arrays, path)
        prefix = [path] if len(cubes) > 1 or not own else []
        ticks = [_ticks(dim, cube.sizes[dim], coordinates.get(dim), request) for dim in own]
        for way, names in enumerate(spellings):
            names += [" ".join([*prefix, *each]) for each in itertools.product(*(tick[way] for tick in ticks))]

    names, as_fitted, undecoded = spellings
    coordinates = _coordinates(arrays, chosen[0])
    has_ticks = len(cubes) > 1 or (first.has_dims and all(dim in coordinates for dim in features))
    are_named = has_ticks and len(set(names)) == len(names)
    aliases = {name: position for way in (undecoded, as_fitted) for position, name in enumerate(way)}
    matrix = da.concatenate(matrices, axis=1)
    source = from_matrix(matrix, request, what, *((names, aliases) if are_named else ()))
    if len(dims) > 1 or request.settings.feature_dims is not None:
        return replace(source, grid=_grid(first, dims, coordinates), masked=True)
    source = replace(source, masked=first.has_dims)
    if source.ids is None and (ids := coordinates.get(dims[0])):
        decoded = times.as_text(ids.values, ids.attributes)
        reading = replace(source.reading, id_column=dims[0])
        return replace(source, ids=ids.values if decoded is None else np.array(decoded, object), reading=reading)
    return source
