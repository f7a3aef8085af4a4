"""How GPU kernels are compiled."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

# Values that exist only inside a kernel. Triton evaluates annotations, and refuses a `type` statement's alias.
Pointer = tl.tensor  # a tensor's first cell, or None where the tensor is optional
Tile = tl.tensor  # a small array in registers


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile an entry point, once for all values of its `int` parameters. Its first argument becomes the grid."""
    counts = [name for name, kind in function.__annotations__.items() if kind is int]
    compiled = triton.jit(function, do_not_specialize=counts)

    def launch(grid: tuple[int, ...], *arguments: Any, **options: int) -> None:
        # A fused multiply-add would round once where the CPU's kernels round twice.
        compiled[grid](*arguments, enable_fp_fusion=False, **options)

    return launch


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into each of its callers."""
    return triton.jit(function)


def tiles(count: int, size: int) -> int:
    """How many tiles of this size cover so many items."""
    return -(-count // size)
