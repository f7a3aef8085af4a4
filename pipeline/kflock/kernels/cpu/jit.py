"""How kernels are compiled and cached."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

from kflock.kernels.cpu.compile_cache import CompileCache

# Values that exist only inside compiled code; see simd/vectors.py.
type Pointer = Any
type Vector = Any

# Kernels never allocate, so they can drop Numba's reference counting, which is atomic and lands in inner loops.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compiles an entry point that Python calls, free of the GIL and cached on disk."""
    # Numba checks only the entry point's own file for changes, not the files of what it calls.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache folder is writable
        compiled._cache = CompileCache(function)
    return cast(F, compiled)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compiles a helper into each of its callers."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def routine[F: Callable[..., Any]](function: F) -> F:
    """Compiles a helper that is too large to repeat in each of its callers."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Tells the user, once, why the first run is slow."""

    _has_told = False

    def on_start(self, event: Any) -> None:
        """Prints the notice when the first of kflock's kernels is compiled."""
        if not self._has_told and event.data["dispatcher"].py_func.__module__.startswith(__package__):
            self._has_told = True
            print("kflock: compiling kernels for this processor; later runs reuse them", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        """Does nothing, but Numba's interface requires it."""


event.register("numba:compile", _CompileNotice())
