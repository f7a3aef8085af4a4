"""The way to the GPU kernels, which need the `gpu` extra and so are imported only when they are wanted."""

import importlib
import sys
from typing import Any

from kflock.errors import InputError

CPU = "cpu"  # any other device is "cuda", for a process's own card, or names one, as "cuda:1" does
_OLDEST_CARD = (8, 0)  # Ampere's compute capability: Triton supports none before it


def require_gpu() -> None:
    """Refuse to go on where no kernel can run on a GPU."""
    try:
        torch = importlib.import_module("torch")
        importlib.import_module("triton")
    except ImportError as error:
        raise InputError(
            f"device is cuda, but {error.name} is not installed. Run pip install 'kflock[gpu]', or set device to cpu."
        ) from None
    if torch.version.cuda is None:
        raise InputError(
            f"device is cuda, but PyTorch {torch.__version__} was built without CUDA. "
            "Install a CUDA build of it, or set device to cpu."
        )
    if not torch.cuda.is_available():
        raise InputError(
            "device is cuda, but PyTorch finds no NVIDIA GPU. "
            "Check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES, or set device to cpu."
        )
    if torch.cuda.get_device_capability() < _OLDEST_CARD:
        raise InputError(
            f"device is cuda, but the {torch.cuda.get_device_name()} is too old: "
            "kflock needs compute capability 8.0 or later. Set device to cpu."
        )


def gpu_count() -> int:
    """How many cards this process sees. Call `require_gpu` first."""
    return int(sys.modules["torch"].cuda.device_count())


def take_gpu(rank: int) -> None:
    """Choose this process's own card, given its rank among the processes that see the same ones."""
    require_gpu()
    from kflock.kernels.gpu.card import take_card

    take_card(rank)


def is_gpu_array(values: object) -> bool:
    """Whether this is a PyTorch, CuPy or JAX array on a GPU."""
    # PyTorch refuses the interface to a tensor that tracks gradients.
    return getattr(values, "is_cuda", None) is True or hasattr(values, "__cuda_array_interface__")


def as_gpu_rows(values: Any) -> Any:
    """Such an array as kflock handles rows, without a copy."""
    require_gpu()
    from kflock.kernels.gpu.arrays import GpuArray

    return GpuArray.of(values)


def off_gpu(values: Any) -> Any:
    """A NumPy copy of a PyTorch, CuPy or JAX array on a GPU. Anything else is given back as it is."""
    return as_gpu_rows(values).__array__() if is_gpu_array(values) else values
