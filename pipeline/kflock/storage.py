"""Files and folders, local or behind any fsspec URL."""

import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import parse_qsl

import fsspec
from fsspec.implementations.local import LocalFileSystem

from kflock.config.secrets import public_url, redact, remember
from kflock.errors import InputError
from kflock.faults import true_error

_LONGEST_NAME = 255  # characters, on every usual file system
_SYNC_SECONDS = 0.2  # between syncs of a growing file: a small one is done before the first


@dataclass(frozen=True)
class Place:
    """A file or folder. The steps of its path are parted by /, on Windows too."""

    fs: Any
    path: str

    @staticmethod
    def of(url: str, storage_options: Mapping[str, Any] | None = None) -> Place:
        """Returns the place that a path or URL names."""
        remember([url, storage_options])
        try:
            if "://" not in url:  # fsspec would read "::" in a file's name as a chain of URLs
                path = os.path.normpath(Path(url).expanduser().absolute())
                if "\0" in path or max(map(len, PurePath(path).parts)) > _LONGEST_NAME:
                    raise ValueError(f"a name may have at most {_LONGEST_NAME} characters, and no NUL")
                return Place(fsspec.filesystem("file"), PurePath(path).as_posix())
            fs, path = fsspec.core.url_to_fs(url, use_listings_cache=False, **(storage_options or {}))
        except (ImportError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(redact(f"Cannot open {public_url(url)}: {error}")) from None
        return Place(fs, path if "?" in path else path.rstrip("/"))

    def __truediv__(self, name: object) -> Place:
        path, query = self._path_and_query
        return replace(self, path=f"{path.rstrip('/')}/{name}{query}" if path else str(name))

    def __str__(self) -> str:
        return self.path if self.local else public_url(self.fs.unstrip_protocol(self.path))

    @property
    def local(self) -> bool:
        """Whether this is on the machine's own file system."""
        return isinstance(self.fs, LocalFileSystem)

    @property
    def on_web(self) -> bool:
        """Whether this is on a web server, which cannot be asked what a folder holds."""
        return "http" in self.fs.protocol

    @property
    def _path_and_query(self) -> tuple[str, str]:
        path, mark, query = self.path.partition("?") if self.on_web else (self.path, "", "")
        return path, mark + query

    @property
    def name(self) -> str:
        """The last step of the path."""
        return (self.path if self.local else self.path.partition("?")[0]).rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> Place:
        """The folder that holds this. The top is its own parent."""
        if self.local:
            return replace(self, path=PurePath(self.path).parent.as_posix())
        path, query = self._path_and_query
        if self.on_web and "/" not in path.partition("://")[2]:  # above its host, a name would be another host's
            return self
        return replace(self, path=(path.rpartition("/")[0] or self.fs.root_marker) + query)

    def resolved(self) -> Place:
        """The same place, by a path through no link."""
        return replace(self, path=PurePath(os.path.realpath(self.path)).as_posix()) if self.local else self

    def exists(self) -> bool:
        """Says whether there is such a file or folder."""
        try:  # fsspec's own `exists` may take an outage for absence
            self.fs.info(self.path)
        except (FileNotFoundError, NotADirectoryError) as error:
            if (cause := true_error(error)) is not error:
                raise cause from None
            return False
        return True

    def holds(self, other: Place) -> bool:
        """Whether the other is this, or lies inside it."""
        if self.local and other.local:
            return PurePath(other.resolved().path).is_relative_to(self.resolved().path)
        return f"{other}/".startswith(f"{str(self).rstrip('/')}/")

    def _entries(self) -> list[dict[str, Any]]:
        """What this folder holds. A folder made in an S3 console is an empty object, which lists itself."""
        try:
            return [info for info in self.fs.ls(self.path, detail=True) if info["name"] != f"{self.path}/"]
        except FileNotFoundError:
            return []

    def names(self) -> list[str]:
        """The names of what this folder holds. A file gives its own."""
        return [info["name"].rstrip("/").rpartition("/")[2] for info in self._entries()]

    def files(self) -> dict[str, dict[str, Any]]:
        """Lists every file in this folder and below, by relative path."""
        found = self.fs.find(self.path, detail=True) if self.fs.async_impl else dict(self._walk())
        start = (self / "").path
        return {
            path.removeprefix(start): info
            for path, info in found.items()
            if path.startswith(start) and not path.endswith("/")
        }

    def _walk(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Cloud stores list all files at once. For others, fsspec would take a failure for an empty folder."""
        for info in self._entries():
            if info["type"] != "directory":
                yield info["name"], info
            elif not info.get("islink") and (path := info["name"].rstrip("/")) != self.path:
                yield from replace(self, path=path)._walk()

    def read(self) -> bytes:
        """Returns the whole file."""
        return bytes(self.fs.cat_file(self.path))

    @contextmanager
    def writing(self) -> Iterator[Any]:
        """Opens a binary file that takes this one's place only once it is whole."""
        with self._writing_locally() if self.local else self._uploading() as file:
            yield file

    @contextmanager
    def _writing_locally(self) -> Iterator[Any]:
        partial = Path(self.parent.path, f".{self.name}.{os.urandom(4).hex()}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file, _syncing(partial):
                yield file
            sync(partial)
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    @contextmanager
    def _uploading(self) -> Iterator[Any]:
        file = self.fs.open(self.path, "wb", autocommit=False)
        try:
            with file:
                yield file
            file.commit()
        except BaseException:
            with suppress(Exception):  # the first error says more
                file.discard()  # or S3 would keep, and bill, the parts that it has
            raise

    def write(self, content: bytes) -> None:
        """Replaces the file, whole or not at all."""
        with self.writing() as file:
            file.write(content)

    def write_unsynced(self, content: Any) -> None:
        """Writes a new file that nobody needs after a kill, which is quicker than `write`."""
        if self.local:
            Path(self.parent.path).mkdir(parents=True, exist_ok=True)
            Path(self.path).write_bytes(content)
        else:
            self.write(content)

    def move_to(self, target: Place) -> None:
        """Moves a local file, or copies one on a store that cannot rename."""
        if self.local:
            Path(target.parent.path).mkdir(parents=True, exist_ok=True)
            self.fs.mv(self.path, target.path)
        else:
            self.fs.cp_file(self.path, target.path)

    def remove(self) -> None:
        """Removes this with all that it holds. fsspec's `rm` would take brackets in a name for a pattern."""
        if self.local and Path(self.path).is_dir():
            shutil.rmtree(self.path, ignore_errors=True)
            return
        for file in [self] if self.local else [self / name for name in self.files()] or [self]:
            with suppress(FileNotFoundError, NotADirectoryError):
                self.fs.rm_file(file.path)

    def zarr_store(self, read_only: bool = False) -> Any:
        """Returns this folder as a Zarr store."""
        import zarr.storage

        if self.local:
            return zarr.storage.LocalStore(self.path, read_only=read_only)
        fs = self.fs
        (path, query) = self._path_and_query
        if query:  # Zarr would put its keys after it
            fs = type(fs)(**fs.storage_options | {"params": parse_qsl(query[1:], keep_blank_values=True)})
        return zarr.storage.FsspecStore.from_mapper(fs.get_mapper(path), read_only=read_only)


def sync(path: str | Path) -> None:
    """Makes a local file or folder survive a power cut."""
    with suppress(PermissionError):  # Windows opens no folder, and syncs only what is open for writing
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _syncing(path: Path) -> Iterator[None]:
    """Sends a growing file to the disk while it is written, so that the last sync has little to wait for."""
    written = threading.Event()

    def keep_up() -> None:
        while not written.wait(_SYNC_SECONDS):
            sync(path)

    with ThreadPoolExecutor(1, "kflock-sync") as pool:
        syncs = pool.submit(keep_up)
        try:
            yield
        finally:
            written.set()
        syncs.result()  # raises its error, which the system would not report to a later sync


def natural_order(name: str) -> list[tuple[int, str]]:
    """Returns a sort key that puts part2 before part10."""
    return [(int(part), "") if place % 2 else (0, part) for place, part in enumerate(re.split("([0-9]+)", name))]
