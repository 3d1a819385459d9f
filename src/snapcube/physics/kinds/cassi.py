"""CASSI: a coded aperture, and a prism that moves each band along the rows."""

import math
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from scipy.fft import next_fast_len
from torch import Tensor

from snapcube.physics import masks
from snapcube.physics.maps import BLOCK, autocorrelation, block_kernel, blocks, box, eager_cpu, high_pass, outer, pixels
from snapcube.physics.optics import Design, Optics, SubspaceOptics
from snapcube.physics.orientation import turned, unturned
from snapcube.physics.spectra import RANK
from snapcube.physics.tensors import upload

_FAINTEST_BAND = 0.02  # of the brightest band's mask; beyond that, flat-fielding would only amplify noise
_DIMMEST_PART = 0.05  # of the open level, likewise
_FLAT_ENOUGH = (0.9, 1.1)  # a local open level in this range is left alone
_LARGEST_FEATURE, _ALIKE = 8, 0.5  # an aperture repeats if it correlates this well with itself that many pixels on
_FILLING_ROUNDS = 3  # the shipped weights depend on it
_RELAXATION = 1.5  # times the best step, that is let pass; from 2 on, iterations diverge
_ROUGH_MARGIN = 4  # times the mean power of rough kernels, so that the roughest row does not overshoot


class Cassi(Optics):
    """y(r, c) = sum over b of (M_b x_b)(r, c - shift_b).

    A fractional shift shares its light between the two pixels that it straddles.

    >>> Cassi(torch.ones(1, 1, 1, 2), shifts=(0, 1.5)).forward(torch.ones(1, 2, 1, 2)).flatten().tolist()
    [1.0, 1.5, 1.0, 0.5]
    """

    kind = "cassi"
    disperses = whole_rows = True
    designs: ClassVar[dict[str, Design]] = {
        "soft-aperture": lambda rows, columns, _, rng: (masks.aperture(rows, columns, rng, feature=2, blur=0.5), None),
        "aperture": lambda rows, columns, _, rng: (masks.aperture(rows, columns, rng, feature=2), None),
    }

    def disperse(self, cube: Tensor) -> Tensor:
        planes = turned(cube, self.direction, rows=2).unbind(1)
        batch, rows, columns = planes[0].shape
        frame = cube.new_zeros(batch, rows, columns + self.spread)
        for band, offset, share in self._taps:
            frame[..., offset : offset + columns].add_(planes[band], alpha=share)
        return unturned(frame[:, None], self.direction, rows=2)

    def windows(self, frame: Tensor) -> Tensor:
        frame = turned(frame, self.direction, rows=2)
        columns, step = frame.shape[-1] - self.spread, self.spread // max(self.bands - 1, 1)
        if step and self.shifts == tuple(range(0, self.spread + 1, step)):  # then they are a view of the frame
            return unturned(frame[:, 0].unfold(2, columns, step).transpose(1, 2), self.direction, rows=2)

        def window(shift: float) -> Tensor:
            left, right = (frame.narrow(-1, start, columns) for start in (math.floor(shift), math.ceil(shift)))
            return torch.lerp(left, right, shift % 1) if shift % 1 else left

        return unturned(torch.cat([window(shift) for shift in self.shifts], 1), self.direction, rows=2)

    @cached_property
    def _taps(self) -> list[tuple[int, int, float]]:
        """Where light lands: (band, whole shift, share of the band's light)."""
        return [
            (band, offset, 1 - abs(shift - offset))
            for band, shift in enumerate(self.shifts)
            for offset in range(math.floor(shift), math.ceil(shift) + 1)
        ]

    def on(self, basis: Tensor) -> SubspaceOptics:
        return (RowConvolution if self.mask.shape[1] == 1 else SubspaceOptics)(self, basis)

    def preconditioner(self, basis: Tensor) -> "RowPreconditioner":
        peak = self.mask.max().clamp(min=1e-30)
        return RowPreconditioner(self.with_mask(self.mask / peak), basis * peak)

    def flat_fielded(self, reference: Optics) -> tuple[Self, Tensor | None]:
        """By the open level over about 40 pixels."""
        power = (self.mask.detach() / open_level(reference.mask)).square_()
        moments = [F.avg_pool2d(moment, 8, ceil_mode=True).mean(1, keepdim=True) for moment in (power.square(), power)]
        total, weight = (box(box(moment, 3), 3) for moment in moments)
        local = (total / (weight + 1e-9)).sqrt().clamp(min=_DIMMEST_PART)
        flat_field = local / local.clamp(*_FLAT_ENOUGH)
        if (flat_field == 1).all():
            return self, None
        flat_field = F.interpolate(flat_field, self.mask.shape[2:], mode="bilinear")
        return self.with_mask(self.mask / flat_field), flat_field

    def aliases(self) -> bool:
        """They do if the aperture repeats within the dispersion."""
        detail = high_pass(self.mask.mean(1, keepdim=True))[..., 1:-1, 1:-1]
        reach = min(self.spread, detail.shape[3] * 3 // 4)
        return bool((autocorrelation(detail, 0, reach)[0, reach + _LARGEST_FEATURE :] > _ALIKE).any())

    @staticmethod
    def spectral_response(mask: np.ndarray, sensitivity: np.ndarray | None) -> np.ndarray | None:
        """Without it, one mask for all bands stays a convolution, and masks for each band have one mean."""
        if mask.shape[2] == 1:
            return sensitivity
        means = mask.mean(1).mean(0, dtype=np.float64) + 1e-30
        means = (means / means.max()).clip(_FAINTEST_BAND)
        return (means / means.min() * (1 if sensitivity is None else sensitivity)).astype(np.float32)

    @staticmethod
    def random_mask(rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> np.ndarray:
        feature, blur = rng.choice([1, 1, 1, 2, 2, 3, rng.uniform(1, 3)]), rng.choice([0, rng.uniform(0.3, 0.7)])
        mask = masks.aperture(rows, columns, rng, feature, blur, open_share=rng.triangular(0.3, 0.5, 0.65))
        if rng.random() < 0.15:  # every shade of grey, or a mask that leaks
            mask = rng.random(mask.shape) if rng.random() < 0.5 else mask + rng.uniform(0, 0.3)
        return mask[..., None].astype(np.float32)

    @staticmethod
    def random_shifts(bands: int, rng: Generator) -> tuple[float, ...]:
        band = np.linspace(0, 1, bands)
        if rng.random() < 0.7:
            return tuple((rng.choice([1, 1, 2, 2, 3]) * np.arange(bands)).tolist())
        # A real prism: fractional, and not linear.
        return tuple((rng.uniform(1, 3) * (bands - 1) * (band + rng.uniform(-0.1, 0.3) * band * (1 - band))).tolist())

    def imperfect_frame(self, cube: Tensor, real: Tensor) -> Tensor:
        """Half of them through a mask that is softer and slightly off, and with light between the bands."""
        chance, contrast, *widths = torch.rand(4, len(cube), 1, 1, 1, device=cube.device)
        real, mask = real & (chance < 0.5), self.mask
        for axis, width in zip((2, 3), widths, strict=True):
            mask = _blurred(mask, axis, 0.35 * torch.randn_like(width), 0.35 + 0.55 * width)
        mask = torch.lerp(mask, self.mask.mean((1, 2, 3), keepdim=True), 0.3 * contrast**2)
        frame = self.with_mask(torch.where(real, mask, self.mask)).forward(cube)
        smeared = _blurred(frame, 3, torch.zeros_like(chance), 0.1 + 0.35 * self.spread / self.bands)
        return torch.where(real, smeared, frame)


def _blurred(maps: Tensor, axis: int, centre: Tensor, width: Tensor | float) -> Tensor:
    """Along one axis, each of the batch by its own Gaussian of five taps."""
    taps = torch.stack([-0.5 * ((offset - centre) / width) ** 2 for offset in range(-2, 3)], 4).softmax(4)
    padded = F.pad(maps, (2, 2, 0, 0) if axis == 3 else (0, 0, 2, 2), mode="replicate")
    return (padded.unfold(axis, 5, 1) * taps).sum(4)


def open_level(mask: Tensor) -> Tensor:
    """What each mask of a batch passes where it is open: sqrt(mean M^4 / mean M^2)."""
    power = mask.square()
    total, weight = (moment.mean((1, 2, 3), keepdim=True) for moment in (power.square(), power))
    return (total / weight.clamp(min=1e-30)).sqrt().clamp(min=1e-30)


def dispersion_kernels(optics: Optics, basis: Tensor) -> Tensor:
    """K x (spread + 1): the streak that a point of each basis spectrum leaves on the sensor."""
    lines = optics.disperse(torch.eye(optics.bands)[:, :, None, None])[:, 0, 0]  # on the CPU: it takes a call per band
    return basis.T @ upload(lines, basis.device)


class RowConvolution(SubspaceOptics):
    """A B for one mask in all bands: mask each map, and convolve its rows with its dispersion kernel."""

    def __init__(self, optics: Optics, basis: Tensor) -> None:
        self.spread = optics.spread
        self.kernel = block_kernel(dispersion_kernels(optics, basis)[:, None])
        self.transposed = self.kernel.transpose(0, 1).flip(3).contiguous(memory_format=torch.channels_last)
        self.mask, self.maps = optics.mask, basis.shape[1]

    def forward(self, coefficients: Tensor) -> Tensor:
        masked = blocks(coefficients * self._mask_for(coefficients))
        frame = pixels(F.conv2d(masked, self.transposed, padding=(0, self.kernel.shape[3] - 1)))
        return frame[..., : coefficients.shape[3] + self.spread]

    def gathered(self, frame: Tensor) -> Tensor:
        padded = blocks(F.pad(frame, (0, -self.spread % BLOCK)))
        return pixels(F.conv2d(padded, self.kernel))[..., : self.mask.shape[3]]

    def masked(self, gathered: Tensor) -> Tensor:
        mask = self._mask_for(gathered)
        return gathered * mask if torch.is_grad_enabled() or not eager_cpu(gathered) else gathered.mul_(mask)

    def _mask_for(self, maps: Tensor) -> Tensor:
        return self._repeated if eager_cpu(maps) and self.maps <= RANK else self.mask

    @cached_property
    def _repeated(self) -> Tensor:
        """With few channels, a product of equal shapes is three times quicker."""
        return outer(self.mask, self.mask.new_ones(1, self.maps, 1, 1))


class RowPreconditioner:
    """P = (D B B^T D^T + damping)^-1. D B is a convolution, so P is a division of each row's Fourier transform.

    Summing the bands smears each row over the whole dispersion, so plain gradient steps recover its high frequencies
    hundreds of times more slowly than its low ones. For a mask within 0..1, a step of (A B)^T P r never overshoots.
    """

    def __init__(self, optics: Optics, basis: Tensor) -> None:
        self.length = 2 * next_fast_len(optics.mask.shape[3] // 2 + optics.spread + 1, real=True)
        self.power = torch.fft.rfft(dispersion_kernels(optics, basis), self.length).abs().square().sum(0)
        if optics.mask.shape[1] > 1:
            # Where bands' masks differ, smooth spectra leave rough streaks. Add their power.
            rough = (optics.mask - optics.mask.mean(1, keepdim=True)).transpose(0, 1).flatten(1)
            shares = (rough @ rough.T / rough.shape[1]) * (basis @ basis.T)
            each_band = torch.eye(optics.bands, device=basis.device)
            lines = torch.fft.rfft(dispersion_kernels(optics, each_band), self.length)
            self.power = self.power + _ROUGH_MARGIN * ((shares.to(lines.dtype) @ lines) * lines.conj()).real.sum(0)

    def __call__(self, residual: Tensor, damping: Tensor | float, weight: Tensor | None = None) -> Tensor:
        response = 1 / (self.power + damping)
        if weight is None:
            return self._filter(residual, response)
        # A hole would ring like a spike. Conjugate gradients find, for each row, the filling that rings least.
        filtered = self._filter(_filled_along_rows(residual, weight), response)
        direction, before = torch.zeros_like(filtered), torch.ones_like(filtered[..., :1])
        for _ in range(_FILLING_ROUNDS):
            ringing = filtered * (1 - weight)
            energy = ringing.detach().square().sum(3, keepdim=True)
            direction, before = ringing + direction * (energy / before), energy + 1e-12
            effect = self._filter(direction, response)
            filtered = filtered - effect * (energy / ((direction * effect).detach().sum(3, keepdim=True) + 1e-12))
        # Among many holes some ringing is left, and the step would overshoot. A line search shortens it.
        step = filtered * weight
        slope, curvature = (
            (step * part).detach().sum(3, keepdim=True) for part in (residual, self._filter(step, 1 / response))
        )
        return step * (_RELAXATION * slope / (curvature + 1e-12)).clamp(0, 1)

    def _filter(self, frame: Tensor, response: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(frame, self.length) * response, self.length)[..., : frame.shape[3]]


def _filled_along_rows(frame: Tensor, weight: Tensor) -> Tensor:
    """Give pixels of no weight the mean of their neighbours to the left and right."""
    kernel = 0.1 ** (torch.arange(-3.0, 4.0, device=frame.device).abs() - 1).clamp(min=0).view(1, 1, 1, -1)
    total, count = (F.conv2d(maps, kernel, padding=(0, 3)) for maps in (frame * weight, weight))
    return torch.lerp(total / (count + 1e-6), frame, weight)
