"""Smooth spectra, on which a cube is a few coefficient maps. The shipped weights depend on every constant here."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

RANK = 8  # spectra in the basis that methods work on
_GRID = np.linspace(0, 1, 64)
_LENGTH = 0.5  # of the Matern kernel, as a share of the camera's range


def band_positions(wavelengths: np.ndarray | None, bands: int) -> np.ndarray:
    """Each band's place in the camera's range, from 0 to 1. Without wavelengths they are evenly spaced."""
    places = np.arange(bands, dtype=float) if wavelengths is None else wavelengths
    return (places - places.min()) / (np.ptp(places) or 1)


def smooth_basis(positions: np.ndarray, size: int) -> Tensor:
    """Bands x `size` smooth spectra: a constant, then the leading eigenfunctions of a Matern 3/2 kernel.

    Each has a mean square of 1 and is orthogonal to those before it. With fewer bands than `size` the last are zero.
    """
    spectra = _matern(positions) @ _eigenfunction_weights()[:, :size]
    spectra[:, 0] = 1
    orthonormal, triangle = np.linalg.qr(spectra)
    basis = orthonormal * np.sign(np.diag(triangle)) * len(positions) ** 0.5
    return F.pad(torch.from_numpy(basis).float(), (0, size - basis.shape[1]))


def _matern(positions: np.ndarray) -> np.ndarray:
    distance = np.abs(positions[:, None] - _GRID) * 3**0.5 / _LENGTH
    return (1 + distance) * np.exp(-distance)


@cache
def _eigenfunction_weights() -> np.ndarray:
    """Nystrom's extension: the kernel from a position to the grid, times these, gives the eigenfunctions there."""
    values, vectors = np.linalg.eigh(_matern(_GRID))
    return (vectors * np.sign(vectors[0]) / values)[:, ::-1]
