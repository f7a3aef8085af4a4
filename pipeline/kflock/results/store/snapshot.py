"""A Zarr store that gives one stored result as it was when it was opened, or else an error."""

import asyncio
from typing import Any, override

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import MemoryStore

from kflock.errors import InputError, RunError
from kflock.faults import reading_from
from kflock.storage import Place

ROOT = "zarr.json"


def lost_chunk(place: Place, key: str) -> InputError:
    """Returns the error for a result that lacks one of its files."""
    return InputError(f"{place} is damaged: {key} is lost. Restore it from a copy, or run the job again.")


class Snapshot(MemoryStore):
    """Holds the consolidated root, and fetches chunks.

    Zarr alone would read a chunk that an overwrite has deleted as its fill value, and one that a second overwrite has
    put under the same name as if it were the first. The root changes before either, so each read checks it.
    """

    def __init__(self, place: Place, root: bytes) -> None:
        super().__init__({ROOT: default_buffer_prototype().buffer.from_bytes(root)}, read_only=True)
        self._place = place
        self._root = root

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._place, self._root)

    def _read(self, key: str) -> bytes | None:
        with reading_from(self._place):
            try:
                return (self._place / key).read()
            except FileNotFoundError, NotADirectoryError:
                return None

    def require_unchanged(self) -> None:
        """Refuses to go on if the result is no longer the one that was opened."""
        if self._read(ROOT) != self._root:
            raise RunError(f"{self._place} was replaced or removed while it was being read. Read it again.")

    @override
    def get_sync(
        self, key: str, *, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if "/" not in key or key.endswith(ROOT):  # metadata, all of which the root has
            return super().get_sync(key, prototype=prototype, byte_range=byte_range)
        assert byte_range is None  # a compressed chunk is read whole
        content = self._read(key)
        self.require_unchanged()
        if not content:
            raise lost_chunk(self._place, key)
        return (prototype or default_buffer_prototype()).buffer.from_bytes(content)

    @override
    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return await asyncio.to_thread(self.get_sync, key, prototype=prototype, byte_range=byte_range)
