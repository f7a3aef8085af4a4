"""Files and folders, local or behind any fsspec URL."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from kflock.config.secrets import redact, without_credentials
from kflock.errors import InputError, KflockError, RunError

_SYNC_SECONDS = 0.2  # between syncs of a growing file: a small one is done before the first


@dataclass(frozen=True)
class Place:
    fs: Any
    path: str

    @staticmethod
    def of(url: str, storage_options: Mapping[str, Any] | None = None) -> Place:
        try:
            if "://" not in url:  # fsspec would read "::" in a file's name as a chain of URLs
                return Place(fsspec.filesystem("file"), os.path.normpath(Path(url).expanduser().absolute()))
            fs, path = fsspec.core.url_to_fs(url, use_listings_cache=False, **(storage_options or {}))
        except (ImportError, ValueError, TypeError) as error:
            raise InputError(redact(f"Cannot open {url}: {error}")) from None
        return Place(fs, path.rstrip("/"))

    def __truediv__(self, name: object) -> Place:
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.path if self.local else without_credentials(self.fs.unstrip_protocol(self.path))

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.partition("?")[0].rpartition("/")[2] if not self.local else Path(self.path).name

    @property
    def parent(self) -> Place:
        return replace(self, path=self.path.rpartition("/")[0] or "/")

    def exists(self) -> bool:
        try:  # fsspec's own `exists` may take an outage for absence
            self.fs.info(self.path)
        except FileNotFoundError, NotADirectoryError:
            return False
        return True

    def holds(self, other: Place) -> bool:
        """Whether the other is this, or lies inside it."""
        outer, inner = (os.path.realpath(each.path) if each.local else str(each) for each in (self, other))
        return f"{inner}/".startswith(f"{outer.rstrip('/')}/")

    def files(self) -> dict[str, dict[str, Any]]:
        """Every file in this folder and below, by relative path."""
        found = self.fs.find(self.path, detail=True)
        return {path[len(self.path) + 1 :]: info for path, info in found.items() if path.startswith(f"{self.path}/")}

    def names(self) -> list[str]:
        try:
            return [path.rstrip("/").rpartition("/")[2] for path in self.fs.ls(self.path, detail=False)]
        except FileNotFoundError:
            return []

    def read(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    @contextmanager
    def writing(self) -> Iterator[Any]:
        """A binary file that takes this one's place only once it is whole."""
        if not self.local:
            with self.fs.open(self.path, "wb", autocommit=False) as file:
                yield file
            file.commit()
            return
        partial = Path(self.parent.path, f".{self.name}.{os.urandom(4).hex()}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file, _syncing(partial):
                yield file
            sync(partial)
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def write(self, content: bytes) -> None:
        with self.writing() as file:
            file.write(content)

    def create(self, content: bytes) -> None:
        """Raises FileExistsError if anyone else was first."""
        if self.local:
            Path(self.parent.path).mkdir(parents=True, exist_ok=True)
            with Path(self.path).open("xb") as file:
                file.write(content)
        else:
            self.fs.pipe_file(self.path, content, mode="create")

    def move_to(self, target: Place) -> None:
        if self.local:
            Path(target.parent.path).mkdir(parents=True, exist_ok=True)
            self.fs.mv(self.path, target.path)
        else:
            self.fs.cp_file(self.path, target.path)

    def remove(self) -> None:
        """With all that it holds. Not fsspec's `rm`, which would take brackets in a name for a pattern."""
        if self.local and Path(self.path).is_dir():
            import shutil

            shutil.rmtree(self.path, ignore_errors=True)
            return
        for file in [self] if self.local else [self / name for name in self.files()] or [self]:
            with suppress(FileNotFoundError, NotADirectoryError):
                self.fs.rm_file(file.path)

    def zarr_store(self, read_only: bool = False) -> Any:
        import zarr.storage

        if self.local:
            return zarr.storage.LocalStore(self.path, read_only=read_only)
        return zarr.storage.FsspecStore.from_mapper(self.fs.get_mapper(self.path), read_only=read_only)


def sync(path: str | Path) -> None:
    """Have a local file or folder survive a power cut."""
    with suppress(PermissionError):  # Windows opens no folder
        descriptor = os.open(path, os.O_RDONLY)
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
    """Puts part2 before part10."""
    return [(int(part), "") if place % 2 else (0, part) for place, part in enumerate(re.split("([0-9]+)", name))]


def is_outage(error: BaseException) -> bool:
    """Whether the storage failed, rather than what it holds. Cloud clients raise types of their own."""
    remote = type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp", "gcsfs", "azure", "fsspec"))
    return (
        remote
        or isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno is not None)
        or (isinstance(error, ConnectionError | TimeoutError | PermissionError))
    )


@contextmanager
def reading_from(what: object) -> Iterator[None]:
    """Turns whatever a format's library raises into an error that says whose fault it is."""
    try:
        yield
    except KflockError:
        raise
    except Exception as error:
        if is_outage(error) and not isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise RunError(redact(f"Could not read {what}: {error}. Run the same command again later.")) from None
        cause = "" if isinstance(error, PermissionError) else "; it may be damaged"
        raise InputError(redact(f"Could not read {what}{cause}: {error}")) from None


@contextmanager
def writing_to(what: object) -> Iterator[None]:
    try:
        yield
    except KflockError:
        raise
    except Exception as error:
        if not (is_outage(error) or isinstance(error, OSError)):
            raise
        message = f"Could not write {what}: {error}. Nothing stored before is lost; mend that and run this again."
        raise RunError(redact(message)) from None
