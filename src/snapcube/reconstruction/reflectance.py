"""Reflectance, from a cube and that of a white target under the same light."""

import numpy as np
import torch
from torch import Tensor

from snapcube.errors import SnapcubeError
from snapcube.physics.spectra import RANK, band_positions, smooth_basis

_DARK_SHARE = 0.02  # of the white's mean; below it, a ratio is mostly noise
_LEAKAGE = 0.15  # the error of a band, over the square of the lamp's roughness
_LEAST_ERROR = 1e-5
_FALL_OFF = 2  # the power of its order by which less is expected of a reflectance's finer spectra
_BLACK = 1e-20
_STRIP = 64  # rows


class Reflectance:
    """cube / white, and 0 at pixels where the white is dark.

    A peaky lamp leaves bands with little light, and with errors from the peaks beside them. So each spectrum is the
    Wiener estimate argmin |L r - x|^2 / e^2 + |r|^2 under a smooth prior, for the white's mean spectrum L. The error e
    grows with L's roughness. Under a smooth lamp it vanishes, and this is the plain ratio.
    """

    def __init__(self, white: Tensor, wavelengths: np.ndarray | None) -> None:
        """`white` is rows x columns x bands, and is overwritten."""
        lamp, bands = white.mean((0, 1), dtype=torch.float64), white.shape[2]
        level = float(lamp.mean())
        if level < _BLACK:
            raise SnapcubeError("is dark everywhere")
        lamp = (lamp / level).clamp(min=0)
        basis = smooth_basis(band_positions(wavelengths, bands), bands).double()
        error = _LEAKAGE * float((lamp @ basis[:, RANK:] / bands).square().sum()) + _LEAST_ERROR
        prior = basis * torch.arange(1.0, bands + 1) ** -_FALL_OFF
        lit = lamp[:, None] * prior
        self.wiener = (prior @ torch.linalg.solve(lit.T @ lit + error**2 * torch.eye(bands), lit.T)).T.float()
        # These gains take each pixel's white to the mean spectrum.
        self.gains = white
        for strip in white.split(_STRIP):
            brightness = strip.mean(2, keepdim=True)
            shape = (strip / brightness + error).clamp(min=_DARK_SHARE)
            gains = (lamp.float() + error).clamp(min=_DARK_SHARE) / shape / brightness
            strip.copy_(torch.where(brightness > _DARK_SHARE * level, gains, 0))

    def __call__(self, cube: Tensor, part: tuple[slice, ...] = ()) -> Tensor:
        """In place, unless a gradient is wanted. The cube may be of a `part` of the white's."""
        if cube.requires_grad:
            return (cube * self.gains[part].to(cube.device, copy=True)) @ self.wiener.to(cube.device, copy=True)
        self.gains, self.wiener = self.gains.to(cube.device), self.wiener.to(cube.device)
        for strip, gains in zip(cube.split(_STRIP), self.gains[part].split(_STRIP), strict=True):
            strip.copy_((strip * gains) @ self.wiener)
        return cube
