"""Cubes held as a few coefficient maps on a spectral basis, and the optics that act on them directly."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import BLOCK, block_kernel, blocks, dot, mix, outer, pixels
from snapcube.physics.optics import Optics
from snapcube.physics.uploads import upload

NARROW = 8  # spectra in the basis that methods work on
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


def camera_basis(optics: Optics, positions: np.ndarray, size: int = NARROW) -> Tensor:
    """`smooth_basis` on the optics' device, running along the dispersion if there is any."""
    backwards = positions[np.argmax(optics.shifts)] < positions[np.argmin(optics.shifts)]
    return upload(smooth_basis(1 - positions if backwards else positions, size), optics.mask.device)


def _matern(positions: np.ndarray) -> np.ndarray:
    distance = np.abs(positions[:, None] - _GRID) * 3**0.5 / 0.5
    return (1 + distance) * np.exp(-distance)


@cache
def _eigenfunction_weights() -> np.ndarray:
    """Nystrom's extension: the kernel from a position to the grid, times these, gives the eigenfunctions there."""
    values, vectors = np.linalg.eigh(_matern(_GRID))
    return (vectors * np.sign(vectors[0]) / values)[:, ::-1]


def streaks(optics: Optics, basis: Tensor) -> Tensor:
    """K x (spread + 1): the streak that a point of each basis spectrum leaves on the sensor."""
    lines = optics.disperse(torch.eye(optics.bands)[:, :, None, None])[:, 0, 0]  # on the CPU: it takes a call per band
    return basis.T @ upload(lines, basis.device)


def even_frames(optics: Optics, spectra: Tensor) -> Tensor:
    """1 x K x rows x columns: the frame of an even scene of each of these bands x K spectra."""
    everywhere = torch.ones_like(optics.mask[:, :1])
    return torch.cat([SubspaceOptics(optics, spectrum[:, None]).forward(everywhere) for spectrum in spectra.T], 1)


class SubspaceOptics:
    """`A B` for a bands x K basis B: from batch x K x rows x columns coefficients to the frame.

    A filter array needs only each pixel's response to the basis. CASSI with one mask is a convolution along the
    rows with `streaks`. Neither depends on the band count. Only CASSI with a mask per band goes through the bands.
    """

    def __init__(self, optics: Optics, basis: Tensor) -> None:
        self.basis, self.spread = basis, optics.spread
        self.response: Tensor | None = None
        self.per_band: Optics | None = None
        if not optics.spread:
            self.response = mix(basis.T, optics.mask.expand(-1, optics.bands, -1, -1))
        elif optics.mask.shape[1] > 1:
            self.per_band = optics
        else:
            self.kernel = block_kernel(streaks(optics, basis)[:, None])
            self.transposed = self.kernel.transpose(0, 1).flip(3).contiguous(memory_format=torch.channels_last)
            # With few channels, a product of equal shapes is three times quicker.
            repeats = basis.new_ones(1, basis.shape[1], 1, 1)
            self.mask = outer(optics.mask, repeats) if basis.shape[1] <= NARROW else optics.mask

    def forward(self, coefficients: Tensor) -> Tensor:
        if self.response is not None:
            return dot(self.response, coefficients)
        if self.per_band:
            return self.per_band.forward(mix(self.basis, coefficients))
        masked = blocks(coefficients * self.mask)
        frame = pixels(F.conv2d(masked, self.transposed, padding=(0, self.kernel.shape[3] - 1)))
        return frame[..., : coefficients.shape[3] + self.spread]

    def adjoint(self, frame: Tensor) -> Tensor:
        return self.masked(self.gathered(frame))

    def gathered(self, frame: Tensor) -> Tensor:
        """The first half of the adjoint, which undoes the dispersion and is the same for any mask."""
        if self.response is not None:
            return frame
        if self.per_band:
            return self.per_band.windows(frame)
        padded = blocks(F.pad(frame, (0, -self.spread % BLOCK)))
        return pixels(F.conv2d(padded, self.kernel))[..., : self.mask.shape[3]]

    def masked(self, gathered: Tensor) -> Tensor:
        """The second half."""
        if self.response is not None:
            return self.response * gathered
        if self.per_band:
            return mix(self.basis.T, self.per_band.mask * gathered)
        return gathered * self.mask
