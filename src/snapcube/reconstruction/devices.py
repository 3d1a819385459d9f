"""Where to compute."""

import os

import torch

from snapcube.errors import SnapcubeError


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one, and else the CPU. Under `torchrun` each process takes its own GPU."""
    kind, _, index = name.partition(":")
    if name == "auto":
        count = torch.cuda.device_count()
        return torch.device(f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % count}" if count else "cpu")
    if name != "cpu" and (kind != "cuda" or (index and not index.isdigit())):
        raise SnapcubeError(f"unknown device {name!r}; choose auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise SnapcubeError(f"there is no device {name}: PyTorch finds {torch.cuda.device_count()} CUDA devices")
    return torch.device(name)


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
