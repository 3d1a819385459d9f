"""The patterns that spectra print on a frame, and how much of each a reconstruction has left there."""

from functools import reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import box, high_pass, inner_high_pass, shrink
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics, SubspaceOptics
from snapcube.physics.spectra import RANK

CELL = 4  # pixels along a cell's side, as in `shrink`
JITTER = 1e-5  # above a Gram matrix's rounding errors
FAINT = 0.003  # of the exposure: below it, brightness is mostly noise
_MOST_SPECTRA = 64
_DISTINCT = 0.01  # the least of stray light's pattern that no spectrum may imitate, relative to the mean pattern
_LEAST_WEIGHT = 1e-3  # of a band, relative to its cell's mean
_LEAST_KNOWN = 0.85  # of the pixels nearby; with fewer, this is a hole
_MOST_TEXTURE = 0.2  # as a misfit: with that, hardly any regressor but brightness is left
_TIGHTER = 0.4  # the model error of later passes, relative to the first's


class Tuning(NamedTuple):
    """What differs between kinds of camera. The defaults suit CASSI."""

    model_error: float = 0.006  # the least deviation of a pixel's detail, relative to the exposure
    # The sizes expected in an ordinary scene's X:
    stray: float = 0.03  # of the flat spectrum, which takes up what contrast a real mask lacks
    coarse: float = 0.0012  # of the other spectra that the method has measured itself
    fine: float = 0.0036  # of the next; later ones fall off
    growth: float = 1.6  # the power of a map's number by which more is expected for it, as it is fainter
    # Misfits of the mask:
    halving_misfit: float = 0.08  # at which a change to coarse spectra is halved
    most_misfit: float = 0.3  # beyond which fine structure may be the mask's error
    total_misfit: float = 1  # at which all but the strongest direction would be lost
    texture: float = 0.02  # the contrast that the method's own errors leave, which is a misfit too
    # For a frame with narrow features:
    inflation: float = 6  # of the noise's variance along coarse spectra, where the method has already fitted it
    passes: int = 3


_TUNINGS = {"filter-array": Tuning(0.004, 0.003, 0.018, 0.012, 0.8, 0.4, 0.035, 0.1, texture=0, inflation=3, passes=2)}


class Cells(NamedTuple):
    """A frame's statistics at 1/CELL resolution, each channels x rows x columns and relative to the exposure."""

    colours: Tensor  # the method's maps
    weights: Tensor  # T
    residuals: Tensor  # P
    sound: Tensor  # 1, or 0 where light lands in a hole, so that the colours are a guess

    @staticmethod
    def of(stacked: Tensor) -> "Cells":
        return Cells(*stacked[0].tensor_split([RANK, RANK + 1, -1]))

    def flat(self) -> "Cells":
        return Cells(*(part.flatten(1) for part in self))


class Prior(NamedTuple):
    """Spectra whose patterns are orthogonal, and whose shares are independent with a variance of 1."""

    directions: Tensor  # one in each column, on the wide basis
    strengths: Tensor  # the energy of each one's pattern

    def leaky(self, share: Tensor | float) -> "Prior":
        """Damped, as this share of the strongest direction's errors leaks into the others."""
        return Prior(self.directions, self.strengths + share * self.strengths.max())


class PatternPlan(NamedTuple):
    narrow: SubspaceOptics
    optics: Optics
    stray: Tensor | None  # added to each band's mask, so that the flat spectrum stands for stray light
    gains: Tensor  # what frames are divided by


class Patterns:
    """Built once for a camera. A `correction` is R X: 1 x bands x rows x columns of cells, relative to the exposure."""

    plan_bytes = 152  # for each pixel, at 28 bands

    def __init__(self, reference: Optics) -> None:
        self.tuning = _TUNINGS.get(reference.kind, Tuning())
        self.gain = reference.mask.mean().clamp(min=1e-30) * reference.bands
        self.spectra = reference.basis(min(max(reference.bands, RANK + 1), _MOST_SPECTRA))
        self.smeared, self.spread = reference.disperses, reference.spread
        stray, gains = reference.stray_light(self.gain)
        optics = reference if stray is None else reference.with_mask(reference.mask + stray)
        patterns = high_pass(optics.even_frames(self.spectra) / gains)[0, :, 1:-1, 1:-1].flatten(1).double()
        self.gram = patterns @ patterns.T / reference.mask[0, 0, 1:-1, 1:-1].numel()
        contrast = float(self.gram.diagonal().mean() * reference.bands) ** 0.5
        self.least_misfit = min(self.tuning.texture / (contrast + 1e-9), _MOST_TEXTURE)
        self.identity = torch.eye(len(self.gram)).to(self.gram)
        self.steady_gram = self.gram + JITTER * (self.gram.diagonal().mean() + 1e-12) * self.identity
        self._stray = torch.linalg.solve(self.steady_gram, self.identity[0]).float()
        # With hardly more filters than bands, some spectrum looks just like stray light, and no misfit can be told.
        distinct = bool(1 / self._stray[0] > _DISTINCT * self.gram.diagonal().mean())
        self.checkable = distinct and not reference.aliases()

    def prior(self, spectra: Tensor) -> Prior:
        """For independent shares of these columns, on the wide basis."""
        strengths, vectors = torch.linalg.eigh(spectra.T @ self.gram @ spectra)
        return Prior((spectra @ vectors).float(), strengths.clamp(min=0).float())

    def prepare(self, optics: Optics) -> PatternPlan:
        return PatternPlan(optics.on(self.spectra[:, :RANK]), optics, *optics.stray_light(self.gain))

    def cells(self, plan: PatternPlan, measurement: Measurement, maps: Tensor, correction: Tensor | None) -> Tensor:
        """The `Cells` of B maps + correction, stacked. P has the correction's share added back, to fit it anew."""
        frame, noise, weight, exposure = measurement
        unit, error = exposure / self.gain, self.tuning.model_error
        # The estimate has taken the pattern for fine detail, so the frame is compared with one that lacks it.
        smooth = maps - high_pass(maps) if self.smeared else maps
        left = frame - plan.narrow.forward(smooth)
        if correction is not None:
            left, error = left - plan.optics.forward(self.enlarged(correction, smooth, exposure)), _TIGHTER * error
        left = left / plan.gains if self.smeared else left / plan.gains + maps[:, :1]
        detail = inner_high_pass(left / unit)
        power, least = detail.detach().square(), error**2 + (noise / exposure) ** 2
        if weight is None:
            weights, sound = (
                1 / box(power, 5).add_(least),
                torch.ones_like(maps[:, :1, CELL - 1 :: CELL, CELL - 1 :: CELL]),
            )
        else:
            holes = (box(weight, 9) < _LEAST_KNOWN).float()
            sound = 1 - F.avg_pool2d(F.max_pool2d(holes, (1, plan.optics.spread + 1), 1), CELL)
            whole = ((box(weight, 3) > 0.99) * (1 - holes))[..., 1:-1, 1:-1]
            weights = whole / (box(whole * power, 5) / (box(whole, 5) + 1e-6) + least)
        weights, detail = (F.pad(part[..., 1:-1, 1:-1], (2, 2, 2, 2)) for part in (weights, detail))  # not the rim
        residuals = _adjoint_in_cells(plan, high_pass(weights * detail) / plan.gains)
        weights = weights if weight is None else box(weights, 7)  # or a few dead pixels would empty a whole cell
        weights = CELL**2 * F.avg_pool2d(weights, CELL, (CELL, 1 if self.smeared else CELL))
        if self.smeared:  # a cell's bands land on unlike weights; scaled to their harmonic mean, they stay separable
            variances = plan.optics.windows(weights)[..., ::CELL].contiguous()
            variances = 1 / (variances + (_LEAST_WEIGHT * variances.mean(1, keepdim=True) + 1e-10))
            weights = 1 / variances.mean(1, keepdim=True)
            residuals = residuals * (variances * weights)
        colours, residuals = shrink(maps) / unit, _mixed(self.spectra.T, residuals)
        if correction is not None:
            known = _mixed(self.spectra.T / len(self.spectra), correction)
            colours, residuals = colours + known[:, :RANK], residuals + weights * _mixed(self.gram.float(), known)
        return torch.cat([colours.contiguous(), weights, residuals, sound], 1)

    def misfit(self, cells: Cells) -> Tensor:
        """About the share of the mask's contrast by which the frame departs from it: the flat spectrum's estimate."""
        colours, weights, residuals, _ = cells.flat()
        return (self._stray @ (residuals @ colours[0]) / (weights[0] @ colours[0].square() + 1e-30)).abs()

    def enlarged(self, correction: Tensor, maps: Tensor, exposure: Tensor) -> Tensor:
        """At full resolution, in the frame's units, with the detail of the first map: high-pass modulation."""
        unit, (rows, columns) = exposure / self.gain, maps.shape[2:]
        brightness = maps[:, :1].clamp(min=0) + FAINT * unit
        enlarged, smooth = (
            F.interpolate(F.pad(cells, (0, 1, 0, 1), mode="replicate"), scale_factor=CELL, mode="bilinear")
            for cells in (correction, F.avg_pool2d(brightness, CELL))
        )
        return enlarged[..., :rows, :columns].mul_(unit * (brightness / smooth[..., :rows, :columns]))


def _mixed(matrix: Tensor, maps: Tensor) -> Tensor:
    """As `mix`, for maps that lie one after another in memory."""
    return (matrix @ maps.flatten(2)).unflatten(2, maps.shape[2:])


def _adjoint_in_cells(plan: PatternPlan, frame: Tensor) -> Tensor:
    """A^T y, summed over each cell. Taking a cell's rows in turn spares a whole cube of memory."""
    optics, (rows, columns) = plan.optics, (length // CELL * CELL for length in plan.optics.mask.shape[2:])
    first, *others = (
        (optics.mask[..., row:rows:CELL, :columns], optics.windows(frame[:, :, row:rows:CELL])[..., :columns])
        for row in range(CELL)
    )
    sums = torch.mul(*first)
    for mask, windows in others:
        sums.addcmul_(mask, windows)
    sums = reduce(torch.add, sums.unflatten(3, (-1, CELL)).unbind(4))
    return sums if plan.stray is None else sums.add_(F.avg_pool2d(plan.stray * frame, CELL), alpha=CELL**2)
