"""One GPU: its memory, the copies to and from it, and whose turn it is to launch kernels."""

import functools
import math
import mmap
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kflock.errors import RunError

WHOLE_ROWS = 256  # slabs and sketches are a multiple of this long, which every kernel's tile divides
_WORKING_BYTES = 2 << 30  # left free for the lists and sorts of the blocks being visited
_SMALL_BYTES = 1 << 22  # asking the driver whether so little fits takes longer than filling it
_SLAB_BYTES = 1 << 26  # its copy takes a millisecond or more, which hides the launches of its kernels


class Card:
    def __init__(self, index: int) -> None:
        self.device = torch.device("cuda", index)
        self.processors: int = torch.cuda.get_device_properties(index).multi_processor_count
        self._work = torch.cuda.default_stream(index)
        self._copies = torch.cuda.Stream(index)
        self._launching = threading.RLock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold this to launch work. Threads that launch at once only fight over the interpreter's lock."""
        with self._launching, torch.cuda.stream(self._work):
            try:
                yield
            except torch.OutOfMemoryError:
                raise RunError(
                    "The GPU ran out of memory. Stop other programs that use it, lower k or workers, "
                    "or set device to cpu."
                ) from None

    def has_room(self, size: int, spare: int = 0) -> bool:
        """Whether so many bytes may stay on the card, and leave `spare` bytes and room to work."""
        if size <= _SMALL_BYTES:
            return True
        free, total = torch.cuda.mem_get_info(self.device)
        allowed = total * torch.cuda.get_per_process_memory_fraction(self.device)
        ours = min(free + torch.cuda.memory_reserved(self.device), allowed)
        return bool(torch.cuda.memory_allocated(self.device) + size + spare + _WORKING_BYTES <= ours)

    def empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def counter(self) -> Tensor:
        return torch.zeros(1, dtype=torch.int64, device=self.device)

    def place(self, *shape: int, dtype: torch.dtype, spare: int) -> Tensor:
        """A tensor to keep: on the card if it has room, else in pinned host memory, which kernels can also reach."""
        size = math.prod(shape) * dtype.itemsize
        with self.turn():
            if self.has_room(size, spare):
                return self.empty(*shape, dtype=dtype)
        return self._pinned(size).view(dtype).view(shape)

    def store(self, values: NDArray[Any], spare: int) -> Tensor:
        """A copy of some rows to keep, placed as by `place`."""
        dtype = torch.from_numpy(np.empty(0, values.dtype)).dtype
        stored = self.place(*values.shape, dtype=dtype, spare=spare)
        if not is_on_card(stored):
            np.copyto(stored.numpy(), values)
            return stored
        for rows in _slab_ranges(stored):
            staged = self._staging(stored[rows])
            np.copyto(staged.numpy(), values[rows])
            with self.turn():
                stored[rows].copy_(staged, non_blocking=True)
        return stored

    def upload(self, values: NDArray[Any]) -> Tensor:
        """A copy on the card. If the values came from `download`, keep them until the next download."""
        return self.fetch(torch.from_numpy(np.require(values, requirements=["C", "W"])))

    def fetch(self, tensor: Tensor) -> Tensor:
        """The tensor itself if it is on the card, else a copy there."""
        return tensor.to(self.device, non_blocking=True)

    def park(self, tensor: Tensor) -> Tensor:
        """A copy in host memory, which is complete once the work launched so far is done."""
        return self._staging(tensor).copy_(tensor, non_blocking=True)

    def start_download(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        """Gives a function that waits for the tensor's values. Call it after your turn, so that others can launch."""
        parked = self.park(tensor) if is_on_card(tensor) else tensor
        done = self._work.record_event()

        def wait() -> NDArray[Any]:
            done.synchronize()
            values: NDArray[Any] = parked.numpy()
            return values

        return wait

    def download(self, tensor: Tensor) -> NDArray[Any]:
        with self.turn():
            wait = self.start_download(tensor)
        return wait()

    def slabs(self, tensor: Tensor) -> Iterator[tuple[int, Tensor]]:
        """A tensor's rows on the card, in runs that each come with their first row's number.

        From host memory, each slab is copied while the kernels work on the one before it.
        """
        if is_on_card(tensor):
            yield 0, tensor
            return
        ranges = _slab_ranges(tensor)
        buffers = self.empty(2, *tensor[ranges[0]].shape, dtype=tensor.dtype)
        free = [self._work.record_event()] * 2
        for number, rows in enumerate(ranges):
            slab = buffers[number % 2, : len(tensor[rows])]
            self._copies.wait_event(free[number % 2])
            with torch.cuda.stream(self._copies):
                slab.copy_(tensor[rows], non_blocking=True)
            self._work.wait_stream(self._copies)
            yield rows.start, slab
            free[number % 2] = self._work.record_event()

    def _staging(self, like: Tensor) -> Tensor:
        return torch.empty(like.shape, dtype=like.dtype, pin_memory=True)

    def _pinned(self, size: int) -> Tensor:
        """Pinned bytes. PyTorch's own would be rounded up to a power of two, and never given back."""
        memory = np.empty(size + 2 * mmap.PAGESIZE, np.uint8)  # so that no other array shares a page with them
        pinned = memory[-memory.ctypes.data % mmap.PAGESIZE :][:size]
        with self.turn():
            if int(torch.cuda.cudart().cudaHostRegister(pinned.ctypes.data, size, 0)):
                raise RunError("The rows do not fit the GPU, and no more host memory can be pinned. Lower memory.")
        weakref.finalize(memory, self._unpin, pinned.ctypes.data).atexit = False
        return torch.from_numpy(pinned)

    def _unpin(self, address: int) -> None:
        self._work.synchronize()  # a kernel may still be reading it
        with torch.cuda.device(self.device):
            torch.cuda.cudart().cudaHostUnregister(address)


def is_on_card(tensor: Tensor) -> bool:
    return bool(tensor.is_cuda)


def host_bytes(*tensors: Tensor | None) -> int:
    """How much host memory these take up."""
    return sum(tensor.nbytes for tensor in tensors if tensor is not None and not is_on_card(tensor))


def _slab_ranges(tensor: Tensor) -> list[slice]:
    row_bytes = math.prod(tensor.shape[1:]) * tensor.itemsize
    rows = max(_SLAB_BYTES // row_bytes // WHOLE_ROWS, 1) * WHOLE_ROWS
    return [slice(first, first + rows) for first in range(0, len(tensor), rows)]


_opening = threading.Lock()
_card = functools.cache(Card)
_own_index = 0


def card_named(device: str) -> Card:
    """The card for "cuda:1" and the like or, for plain "cuda", this process's own."""
    index = torch.device(device).index
    with _opening:
        return _card(_own_index if index is None else index)


def take_card(rank: int) -> None:
    """Make one of the visible cards this process's own, given its rank among the processes that see them."""
    global _own_index
    _own_index = rank % torch.cuda.device_count()
