"""Where to compute."""

import os

import torch

from snapcube.errors import SnapcubeError


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA where that works, and else the CPU. Under `torchrun` each process takes its own GPU."""
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if name != "auto" and (kind != "cuda" or (index and not index.isdigit())):
        raise SnapcubeError(f"unknown device {name!r}; choose auto, cpu, cuda or cuda:N")
    count = torch.cuda.device_count()
    if name == "auto":
        gpu = torch.device(f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % (count or 1)}")
        return gpu if count and not _fault(gpu) else torch.device("cpu")
    if int(index or 0) >= count:
        raise SnapcubeError(f"there is no device {name}: PyTorch finds {count} CUDA devices")
    if fault := _fault(torch.device(name)):
        raise SnapcubeError(f"the device {name} cannot be used: {fault}")
    return torch.device(name)


def _fault(device: torch.device) -> str | None:
    """A GPU is counted even if its driver is too old, or PyTorch has no kernels for it. Only running one tells."""
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
