"""Arrays with named dimensions, read through xarray: each cell of the other dimensions is a row."""

import base64
import itertools
import math
import numbers
import os
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from kflock.errors import InputError
from kflock.sources.matrices import from_matrix
from kflock.sources.names import listing
from kflock.sources.source import Grid, Request, Source
from kflock.storage import Place

_SLAB_BYTES = 32e6
_TIMES_AS_STORED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
_RAW: dict[str, Any] = _TIMES_AS_STORED | {"mask_and_scale": False, "chunks": None, "cache": False}


def open_zarr_group(place: Place) -> xr.Dataset:
    return xr.open_dataset(place.zarr_store(read_only=True), engine="zarr", consolidated=False, **_RAW)


def open_netcdf(place: Place) -> xr.Dataset:
    file = place.path if place.local else place.fs.open(place.path, "rb")
    if place.fs.cat_file(place.path, start=0, end=3) == b"CDF":
        return xr.open_dataset(file, engine="scipy", **_RAW)
    try:
        import h5netcdf  # noqa: F401
    except ImportError:
        raise InputError("NetCDF and HDF5 need an extra: pip install 'kflock[netcdf]'.") from None
    groups = xr.open_groups(file, engine="h5netcdf", phony_dims="sort", **_RAW)
    dataset = groups.pop("/")
    for path, group in groups.items():
        dataset = dataset.assign({f"{path[1:]}/{name}": array for name, array in group.data_vars.items()})
    return dataset


def _as_variable(array: Any) -> xr.Variable:
    dims = (
        getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or [None] * array.ndim
    )
    attributes = {key: value for key, value in array.attrs.items() if key != "_ARRAY_DIMENSIONS"}
    if isinstance(attributes.get("_FillValue"), str):  # xarray's spelling of a float
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(attributes["_FillValue"]), "<f8")[0]
    values = da.from_array(array, array.chunks, name=False, inline_array=True)
    return xr.Variable([dim or f"dim_{place}" for place, dim in enumerate(dims)], values, attributes)


def wrap_zarr_arrays(arrays: dict[str, Any]) -> xr.Dataset:
    """For arrays that are not laid out as xarray would have them."""
    return xr.Dataset({name: _as_variable(array) for name, array in arrays.items()})


def _decoded(dataset: xr.Dataset) -> xr.Dataset:
    """Raster tools name the fill value `nodata`, which xarray does not know."""
    for attributes in (array.attrs for array in dataset.data_vars.values()):
        if isinstance(nodata := attributes.get("nodata"), numbers.Real) and nodata != attributes.get("_FillValue"):
            attributes.setdefault("missing_value", nodata)
    return xr.decode_cf(dataset, **_TIMES_AS_STORED)


def _chosen_arrays(dataset: xr.Dataset, request: Request, what: object) -> list[xr.DataArray]:
    numeric = [str(name) for name, array in dataset.data_vars.items() if array.dtype.kind in "biuf" and array.ndim]
    numeric = [name for name in numeric if not name.endswith(("_bnds", "_bounds"))]
    names = request.settings.array or numeric
    if not set(names) <= set(numeric) or (len(names) != 1 and not request.settings.array):
        raise InputError(f"{what} holds the numeric arrays [{listing(numeric)}]. Name one, or a list, as input.array.")
    return [dataset[name] for name in names]


def _feature_dims(arrays: list[xr.DataArray], request: Request, what: object) -> list[str]:
    dims, asked = list(dict.fromkeys(str(dim) for array in arrays for dim in array.dims)), request.settings.feature_dims
    if asked is None:
        if len(dims) > 2:
            raise InputError(
                f"{what} has the dimensions {listing(dims)}. Say which make a row's features, as in "
                f"input.feature_dims: [{'band' if 'band' in dims else dims[-1]}], or [] for one from each array."
            )
        return dims[1:] if len(arrays) == 1 else []
    if not set(asked) < set(dims) or len(set(asked)) < len(asked):
        raise InputError(f"input.feature_dims must be some, not all, of {listing(dims)}; it is {list(asked)}.")
    return list(asked)


def _slabs(array: xr.DataArray, dims: list[str], row_bytes: int) -> dict[str, int]:
    """Chunks that each hold a range of whole rows, cut along the stored chunks where those are not too large."""
    stored, chunks, room = array.encoding.get("preferred_chunks", {}), {}, max(int(_SLAB_BYTES / row_bytes), 1)
    for dim in reversed(dims):
        step = stored.get(dim, 1)
        chunks[dim] = max(min(room // step * step or room, array.sizes[dim]), 1)
        room //= array.sizes[dim]
    return chunks


def _feature_names(array: xr.DataArray, dims: list[str], prefix: list[str]) -> list[str]:
    ticks = [array[dim].to_numpy().astype(str).tolist() for dim in dims]
    return [" ".join([*prefix, *each]) for each in itertools.product(*ticks)]


def _grid(dataset: xr.Dataset, array: xr.DataArray, dims: list[str]) -> Grid:
    mapping = array.attrs.get("grid_mapping") or next(
        (name for name in ("spatial_ref", "crs") if name in dataset.variables), None
    )
    coords = {str(name): each.variable for name, each in array.coords.items() if set(each.dims) <= set(dims)}
    if mapping in dataset.variables:
        coords[str(mapping)] = dataset[mapping].variable
    crs = {name: value for name, value in (dataset.attrs | array.attrs).items() if name.lower() in ("crs", "transform")}
    crs |= {"grid_mapping": mapping} if mapping in coords else {}
    return Grid(tuple(dims), tuple(array.sizes[dim] for dim in dims), coords, crs)


def read_cube(dataset: xr.Dataset, request: Request, what: object) -> Source:
    arrays = _chosen_arrays(dataset := _decoded(dataset), request, what)
    features, first = _feature_dims(arrays, request, what), arrays[0]
    dims = [str(dim) for dim in first.dims if dim not in features]
    if odd := [array for array in arrays if set(array.dims) - set(features) != set(dims)]:
        raise InputError(
            f"{first.name} lies on {first.dims}, but {odd[0].name} on {odd[0].dims}. Choose arrays on one grid."
        )
    if not (rows := math.prod(first.sizes[dim] for dim in dims)) or not all(array.size for array in arrays):
        raise InputError(f"{what} is empty: it has no rows.")
    chunks = _slabs(first, dims, sum(array.size // rows * array.dtype.itemsize for array in arrays))
    parts, names = [], []
    for array in arrays:
        own = [dim for dim in features if dim in array.dims]
        slabs = array.variable.chunk(
            chunks | dict.fromkeys(own, -1), name=f"cube-{os.urandom(8).hex()}", inline_array=True
        )
        parts.append(slabs.transpose(*dims, *own).data.reshape(rows, -1))
        names += _feature_names(array, own, [str(array.name)] * (len(arrays) > 1 or not own))
    named = len(set(names)) == len(names) and (len(arrays) > 1 or all(dim in first.coords for dim in features))
    source = from_matrix(da.concatenate(parts, axis=1), request, what, names if named else None)
    if len(dims) > 1 or request.settings.feature_dims is not None:
        return replace(source, grid=_grid(dataset, first, dims))
    if source.ids is None and dims[0] in first.coords:
        return replace(source, ids=first[dims[0]].to_numpy(), id_name=dims[0])
    return source
