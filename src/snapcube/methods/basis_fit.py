"""Fitting the spectral basis to the scene.

A method finds 8 smooth spectra's share of each pixel. Finer structure, such as a lamp's peaks or a dye's edge, is too
faint to measure in one place. But it recurs wherever the same colour does, so a whole frame shows it. The basis B
therefore becomes B + W M, where W holds 24 spectra, and M best explains what is left of the mask's pattern.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.methods.tiling import Tile
from snapcube.physics.maps import box, high_pass, shrink, solve
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics, SubspaceOptics
from snapcube.physics.spectra import RANK

_WIDE = 24
_RIM = 2  # pixels along the frame's edges, where no high-pass holds
_FALL_OFF = 2.4  # the power by which less is expected of each finer spectrum
_LEAKAGE = 7e-5  # the share of the strongest direction's errors that reaches the faintest


class Prior(NamedTuple):
    """What is expected of M's entries, and how far pixels are trusted."""

    contrast: float  # for the first row, which takes up what contrast a real mask lacks
    coarse: float  # for the other spectra that the method has measured itself
    fine: float  # for the next; later ones fall off
    growth: float  # the power of a map's number by which more is expected for it, as it is fainter
    floor: float  # the least deviation of a pixel's detail, relative to the exposure
    misfit: float  # the share of the mask's contrast that a frame may lack before the change to the basis is halved
    smoothed: bool  # whether the frame is compared with a smoothed estimate, or else with one that lacks brightness


_PRIORS = {"filter-array": Prior(0.003, 0.018, 0.012, growth=0.8, floor=0.004, misfit=0.4, smoothed=False)}
_DEFAULT_PRIOR = Prior(0.03, 0.0012, 0.0036, growth=1.6, floor=0.006, misfit=0.16, smoothed=True)


class FitPlan(NamedTuple):
    narrow: SubspaceOptics
    wide: SubspaceOptics
    gains: Tensor  # what frames are divided by
    counted: Tensor  # 1 at the pixels of the frame that this tile answers for


class BasisFit:
    """Built once for a camera. `normal_equations` add up over tiles, so that all of them get the same `basis`."""

    plan_bytes = 136  # for each pixel

    def __init__(self, reference: Optics) -> None:
        device, self.gain = reference.mask.device, reference.mask.mean().clamp(min=1e-30) * reference.bands
        self.spectra, self.prior = reference.basis(_WIDE), _PRIORS.get(reference.kind, _DEFAULT_PRIOR)
        self.map_sizes = torch.arange(1.0, RANK + 1, device=device) ** self.prior.growth
        sizes = self.prior.fine * (torch.arange(_WIDE, device=device) / RANK).clamp(min=1) ** -_FALL_OFF
        sizes[0], sizes[1 : RANK - 1] = self.prior.contrast, self.prior.coarse

        # The mask is much the same everywhere, so M's normal equations part into one small system for each of
        # these directions.
        strengths, directions = torch.linalg.eigh(self._pattern_gram(reference) * sizes.outer(sizes))
        strengths = strengths + _LEAKAGE * strengths.max()
        self.strengths, self.directions = strengths[:, None, None], sizes[:, None] * directions

    def prepare(self, optics: Optics, tile: Tile) -> FitPlan:
        narrow, wide = (optics.on(self.spectra[:, :size]) for size in (RANK, _WIDE))
        counted = optics.mask.new_zeros(1, 1, optics.mask.shape[2], optics.mask.shape[3] + optics.spread)
        counted[..., tile.rows.inner, tile.columns.inner.start : tile.columns.inner.stop + optics.spread] = 1
        counted = F.pad(counted[..., _RIM:-_RIM, _RIM:-_RIM], (_RIM - 1,) * 4)
        return FitPlan(narrow, wide.with_crosstalk(self.gain), narrow.pixel_gains(self.gain), counted)

    def normal_equations(self, plan: FitPlan, measurement: Measurement, coefficients: Tensor) -> Tensor:
        """The right-hand side, above the Gram matrix of the maps."""
        frame, noise, weight, exposure = measurement
        unit = exposure / self.gain
        # The estimate has taken the pattern for fine detail, so the frame is compared with one that lacks it.
        if self.prior.smoothed:
            left = (frame - plan.narrow.forward(coefficients - high_pass(coefficients))) / plan.gains
        else:
            left = (frame - plan.narrow.forward(coefficients)) / plan.gains + coefficients[:, :1]
        detail = high_pass(left / unit)[..., 1:-1, 1:-1]
        trust = plan.counted / box(detail.detach().square(), 5).add_(self.prior.floor**2 + (noise / exposure) ** 2)
        if weight is not None:
            trust = trust * (box(weight, 3)[..., 1:-1, 1:-1] > 0.99)
        projected = shrink(plan.wide.adjoint(high_pass(F.pad(trust * detail, (1, 1, 1, 1))) / plan.gains))
        maps = shrink(coefficients) / unit * self.map_sizes[:, None, None]
        trust = F.avg_pool2d(F.pad(trust, (1, 1, 1, 1)), 4)
        trust = F.avg_pool2d(trust, (1, trust.shape[3] - maps.shape[3] + 1), stride=1)  # along the dispersion
        return 16 * torch.cat([maps[0].flatten(1) @ side[0].flatten(1).T for side in (projected, maps * trust)], 1).T

    def basis(self, equations: Tensor) -> Tensor:
        """Bands x RANK."""
        right_side, gram = equations.split([_WIDE, RANK])
        identity = torch.eye(RANK, device=gram.device)
        gram = gram + 1e-5 * gram.diagonal().sum() * identity  # above its rounding errors
        shares = solve(self.strengths * gram + identity, (self.directions.T @ right_side)[..., None])[..., 0]
        change = self.directions @ shares * self.map_sizes
        # Brightness is known already, so a change to it only tells how far the mask is from its file.
        # Either of the two strongest maps may carry that change.
        damping = (change[0, :2] / self.prior.misfit).pow(4).sum()
        return self.spectra[:, :RANK] + self.spectra[:, 1:] @ change[1:] / (1 + damping)

    def _pattern_gram(self, reference: Optics) -> Tensor:
        """Products of the patterns that even scenes of each spectrum leave, for each pixel."""
        everywhere, grey = torch.ones_like(reference.mask[:, :1]), reference.on(self.spectra[:, :1])
        gains = grey.pixel_gains(self.gain)
        frames = [grey.with_crosstalk(self.gain).forward(everywhere), reference.even_frames(self.spectra[:, 1:])]
        patterns = high_pass(torch.cat(frames, 1) / gains)[..., 1:-1, 1:-1].reshape(_WIDE, -1)
        return patterns @ patterns.T / everywhere[..., 1:-1, 1:-1].numel()
