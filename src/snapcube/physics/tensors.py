"""From a caller's arrays and PyTorch settings to the tensors that the physics works on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_UPLOADS: ContextVar[dict[object, Tensor] | None] = ContextVar("uploads", default=None)


def upload(array: np.ndarray | Tensor | list[float], device: torch.device) -> Tensor:
    """Copy without waiting for the device's queue to empty. Real numbers become float32."""
    tensor = torch.as_tensor(array)
    tensor = tensor.float() if tensor.is_floating_point() else tensor
    if (uploads := _UPLOADS.get()) is None or not tensor.is_cpu:
        return tensor.to(device, non_blocking=True)
    key = tensor.dtype, tensor.shape, hash(tensor.numpy().tobytes())
    if key not in uploads:
        uploads[key] = tensor.to(device, non_blocking=True)
    return uploads[key]


@contextmanager
def kept_uploads() -> Iterator[object]:
    """Inside this, equal arrays are uploaded once, as a CUDA graph cannot record a copy. It gives the copies."""
    token = _UPLOADS.set({})
    try:
        yield _UPLOADS.get()
    finally:
        _UPLOADS.reset(token)


def as_tensor(array: np.ndarray | Tensor) -> Tensor:
    """Contiguous and float32, and copied only if it is not that already."""
    if isinstance(array, Tensor):
        return array.float().contiguous()
    array = np.require(array, np.float32, ["C", "W"])
    return torch.from_numpy(array.ravel()).view(array.shape)  # ravel drops negative strides


def as_batch(array: np.ndarray | Tensor) -> Tensor:
    """Rows x columns, with or without bands, as a 1 x bands x rows x columns tensor."""
    return torch.atleast_3d(as_tensor(array)).permute(2, 0, 1)[None]


def needs_gradient(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


@contextmanager
def torch_defaults() -> Iterator[None]:
    """PyTorch as it starts, whatever the caller has set: new tensors are float32 and on the CPU, with no autocast."""
    with ExitStack() as restore:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                restore.enter_context(torch.autocast(device, enabled=False))
        if (dtype := torch.get_default_dtype()) != torch.float32:
            restore.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            restore.enter_context(torch.device("cpu"))
        yield
