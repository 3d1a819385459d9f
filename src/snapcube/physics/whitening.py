"""Undoing the prism's blur, so that a back-projected residual holds fine detail as well as coarse."""

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.optics import Optics
from snapcube.physics.subspace import streaks


class RowWhitener:
    """`(S V S^T + floor)^-1`, where S disperses the basis spectra and V holds their variances.

    Summing the bands smears each row over the whole dispersion, so plain gradient steps recover its high frequencies
    hundreds of times more slowly than its low ones. S is a convolution, so the inverse is a division of spectra.
    For a mask within 0..1, `estimate + V adjoint(whiten(residual))` never overshoots.
    """

    def __init__(self, optics: Optics, basis: Tensor, variances: Tensor) -> None:
        self.length = _fft_length(optics.mask.shape[3] + 2 * optics.spread)
        self.power = variances @ torch.fft.rfft(streaks(optics, basis), self.length).abs().square()

    def __call__(self, residual: Tensor, floor: Tensor | float, weight: Tensor | None = None) -> Tensor:
        response = 1 / (self.power + floor)
        if weight is None:
            return self._filter(residual, response)
        # A hole would ring like a spike. Fill it from its row, then with the value that rings least.
        filled = fill_along_rows(residual, weight)
        for _ in range(2):
            filled = filled - (1 - weight) * self._filter(filled, response) / response.max()
        return self._filter(filled, response) * weight

    def _filter(self, frame: Tensor, response: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(frame, self.length) * response, self.length)[..., : frame.shape[3]]


def fill_along_rows(frame: Tensor, weight: Tensor) -> Tensor:
    """Give pixels of no weight the mean of their neighbours to the left and right."""
    kernel = frame.new_tensor([[[[0.01, 0.1, 1, 1, 1, 0.1, 0.01]]]])
    total, count = (F.conv2d(maps, kernel, padding=(0, 3)) for maps in (frame * weight, weight))
    return torch.lerp(total / (count + 1e-6), frame, weight)


def _fft_length(least: int) -> int:
    return min(factor << (-(-least // factor) - 1).bit_length() for factor in (2, 6, 10))
