"""Fitting the spectral basis to the scene.

A method finds 8 smooth spectra's share of each pixel. Finer structure, such as a lamp's peaks or a dye's edge, is too
faint to measure in one place. But it recurs wherever the same colour does, so a whole frame shows it. The basis B
therefore becomes `B + W M`, where W holds 24 spectra, and M best explains what is left of the mask's pattern.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import box, high_pass, shrink, solve
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import NARROW, SubspaceOptics, camera_basis, even_frames

_WIDE = 24
_RIM = 2  # pixels along the frame's edges, where no high-pass holds


class Tuning(NamedTuple):
    """What is expected of M's entries, and how far pixels are trusted."""

    contrast: float  # for the first row, which takes up what contrast a real mask lacks
    coarse: float  # for the other spectra that the method has measured itself
    fine: float  # for the next; later ones fall off
    growth: float  # the power of a map's number by which more is expected for it, as it is fainter
    floor: float  # the least that a pixel's detail is doubted, relative to the exposure
    misfit: float  # the share of the mask's contrast that a frame may lack before the change to the basis is halved


_FILTER_ARRAY = Tuning(contrast=0.003, coarse=0.018, fine=0.012, growth=0.8, floor=0.004, misfit=0.4)
_CASSI = Tuning(contrast=0.03, coarse=0.0012, fine=0.0036, growth=1.6, floor=0.006, misfit=0.16)


class RefinementRig(NamedTuple):
    narrow: SubspaceOptics
    wide: SubspaceOptics
    flat: Tensor  # what frames are divided by
    counted: Tensor  # 1 at the pixels of the frame, less its outermost, that this tile answers for


class Refinement:
    """Built once for a camera. `evidence` adds up over tiles, so that all of them get the same `basis`."""

    rig_bytes = 136  # for each pixel

    def __init__(self, sample: Optics, positions: np.ndarray) -> None:
        device, self.gain = sample.mask.device, sample.mask.mean().clamp(min=1e-30) * sample.bands
        self.spectra = camera_basis(sample, positions, _WIDE)
        self.tuning = _CASSI if sample.spread else _FILTER_ARRAY
        self.map_sizes = torch.arange(1.0, NARROW + 1, device=device) ** self.tuning.growth
        sizes = self.tuning.fine * (torch.arange(_WIDE, device=device) / NARROW).clamp(min=1) ** -2.4
        sizes[0], sizes[1 : NARROW - 1] = self.tuning.contrast, self.tuning.coarse

        # The mask is much the same everywhere, so M's normal equations part into one small system for each of
        # these directions.
        strengths, directions = torch.linalg.eigh(self._pattern_gram(sample) * sizes.outer(sizes))
        strengths = strengths + 7e-5 * strengths.max()  # errors of the strong directions leak into the faintest
        self.strengths, self.directions = strengths[:, None, None], sizes[:, None] * directions

    def rig(self, optics: Optics, rows: slice, columns: slice) -> RefinementRig:
        """For a tile that answers for these of its rows and columns."""
        narrow, wide = (SubspaceOptics(optics, self.spectra[:, :size]) for size in (NARROW, _WIDE))
        counted = optics.mask.new_zeros(1, 1, optics.mask.shape[2], optics.mask.shape[3] + optics.spread)
        counted[..., rows, slice(None) if optics.spread else columns] = 1
        counted = F.pad(counted[..., _RIM:-_RIM, _RIM:-_RIM], (_RIM - 1,) * 4)
        return RefinementRig(narrow, self._with_stray_light(wide), self._flat(narrow), counted)

    def evidence(self, rig: RefinementRig, measurement: Measurement, coefficients: Tensor) -> Tensor:
        """The two sides of the normal equations, one above the other."""
        frame, noise, weight, exposure = measurement
        spread, unit = rig.narrow.spread, exposure / self.gain
        # The estimate has taken the pattern for fine detail, so the frame is compared with one that lacks it.
        if spread:
            left = (frame - rig.narrow.forward(coefficients - high_pass(coefficients))) / rig.flat
        else:
            left = (frame - rig.narrow.forward(coefficients)) / rig.flat + coefficients[:, :1]
        detail = _detail(left / unit)
        trust = rig.counted / box(detail.square(), 5).add_(self.tuning.floor**2 + (noise / exposure) ** 2)
        if weight is not None:
            trust = trust * (box(weight, 3)[..., 1:-1, 1:-1] > 0.99)
        pull = shrink(rig.wide.adjoint(_detail(F.pad(trust * detail, (2, 2, 2, 2))) / rig.flat))
        colours = shrink(coefficients) / unit * self.map_sizes[:, None, None]
        trust = F.avg_pool2d(F.pad(trust, (1, 1, 1, 1)), 4)
        trust = F.avg_pool2d(trust, (1, trust.shape[3] - colours.shape[3] + 1), stride=1)  # along each streak
        return 16 * torch.cat([colours[0].flatten(1) @ maps[0].flatten(1).T for maps in (pull, colours * trust)], 1).T

    def basis(self, evidence: Tensor) -> Tensor:
        """Bands x NARROW."""
        pull, gram = evidence.split([_WIDE, NARROW])
        identity = torch.eye(NARROW, device=gram.device)
        gram = gram + 1e-5 * gram.diagonal().sum() * identity  # above its rounding errors
        shares = solve(self.strengths * gram + identity, (self.directions.T @ pull)[..., None])[..., 0]
        change = self.directions @ shares * self.map_sizes
        # Brightness is known already, so a change to it only tells how far the mask is from its file.
        # Either of the two strongest maps may carry that change.
        doubt = (change[0, :2] / self.tuning.misfit).pow(4).sum()
        return self.spectra[:, :NARROW] + self.spectra[:, 1:] @ change[1:] / (1 + doubt)

    def _pattern_gram(self, sample: Optics) -> Tensor:
        """Products of the patterns that even scenes of each spectrum leave, for each pixel."""
        everywhere, grey = torch.ones_like(sample.mask[:, :1]), SubspaceOptics(sample, self.spectra[:, :1])
        flat = self._flat(grey)
        frames = [self._with_stray_light(grey).forward(everywhere), even_frames(sample, self.spectra[:, 1:])]
        patterns = _detail(torch.cat(frames, 1) / flat).reshape(_WIDE, -1)
        return patterns @ patterns.T / _detail(everywhere).numel()

    def _with_stray_light(self, optics: SubspaceOptics) -> SubspaceOptics:
        """In place of a filter array's response to brightness, that to light which passed its neighbours' filters."""
        if optics.response is not None:
            optics.response[:, 0] = self.gain
        return optics

    def _flat(self, optics: SubspaceOptics) -> Tensor:
        """A filter array's pixels are evened out, so that brightness leaves no pattern."""
        return self.gain if optics.response is None else optics.response[:, :1].clamp(min=0.2 * self.gain)


def _detail(frame: Tensor) -> Tensor:
    """Each pixel but the outermost, less the mean of the four next to it."""
    around = (frame[..., :-2, 1:-1] + frame[..., 2:, 1:-1]).add_(frame[..., 1:-1, :-2]).add_(frame[..., 1:-1, 2:])
    return torch.add(frame[..., 1:-1, 1:-1], around, alpha=-0.25)
