"""Sending numbers to a device."""

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray | Tensor | list[float], device: torch.device) -> Tensor:
    """Copy without waiting for the device's queue to empty. Real numbers become float32."""
    tensor = torch.as_tensor(array)
    return (tensor.float() if tensor.is_floating_point() else tensor).to(device, non_blocking=True)
