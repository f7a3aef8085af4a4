"""Reading a stored result. docs/result-format.md describes what it holds."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import fsspec
import numpy as np
import zarr
from pydantic import TypeAdapter

from kflock.config import Config, validate
from kflock.errors import InputError
from kflock.faults import reading_from
from kflock.results.model import Clusters, Model
from kflock.results.store.migration import reading_of_format_1
from kflock.results.store.snapshot import ROOT, Snapshot, lost_chunk
from kflock.sources.folders import is_matched
from kflock.sources.preprocessing.preparation import Preparation
from kflock.sources.reading import Reading
from kflock.sources.source import InputSchema
from kflock.storage import Place

FORMAT_VERSION = 2
CLUSTER_ARRAYS = ("centers", "sizes", "weights", "costs", "medoid_rows")
CLUSTER_ATTRIBUTES = ("inertia", "n_iter", "converged", "passes", "history")


def _read_root(place: Place) -> bytes:
    try:
        return (place / ROOT).read()
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return b""


def _parse_root(root: bytes) -> dict[str, Any] | None:
    try:
        metadata: dict[str, Any] = json.loads(root)
        return metadata if "kflock" in metadata["attributes"]["versions"] else None
    except ValueError, KeyError, TypeError:
        return None


def root_metadata(place: Place) -> dict[str, Any] | None:
    """Returns the result's consolidated metadata, or None if no kflock result is there."""
    return _parse_root(_read_root(place))


def chunk_keys(name: str, node: dict[str, Any]) -> Iterator[str]:
    """Lists the files of an array with this metadata. One with no dimensions keeps its value as its fill."""
    if node["node_type"] == "array" and node["shape"]:
        separator = node["chunk_key_encoding"]["configuration"]["separator"]
        chunks = node["chunk_grid"]["configuration"]["chunk_shape"]
        for index in np.ndindex(*(math.ceil(size / chunk) for size, chunk in zip(node["shape"], chunks, strict=True))):
            yield f"{name}/{separator.join(['c', *map(str, index)])}"


def nodes_of(metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the metadata of every array and group below a root, by name."""
    nodes: dict[str, dict[str, Any]] = (metadata.get("consolidated_metadata") or {}).get("metadata", {})
    return nodes


def first_lost_chunk(place: Place, metadata: dict[str, Any]) -> str | None:
    """Names a file that the result with this metadata should have but lacks, if there is one."""
    files = place.files()
    keys = (key for name, node in nodes_of(metadata).items() for key in chunk_keys(name, node))
    return next((key for key in keys if not files.get(key, {}).get("size")), None)


class RowStream:
    """Gives any number of rows at a time, from arrays of whatever lengths."""

    def __init__(self, stretches: Iterator[Any]) -> None:
        self._stretches = stretches
        self._held = next(self._stretches)

    def take(self, count: int) -> Any:
        """Returns the next rows."""
        parts = [self._held]
        while sum(map(len, parts)) < count:
            parts.append(next(self._stretches))
        joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
        self._held = joined[count:]
        return joined[:count]


class StoredResult:
    """A result that is open for reading: a fit, a prediction or a sweep."""

    def __init__(self, place: Place, group: Any) -> None:
        self.place = place
        self._group = group
        self.attributes: dict[str, Any] = group.attrs.asdict()

    def __contains__(self, name: str) -> bool:
        return name in self._group

    @property
    def is_sweep(self) -> bool:
        """Whether it holds several runs."""
        return "runs" in self.attributes

    def fit(self) -> StoredResult:
        """Returns this result or, for a sweep, its best run."""
        return StoredResult(self.place / "best", self._group["best"]) if self.is_sweep else self

    def array(self, name: str) -> Any:
        """Returns one of the Zarr arrays, unread."""
        return self._group[name]

    def read(self, name: str) -> Any:
        """Reads a small array, or returns None if the result has no such."""
        with reading_from(self.place / name):
            return self._group[name][...] if name in self else None

    def stream(self, name: str) -> RowStream:
        """Streams an array of one value a row, in the input's order, a chunk at a time."""
        array = self.array(name)

        def stretches() -> Iterator[Any]:
            for index in np.ndindex(*array.cdata_shape):
                with reading_from(self.place / name):
                    yield array.blocks[index].ravel()

        return RowStream(stretches())

    def require_free(self, target: Place, overwrite: bool) -> None:
        """Refuses to write something derived from this result over its input, or unasked over any file."""
        if not target.exists():
            return
        source = self.attributes["config"]["input"]["path"]
        if (
            f"{target}/".startswith(f"{source}/")
            or is_matched(target, source)
            or ("://" not in source and Place.of(source).holds(target))
        ):
            raise InputError(f"{target} is this result's input, which is never overwritten. Choose another name.")
        if not overwrite:
            raise InputError(f"{target} exists. Choose another name, or replace it with --overwrite.")

    def settings(self) -> Config:
        """Returns the config that made it."""
        return validate(Config, self.attributes["config"])

    def reading(self) -> Reading:
        """Returns how the input was read."""
        if self.attributes["format_version"] == 1:
            return reading_of_format_1(self.settings().input, self.attributes["input"], self.read("feature"))
        return TypeAdapter(Reading).validate_python(self.attributes["input"]["reading"])

    def model(self) -> Model:
        """Reads everything but the rows."""
        attributes = self.attributes
        names = self.read("feature")
        settings = self.settings()
        clusters = Clusters(
            **{name: self.read(name) for name in CLUSTER_ARRAYS},
            **{name: attributes[name] for name in CLUSTER_ATTRIBUTES},
        )
        fill, shift, spread, idf = (self.read(f"preparation/{name}") for name in ("fill", "shift", "spread", "idf"))
        preparation = Preparation(
            settings.input.missing, settings.input.scale, attributes["input"]["masked"], fill, shift, spread
        )
        schema = InputSchema(None if names is None else names.tolist(), clusters.centers.shape[1], self.reading(), idf)
        return Model(settings, schema, preparation, clusters)


def _inside_zip(archive: Place) -> Place:
    """The outermost Zarr group in a zip file, which may hold its folder or just its files."""
    top = Place(fsspec.filesystem("zip", fo=fsspec.core.OpenFile(archive.fs, archive.path)), "")
    roots = [name for name in top.files() if name.rpartition("/")[2] == ROOT]
    return Place(top.fs, min(roots, key=len, default="").rpartition("/")[0])


def _find_root(place: Place) -> tuple[Place, bytes]:
    """Where the root group of this folder or zip file lies, and its metadata."""
    root = _read_root(place)
    if not root and place.name.lower().endswith(".zip") and place.exists():
        place = _inside_zip(place)
        root = _read_root(place)
    return place, root


def is_result(place: Place) -> bool:
    """Says whether `open_result` would find a kflock result there."""
    return _parse_root(_find_root(place)[1]) is not None


def open_result(url: str | Place, storage_options: Mapping[str, Any] | None = None) -> StoredResult:
    """Opens a result, and checks that it is whole. Its arrays give what they held at this moment, or an error."""
    given = url if isinstance(url, Place) else Place.of(url, storage_options)
    with reading_from(given):
        place, root = _find_root(given)
        if not (metadata := _parse_root(root)):
            problem = "is not a kflock result, or is damaged" if given.exists() else "does not exist"
            raise InputError(f"{given} {problem}. Give the output path of a finished run.")
        if (version := metadata["attributes"]["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{given} has format version {version}, but this kflock reads up to {FORMAT_VERSION}. Upgrade kflock."
            )
        snapshot = Snapshot(place, root)
        if not place.on_web and (lost := first_lost_chunk(place, metadata)):
            snapshot.require_unchanged()
            raise lost_chunk(given, lost)
        return StoredResult(place, zarr.open_group(snapshot, mode="r", zarr_format=3))
