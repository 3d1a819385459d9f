"""Telling whether interrupted work is being resumed with the same inputs."""

import hashlib
from dataclasses import fields, is_dataclass

import numpy as np


def fingerprint(value: object) -> str:
    """A digest of arrays, tensors, networks and plain values, and of lists, dicts and dataclasses of them.

    Checkpoints store it, so a field that is added to a dataclass must be keyword-only: those count only once set.
    """
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    if is_dataclass(value):
        parts = [(field, getattr(value, field.name)) for field in fields(value) if field.compare]
        added = [(field.name, part) for field, part in parts if field.kw_only and part is not None]
        value = type(value).__name__, [part for field, part in parts if not field.kw_only] + added
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return hashlib.sha256(" ".join(map(fingerprint, value)).encode()).hexdigest()
    if hasattr(value, "cpu"):
        value = value.cpu().numpy()
    if isinstance(value, np.ndarray):
        return fingerprint((value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()))
    return hashlib.sha256(repr(value).encode()).hexdigest()
