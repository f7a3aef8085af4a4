"""Writing a result's arrays and attributes into a staging folder."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import zarr
from numcodecs import Zstd
from zarr.codecs import ZstdCodec

from kflock.arrays import Labels, Singles
from kflock.config import Config
from kflock.config.secrets import public
from kflock.faults import writing_to
from kflock.results.model import Model
from kflock.results.store.stored import CLUSTER_ARRAYS, CLUSTER_ATTRIBUTES, FORMAT_VERSION
from kflock.sources.source import Grid
from kflock.storage import Place
from kflock.version import __version__

_CHUNK_CELLS = 1 << 20  # a few MB
_ZSTD: dict[str, Any] = {"level": 1, "checksum": True}


def common_attributes(config: Config) -> dict[str, Any]:
    """Returns the attributes that every result has: its format, the versions and the config."""
    versions = {"kflock": __version__, **{name: version(name) for name in ("numpy", "numba", "dask", "zarr")}}
    return {"format_version": FORMAT_VERSION, "versions": versions, "config": public(config.model_dump())}


def _plain(value: Any) -> Any:
    """Returns a value as JSON can hold it, which has no NaN."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _row_chunks(shape: Sequence[int]) -> tuple[int, ...]:
    """Returns a shape of chunks that each hold one range of the cells, counted as the rows are."""
    chunks = []
    room = _CHUNK_CELLS
    for size in reversed(shape):
        chunks.append(max(min(room, size), 1))
        room //= max(size, 1)
    return tuple(reversed(chunks))


class Writer:
    """Writes one Zarr group. Its chunk names use `separator`, which tells them from those that it will replace."""

    def __init__(self, place: Place, separator: str) -> None:
        self.place = place
        self._separator = separator
        self._group = zarr.create_group(place.zarr_store(), overwrite=True)
        self._subgroups: set[str] = set()

    def part(self, name: str) -> Writer:
        """Starts a group inside this one, which can be opened on its own."""
        self._require_parent(name)
        return Writer(self.place / name, self._separator)

    def _require_parent(self, name: str) -> None:
        if (parent := name.rpartition("/")[0]) and parent not in self._subgroups:
            self._subgroups.add(parent)
            self._group.create_group(parent)

    def create(self, name: str, shape: Sequence[int], dtype: Any, dims: Sequence[str], **options: Any) -> Any:
        """Creates an empty array."""
        self._require_parent(name)
        options.setdefault("chunks", _row_chunks(shape))
        return self._group.create_array(
            name,
            shape=tuple(shape),
            dtype=str if np.dtype(dtype).kind in "OUST" else dtype,
            dimension_names=list(dims),
            compressors=ZstdCodec(**_ZSTD),
            chunk_key_encoding={"name": "default", "separator": self._separator},
            config={"write_empty_chunks": True},  # so that a lost chunk can be told from an empty one
            **options,
        )

    def put(self, name: str, values: Any, dims: Sequence[str], attributes: dict[str, Any] | None = None) -> None:
        """Writes a whole array, unless it is None."""
        if values is None:
            return
        values = np.array(values, object) if isinstance(values, list) else np.asarray(values)
        values = values.astype(str).astype(object) if values.dtype.kind in "SUM" else values
        fill = {} if values.ndim else {"fill_value": values.item()}  # its one chunk's name has no separator
        array = self.create(name, values.shape, values.dtype, dims, attributes=_plain(attributes or {}), **fill)
        if values.ndim:
            array[...] = values

    def put_encoded_chunk(self, array: Any, number: int, content: bytes) -> None:
        """Stores a chunk of a one-dimensional array, which lacks only its compression."""
        chunk = self.place / array.path / array.metadata.encode_chunk_key((number,))
        chunk.write_unsynced(Zstd(**_ZSTD).encode(content))

    def put_model(self, model: Model) -> dict[str, Any]:
        """Writes a model's arrays, and returns the attributes that go with them."""
        for name in CLUSTER_ARRAYS:
            dims = ["cluster", "feature"] if name == "centers" else ["cluster"]
            self.put(name, getattr(model.clusters, name), dims)
        self.put("feature", model.schema.names, ["feature"])
        self.put("preparation/idf", model.schema.idf, ["feature"])
        for name in ("fill", "shift", "spread"):
            self.put(f"preparation/{name}", getattr(model.preparation, name), ["feature"])
        return common_attributes(model.settings) | {name: getattr(model.clusters, name) for name in CLUSTER_ATTRIBUTES}

    def finish(self, attributes: dict[str, Any]) -> None:
        """Writes the attributes and the consolidated metadata, which makes the group a result."""
        self._group.update_attributes(_plain(attributes))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that version 3 of the format does not name consolidation yet
            zarr.consolidate_metadata(self.place.zarr_store())

    def row_arrays(self, rows: int, block_rows: int) -> RowArrays:
        """Creates the labels and distances, with a chunk for each block so that no two workers write to one."""
        kinds = (("labels", np.int32, -1), ("distances", np.float32, np.nan))
        arrays = [
            self.create(name, [rows], dtype, ["row"], chunks=(block_rows,), fill_value=fill)
            for name, dtype, fill in kinds
        ]
        return RowArrays(self.place, *arrays)

    def put_maps(self, rows: RowArrays, grid: Grid) -> None:
        """Writes the rows' labels and distances in the cube's own shape, with its coordinates."""
        coords = {
            name: each
            for name, each in grid.coords.items()
            if name not in (*CLUSTER_ARRAYS, "labels", "distances", "feature")
        }
        extra = " ".join(name for name in coords if name not in grid.dims)
        attributes = _plain(grid.attributes | ({"coordinates": extra} if extra else {}))
        for name, flat in (("labels", rows.labels), ("distances", rows.distances)):
            array = self.create(
                name, grid.shape, flat.dtype, grid.dims, fill_value=flat.fill_value, attributes=attributes
            )
            start = 0
            for index in np.ndindex(*array.cdata_shape):
                shape = np.minimum(array.chunks, np.array(grid.shape) - np.multiply(index, array.chunks))
                stop = start + int(shape.prod())
                array.blocks[index] = flat[start:stop].reshape(shape)
                start = stop
        for name, coordinate in coords.items():
            self.put(name, coordinate.values, coordinate.dims, coordinate.attributes)


@dataclass(frozen=True)
class RowArrays:
    """A result's labels and distances, which travel to the workers to be filled."""

    place: Place
    labels: Any
    distances: Any

    def put(self, start: int, labels: Labels, distances: Singles) -> None:
        """Writes one block's."""
        with writing_to(self.place):
            self.labels[start : start + len(labels)] = labels
            self.distances[start : start + len(labels)] = distances
