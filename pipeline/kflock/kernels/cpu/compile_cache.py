"""Compiled kernels on disk, safe to share among runs and processors.

Numba's own cache numbers its files in an index that nothing locks, and loads whatever it finds under a number. Here a
file is named after what it was compiled for, and starts with a checksum of that and of its content.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_CHECKSUM_BYTES = 32


def _checksum(key: object, content: bytes = b"") -> bytes:
    return hashlib.sha256(f"{numba.__version__} {key!r}".encode() + content).digest()


class _CheckedFiles:
    """One kernel's files. A key is Numba's: the types of the arguments, the processor and the code."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._name = name

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._name}.{_checksum(key).hex()[:16]}.nbc"

    def load(self, key: object) -> Any:
        """Returns the compiled code, or None if it must be compiled again."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum = stored[:_CHECKSUM_BYTES]
        content = stored[_CHECKSUM_BYTES:]
        return pickle.loads(content) if checksum == _checksum(key, content) else None

    def save(self, key: object, compiled: Any) -> None:
        """Stores compiled code, whole or not at all."""
        content = serialize.dumps(compiled)
        partial = self._folder / f"{os.urandom(8).hex()}.partial"
        with suppress(OSError):  # on a full disk, the next run compiles again
            try:
                partial.write_bytes(_checksum(key, content) + content)
                partial.replace(self._path(key))
            finally:
                partial.unlink(missing_ok=True)


class CompileCache(FunctionCache):  # type: ignore[misc]
    """One kernel's cache, in the folder that Numba chooses. Making it raises RuntimeError if none is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Returns the compiled code for these types, or None.

        Numba's own method first imports all that compiling might need, which is a quarter of a small job's time.
        Compiled code needs only Numba's runtime.
        """
        rtsys.initialize(context)
        return self._load_overload(signature, context)
