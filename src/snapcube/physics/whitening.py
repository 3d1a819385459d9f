"""Inverses of `A A^T`, with which a step along the back-projected residual fits the frame at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.optics import Optics
from snapcube.physics.subspace import streaks

_FILLING_ROUNDS = 3
_ROOM = 4  # times the mean power of rough streaks, so that the roughest row does not overshoot


class PixelWhitener:
    """`(A A^T + floor)^-1` where that is diagonal, as for a filter array."""

    def __init__(self, gram: Tensor) -> None:
        self.gram = gram

    def __call__(self, residual: Tensor, floor: Tensor | float, weight: Tensor | None = None) -> Tensor:
        return (residual if weight is None else residual * weight) / (self.gram + floor)


class RowWhitener:
    """`(S V S^T + floor)^-1`, where S disperses the basis spectra and V holds their variances.

    Summing the bands smears each row over the whole dispersion, so plain gradient steps recover its high frequencies
    hundreds of times more slowly than its low ones. S is a convolution, so the inverse is a division of spectra.
    For one mask within 0..1, `estimate + V adjoint(whiten(residual))` never overshoots.
    """

    def __init__(self, optics: Optics, basis: Tensor, variances: Tensor) -> None:
        self.length = _fft_length(optics.mask.shape[3] + 2 * optics.spread)
        self.power = variances @ torch.fft.rfft(streaks(optics, basis), self.length).abs().square()
        if optics.mask.shape[1] > 1:
            # Where bands' masks differ, smooth spectra leave rough streaks. Add their power.
            rough = (optics.mask - optics.mask.mean(1, keepdim=True)).transpose(0, 1).flatten(1)
            shares = (rough @ rough.T / rough.shape[1]) * (basis * variances @ basis.T)
            lines = torch.fft.rfft(streaks(optics, torch.eye(optics.bands, device=basis.device)), self.length)
            self.power = self.power + _ROOM * ((shares.to(lines.dtype) @ lines) * lines.conj()).real.sum(0)

    def __call__(self, residual: Tensor, floor: Tensor | float, weight: Tensor | None = None) -> Tensor:
        response = 1 / (self.power + floor)
        if weight is None:
            return self._filter(residual, response)
        # A hole would ring like a spike. Conjugate gradients find, for each row, the filling that rings least.
        whitened = self._filter(fill_along_rows(residual, weight), response)
        direction, before = torch.zeros_like(whitened), torch.ones_like(whitened[..., :1])
        for _ in range(_FILLING_ROUNDS):
            ringing = whitened * (1 - weight)
            energy = ringing.detach().square().sum(3, keepdim=True)
            direction, before = ringing + direction * (energy / before), energy + 1e-12
            effect = self._filter(direction, response)
            whitened = whitened - effect * (energy / ((direction * effect).detach().sum(3, keepdim=True) + 1e-12))
        return whitened * weight

    def _filter(self, frame: Tensor, response: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(frame, self.length) * response, self.length)[..., : frame.shape[3]]


def fill_along_rows(frame: Tensor, weight: Tensor) -> Tensor:
    """Give pixels of no weight the mean of their neighbours to the left and right."""
    kernel = 0.1 ** (torch.arange(-3.0, 4, device=frame.device).abs() - 1).clamp(min=0).view(1, 1, 1, -1)
    total, count = (F.conv2d(maps, kernel, padding=(0, 3)) for maps in (frame * weight, weight))
    return torch.lerp(total / (count + 1e-6), frame, weight)


def _fft_length(least: int) -> int:
    return min(factor << (-(-least // factor) - 1).bit_length() for factor in (2, 6, 10))
