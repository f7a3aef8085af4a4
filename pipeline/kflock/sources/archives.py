"""Unpacks zip and tar archives, so that their files are read like a folder's."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from kflock.errors import InputError, RunError
from kflock.sources import formats
from kflock.storage import Place


def _members(archive: Place, format_name: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of each file. A link in an archive only repeats one of them."""
    if format_name == formats.ZIP:
        with archive.fs.open(archive.path, "rb") as file, zipfile.ZipFile(file) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, zipped.open(entry)
        return
    with formats.open_bytes(archive) as (file, _), tarfile.open(fileobj=file, mode="r|") as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content


def unpack(archive: Place, format_name: str, folder: Path) -> None:
    """Writes an archive's files into a new folder, and never outside it."""
    folder.mkdir()
    for name, size, content in _members(archive, format_name):
        steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".", "..")]
        target = folder.joinpath(*(step.replace(":", "_") for step in steps))  # Windows takes C: for a drive
        if target.exists():
            raise InputError(f"{archive} holds two files named {name}. Unpack it, and keep the right one or both.")
        if size > shutil.disk_usage(folder).free:
            raise RunError(f"{folder.parent} has no room to unpack {archive}. Point TMPDIR at a larger disk.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with content, target.open("wb") as file:
            shutil.copyfileobj(content, file)
