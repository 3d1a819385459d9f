"""Cubes held as a few coefficient maps on a spectral basis, and the optics that act on them directly."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.optics import Optics

BLOCK = 8  # columns handled at once along the dispersion
_GRID = np.linspace(0, 1, 64)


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
    distance = np.abs(positions[:, None] - _GRID) * 3**0.5 / 0.5
    return (1 + distance) * np.exp(-distance)


@cache
def _eigenfunction_weights() -> np.ndarray:
    """Nystrom's extension: the kernel from a position to the grid, times these, gives the eigenfunctions there."""
    values, vectors = np.linalg.eigh(_matern(_GRID))
    return (vectors * np.sign(vectors[0]) / values)[:, ::-1]


def mix(matrix: Tensor, maps: Tensor) -> Tensor:
    """Apply an outputs x inputs matrix to the channels of every pixel."""
    return (maps.permute(0, 2, 3, 1) @ matrix.T).permute(0, 3, 1, 2)


def streaks(optics: Optics, basis: Tensor) -> Tensor:
    """K x (spread + 1): the streak that a point of each basis spectrum leaves on the sensor."""
    return optics.disperse(basis.T[:, :, None, None])[:, 0, 0]


class SubspaceOptics:
    """`A B` for a bands x K basis B: from batch x K x rows x columns coefficients to the frame.

    A filter array needs only each pixel's response to the basis. CASSI with one mask is a convolution along the
    rows with `streaks`. Neither depends on the band count. Only CASSI with a mask per band goes through the bands.
    """

    def __init__(self, optics: Optics, basis: Tensor) -> None:
        self.optics, self.basis = optics, basis
        self.kernel: Tensor | None = None
        self.response: Tensor | None = None
        if not optics.spread:
            self.response = mix(basis.T, optics.mask.expand(-1, optics.bands, -1, -1))
        elif optics.mask.shape[1] == 1:
            self.kernel = _block_toeplitz(streaks(optics, basis))
            self.transposed = self.kernel.transpose(0, 1).flip(3).contiguous(memory_format=torch.channels_last)

    def forward(self, coefficients: Tensor) -> Tensor:
        if self.response is not None:
            return (self.response * coefficients).sum(1, keepdim=True)
        if self.kernel is None:
            return self.optics.forward(mix(self.basis, coefficients))
        blocks = _blocks(coefficients * self.optics.mask)
        frame = _pixels(F.conv2d(blocks, self.transposed, padding=(0, self.kernel.shape[3] - 1)))
        return frame[..., : coefficients.shape[3] + self.optics.spread]

    def adjoint(self, frame: Tensor) -> Tensor:
        if self.response is not None:
            return self.response * frame
        if self.kernel is None:
            return mix(self.basis.T, self.optics.adjoint(frame))
        blocks = _blocks(F.pad(frame, (0, -self.optics.spread % BLOCK)))
        return _pixels(F.conv2d(blocks, self.kernel))[..., : self.optics.mask.shape[3]] * self.optics.mask


def _block_toeplitz(streaks: Tensor) -> Tensor:
    """The adjoint's convolution, for rows cut into blocks. One channel in and out would leave vector units idle."""
    size, length = streaks.shape
    padding = BLOCK - 1 + -(length - 1) % BLOCK
    kernel = torch.stack([F.pad(streaks, (column, padding - column)) for column in range(BLOCK)])
    return kernel.view(BLOCK * size, 1, -1, BLOCK).permute(0, 3, 1, 2)


def _blocks(maps: Tensor) -> Tensor:
    """Fold BLOCK columns into the channels. In channels-last memory this moves nothing."""
    if missing := -maps.shape[3] % BLOCK:
        maps = F.pad(maps, (0, missing))
    batch, channels, rows, _ = maps.shape
    return maps.permute(0, 2, 3, 1).reshape(batch, rows, -1, BLOCK * channels).permute(0, 3, 1, 2)


def _pixels(blocks: Tensor) -> Tensor:
    batch, channels, rows, _ = blocks.shape
    return blocks.permute(0, 2, 3, 1).reshape(batch, rows, -1, channels // BLOCK).permute(0, 3, 1, 2)
