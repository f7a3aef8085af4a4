"""The arrays of a Zarr store or a NetCDF file, as they are stored: nothing is masked or unpacked yet."""

import base64
import posixpath
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from kflock.errors import InputError
from kflock.sources.arrays import classic_netcdf
from kflock.sources.formats import ZARR_MARKS
from kflock.sources.names import listing
from kflock.storage import Place

_DIMENSIONS = "_ARRAY_DIMENSIONS"  # where Zarr v2 has their names
# The attributes of a group that hold for its arrays.
_INHERITED = (
    "crs",
    "transform",
    "coordinates",
    "missing_value",
    "nodata",
)
# What netCDF puts in cells that were never written. Bytes have no value to spare.
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


class StoredArray(NamedTuple):
    """An array and what its store says of it."""

    values: Any  # gives NumPy arrays when sliced
    dims: tuple[str, ...]
    attributes: dict[str, Any]
    chunks: dict[str, int]  # as they are stored, by dimension
    fill: Any = None  # a value that means missing, though no attribute says so
    has_dims: bool = True  # whether the store names them

    @staticmethod
    def unnamed(values: Any) -> StoredArray:
        """Wraps an array that has no names or attributes."""
        return StoredArray(values, tuple(f"dim_{axis}" for axis in range(len(values.shape))), {}, {}, has_dims=False)

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each dimension, by name."""
        return dict(zip(self.dims, self.values.shape, strict=True))

    @property
    def coordinate_names(self) -> list[str]:
        """The names that its coordinates and its CRS may have."""
        names = [*self.dims, *str(self.attributes.get("coordinates", "")).split(), "spatial_ref", "crs"]
        return names + str(self.attributes.get("grid_mapping", "")).split()[:1]


type Arrays = dict[str, StoredArray]  # by path in the store


def _with_inherited(attributes: Any, group_attributes: Any) -> dict[str, Any]:
    return {name: value for name, value in group_attributes.items() if name.lower() in _INHERITED} | dict(attributes)


def from_zarr_array(array: Any, group_attributes: Any = None) -> StoredArray:
    """Describes a Zarr array."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get(_DIMENSIONS)
    dims = tuple(name or f"dim_{axis}" for axis, name in enumerate(names or [None] * array.ndim))
    attributes = _with_inherited(array.attrs.asdict(), group_attributes or {})
    attributes.pop(_DIMENSIONS, None)
    if isinstance(attributes.get("_FillValue"), str):
        with suppress(ValueError):  # xarray's spelling of a float
            (attributes["_FillValue"],) = np.frombuffer(
                base64.b64decode(attributes["_FillValue"], validate=True), "<f8"
            )
    # xarray and GDAL keep nodata as version 2's fill value. Elsewhere 0 and 1 are only what an array was made with.
    fill = array.metadata.fill_value
    means_missing = (array.metadata.zarr_format == 2 and bool(names)) or fill not in (0, 1)
    if array.dtype.kind not in "iuf" or fill is None or np.isnan(fill) or not means_missing:
        fill = None
    return StoredArray(array, dims, attributes, dict(zip(dims, array.chunks, strict=True)), fill, bool(names))


def chunk_keys(array: Any) -> Iterator[str]:
    """The files in its store that a Zarr array has, unless they hold nothing but its fill value."""
    grid = [-(-size // chunk) for size, chunk in zip(array.shape, array.shards or array.chunks, strict=True)]
    for index in np.ndindex(*grid):
        yield posixpath.join(array.path, array.metadata.encode_chunk_key(index))


def with_every_chunk_required(array: StoredArray, files: Container[str]) -> StoredArray:
    """Returns the array so that a chunk which goes missing is an error, if all its chunks are among these files."""
    if array.values.shards or not all(key in files for key in chunk_keys(array.values)):
        return array
    return array._replace(values=array.values.with_config({"read_missing_chunks": False}))


def _zarr_members(group: Any, prefix: str = "", nested: bool = True) -> Arrays:
    import zarr

    arrays = {}
    for name, member in group.members():
        if isinstance(member, zarr.Array):
            arrays[prefix + name] = from_zarr_array(member, group.attrs)
        elif nested:
            arrays |= _zarr_members(member, f"{prefix}{name}/")
    return arrays


def _members_on_web(place: Place, asked: tuple[str, ...] | None) -> Arrays:
    """Without consolidated metadata, a web server tells only of what is asked for by name, or linked from its page."""
    import zarr

    group = zarr.open_group(place.zarr_store(read_only=True), mode="r")
    if group.metadata.consolidated_metadata:
        return _zarr_members(group)
    arrays: Arrays = {}
    waiting = [name.strip("/") for name in asked or place.names() if name not in ("", ".", "..", *ZARR_MARKS)]
    while waiting:
        if (path := waiting.pop()) not in arrays and isinstance(member := group.get(path), zarr.Array):
            arrays[path] = from_zarr_array(member, group.attrs)
            waiting += [posixpath.join(posixpath.dirname(path), name) for name in arrays[path].coordinate_names]
    return arrays


def _members(place: Place, asked: tuple[str, ...] | None, nested: bool = True) -> Arrays:
    """A group's arrays. Where folders can be listed, consolidated metadata is passed over, since it may be stale."""
    import zarr

    if place.on_web:
        return _members_on_web(place, asked)
    group = zarr.open_group(place.zarr_store(read_only=True), mode="r", use_consolidated=False)
    return _zarr_members(group, nested=nested)


def open_zarr(place: Place, asked: tuple[str, ...] | None) -> tuple[Arrays, list[str]]:
    """The arrays of a store, and which to read. One that is named by its own path keeps its coordinates."""
    import zarr

    node = zarr.open(place.zarr_store(read_only=True), mode="r")
    if isinstance(node, zarr.Group):
        arrays = _members(place, asked)
        top = {name: array for name, array in arrays.items() if "/" not in name}
        is_a_dataset = any(array.has_dims for array in top.values())  # whose subgroups are overviews or the like
        return arrays, choose_arrays(top if is_a_dataset and not asked else arrays, asked, place)
    array = from_zarr_array(node)
    if array.has_dims:
        with suppress(FileNotFoundError, PermissionError, zarr.errors.BaseZarrError):  # it stands alone
            beside = _members(place.parent, (place.name,), nested=False)
            if place.name in beside:
                array = array._replace(attributes=beside[place.name].attributes)  # with those of its group
            return beside | {place.name: array}, [place.name]
    return {place.name: array}, [place.name]


def open_netcdf(place: Place, asked: tuple[str, ...] | None) -> tuple[Arrays, list[str]]:
    """The arrays of a NetCDF or HDF5 file, in all its groups, and which to read."""
    import xarray as xr

    raw: dict[str, Any] = dict.fromkeys(
        ("decode_times", "decode_timedelta", "decode_coords", "mask_and_scale", "cache"), False
    )
    file = place.path if place.local else place.fs.open(place.path, "rb")
    unmapped = {}
    if place.fs.cat_file(place.path, start=0, end=3) == b"CDF":
        groups = {"/": xr.open_dataset(file, engine="scipy", chunks=None, **raw)}
        unmapped = classic_netcdf.variables_of(place) if place.local else {}
    else:
        try:
            import h5netcdf  # noqa: F401
        except ImportError:
            raise InputError("NetCDF and HDF5 need an extra: pip install 'kflock[netcdf]'.") from None
        groups = xr.open_groups(file, engine="h5netcdf", phony_dims="sort", chunks=None, **raw)
    arrays = {}
    for path, group in groups.items():
        for name, variable in group.variables.items():
            dims = tuple(map(str, variable.dims))
            has_dims = not any(dim.startswith("phony_dim") for dim in dims)  # or else it is plain HDF5
            fill = (
                _DEFAULT_FILLS.get(variable.dtype.str[1:]) if has_dims and "_FillValue" not in variable.attrs else None
            )
            attributes = _with_inherited(variable.attrs, group.attrs)
            chunks = variable.encoding.get("preferred_chunks", {})
            arrays[posixpath.join(path, str(name))[1:]] = StoredArray(
                unmapped.get(str(name), variable), dims, attributes, chunks, fill, has_dims
            )
    return arrays, choose_arrays(arrays, asked, place)


def choose_arrays(arrays: Arrays, asked: tuple[str, ...] | None, what: object) -> list[str]:
    """The arrays that are asked for, or else the only one that holds data."""
    coordinates = {name for array in arrays.values() for name in str(array.attributes.get("coordinates", "")).split()}

    def holds_data(path: str, array: StoredArray) -> bool:
        name = posixpath.basename(path)
        is_coordinate = array.dims == (name,) or name in coordinates or name.endswith(("_bnds", "_bounds"))
        return array.values.dtype.kind in "biuf" and bool(array.dims) and not is_coordinate

    numeric = sorted(path for path, array in arrays.items() if holds_data(path, array))
    chosen = [path.strip("/") for path in asked] if asked else numeric
    if not set(chosen) <= set(numeric) or (len(chosen) != 1 and not asked):
        raise InputError(f"{what} holds the numeric arrays [{listing(numeric)}]. Name one, or a list, as input.array.")
    return chosen
