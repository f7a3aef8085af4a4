"""Arrays on a GPU, as the algorithms handle rows: they slice, gather and stack them, and NumPy can read them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kflock.errors import InputError
from kflock.kernels.gpu.card import Card, card_named, host_bytes, is_on_card

# PyTorch cannot gather every type, but it can move any type's bits.
_SAME_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class GpuArray:
    """A tensor on a card, or in host memory that the card can reach. Rows taken from it stay there while they fit."""

    def __init__(self, tensor: Tensor, card: Card) -> None:
        self.tensor, self.card = tensor, card

    @staticmethod
    def of(values: Any) -> GpuArray:
        """A user's PyTorch, CuPy or JAX array, where it lies."""
        tensor = values.detach() if isinstance(values, Tensor) else torch.from_dlpack(values)
        is_narrow_float = tensor.is_floating_point() and tensor.itemsize == 1
        if tensor.is_complex() or is_narrow_float or tensor.layout != torch.strided:
            raise InputError(
                "An array on a GPU must be dense, and hold integers or floats of 16 bits or more. "
                f"This one is {tensor.layout}, of {tensor.dtype}."
            )
        torch.cuda.synchronize(tensor.device)  # the user's streams may still be writing it
        tensor = tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor
        return GpuArray(tensor, card_named(str(tensor.device)))

    @property
    def gpu(self) -> str:
        return str(self.card.device)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that NumPy reads it as."""
        return np.dtype(str(_for_numpy(self.tensor.dtype)).removeprefix("torch."))

    @property
    def nbytes(self) -> int:
        """Of host memory, which is all that the memory budget counts."""
        return host_bytes(self.tensor)

    def __len__(self) -> int:
        return len(self.tensor)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not is_on_card(self.tensor):
            return np.array(self.card.download(self.tensor), dtype, copy=copy)
        with self.card.turn():
            return np.asarray(self.tensor.cpu().to(_for_numpy(self.tensor.dtype)).numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has another card, so it gets a NumPy array."""
        return np.asarray, (np.asarray(self),)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Any:
        """Some rows, by a slice, their numbers or a mask."""
        if isinstance(rows, slice):
            return GpuArray(self.tensor[rows], self.card)
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        with self.card.turn():
            if is_on_card(self.tensor) and self.card.has_room(len(rows) * self.tensor[:1].nbytes):
                return self._with_bits(self._bits[self.card.upload(rows)])
        return np.asarray(self)[rows]

    def stack(self, others: list[Any]) -> Any:
        """These rows, and then those of some other arrays."""
        parts = [self, *others]
        if all(isinstance(part, GpuArray) and is_on_card(part.tensor) for part in parts):
            with self.card.turn():
                if self.card.has_room(sum(part.tensor.nbytes for part in parts)):
                    return self._with_bits(torch.cat([part._bits for part in parts]))
        return np.concatenate([np.asarray(part) for part in parts])

    def extremes(self) -> NDArray[Any]:
        """The least and the greatest cell, or NaN if any cell is."""
        with self.card.turn():
            wait = self.card.start_download(torch.stack(self.tensor.aminmax()).double())
        return wait()

    @property
    def _bits(self) -> Tensor:
        return self.tensor.view(_SAME_SIZE[self.tensor.itemsize])

    def _with_bits(self, bits: Tensor) -> GpuArray:
        return GpuArray(bits.view(self.tensor.dtype), self.card)


def _for_numpy(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.bfloat16 else dtype
