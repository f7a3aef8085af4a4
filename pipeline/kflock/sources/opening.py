"""From a path to rows, whatever the format. Each format's libraries are imported only when it is met."""

from typing import Any

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources import matrices
from kflock.sources.files import Files, find_files
from kflock.sources.names import listing
from kflock.sources.source import Request, Source
from kflock.storage import Place, reading

_PACKING = {"_FillValue", "missing_value", "nodata", "scale_factor", "add_offset"}


def locate(settings: InputSettings) -> Files | None:
    """The input's files; an example has none."""
    if settings.path.startswith("example://"):
        return None
    place = Place.of(settings.path, settings.storage_options)
    with reading(place):
        return find_files(place)


def open_source(files: Files | None, request: Request) -> Source:
    if files is None:
        return matrices.read_example(request.settings.path, request)
    readers = {"zarr": _read_zarr, "netcdf": _read_netcdf, "npy": matrices.read_npy, "npz": matrices.read_npz}
    with reading(files.root):
        return readers.get(files.format, _read_table)(files, request)


def _read_table(files: Files, request: Request) -> Source:
    from kflock.sources.tabular import read_table

    return read_table(files, request)


def _read_netcdf(files: Files, request: Request) -> Source:
    from kflock.sources import cubes

    if len(files.places) > 1:
        raise InputError(
            f"{files.root} holds {len(files.places)} NetCDF files. Name one, or join them into one Zarr store."
        )
    return cubes.read_cube(cubes.open_netcdf(files.places[0]), request, files.root)


def _has_dims(array: Any) -> bool:
    return bool(getattr(array.metadata, "dimension_names", None)) or "_ARRAY_DIMENSIONS" in array.attrs


def _read_zarr(files: Files, request: Request) -> Source:
    import zarr

    from kflock.sources.lazy import from_zarr

    place, settings = files.root, request.settings
    node = zarr.open(place.zarr_store(read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        arrays = {(settings.array or ["values"])[0]: node}
    else:
        arrays = {name: each for name, each in node.members(max_depth=None) if isinstance(each, zarr.Array)}
        if (
            arrays
            and all(_has_dims(each) or not each.ndim for each in arrays.values())
            and "/" not in "".join(settings.array or "")
        ):
            from kflock.sources import cubes

            return cubes.read_cube(cubes.open_zarr_group(place), request, place)
        if not set(names := settings.array or arrays) <= set(arrays) or (len(names) != 1 and not settings.array):
            raise InputError(f"{place} holds the arrays [{listing(sorted(arrays))}]. Name one as input.array.")
        arrays = {name: arrays[name] for name in names}
    first, *others = arrays.values()
    if others or first.ndim > 2 or settings.feature_dims is not None or _PACKING & set(first.attrs):
        from kflock.sources import cubes

        return cubes.read_cube(cubes.wrap_zarr_arrays(arrays), request, place)
    matrices.require_numbers(first, place)
    values = from_zarr(first)
    return matrices.from_matrix(values if values.ndim == 2 else values[:, None], request, place)
