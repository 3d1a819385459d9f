"""Telling whether interrupted work is being resumed with the same inputs."""

import hashlib
from dataclasses import fields, is_dataclass

import numpy as np


def fingerprint(value: object) -> str:
    """A digest of arrays, tensors, networks and plain values, and of lists, dicts and dataclasses of them."""
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    if is_dataclass(value):
        value = type(value).__name__, [getattr(value, field.name) for field in fields(value) if field.compare]
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return hashlib.sha256(" ".join(map(fingerprint, value)).encode()).hexdigest()
    if hasattr(value, "cpu"):
        value = value.cpu().numpy()
    if isinstance(value, np.ndarray):
        return fingerprint((value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()))
    return hashlib.sha256(repr(value).encode()).hexdigest()
