"""Vectorial total variation on a smooth spectral basis: the best that we can do with no weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.methods.palette import Hold, on_palette
from snapcube.methods.solvers.differences import DualField
from snapcube.physics.maps import inpaint, mix, with_channels
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import NARROW, SubspaceOptics, camera_basis
from snapcube.physics.whitening import PixelWhitener, RowWhitener

_MODEL_ERROR = 0.002  # what the basis misses of a frame, relative to its exposure


class Tuning(NamedTuple):
    """The size expected of coefficient k is `k ** -decay`, but `brightness` for the first."""

    brightness: float
    decay: float
    first_step: float  # long steps fill in colour, and short ones settle detail
    last_step: float


_FILTER_ARRAY = Tuning(brightness=0.35, decay=0.9, first_step=1.5, last_step=0.015)
_CASSI = Tuning(brightness=1, decay=1.4, first_step=0.7, last_step=0.07)


class TVRig(NamedTuple):
    basis: Tensor  # bands x NARROW
    sizes: Tensor  # expected of each coefficient; the solver works relative to them
    gain: Tensor  # what the optics were divided by
    optics: SubspaceOptics
    prism: Optics  # with no mask
    tuning: Tuning
    coverage: Tensor  # the frame of a flat scene
    whitener: RowWhitener | PixelWhitener
    hold: Hold


@dataclass
class SubspaceTV:
    """Minimises `TV(c) + |frame - A B c|^2 / (2 slack)` by primal-dual steps (Chambolle and Pock, 2011).

    The slack grows with the noise. Each round fits the frame exactly for a filter array, and for CASSI takes one
    whitened step from the last round's fit. The result is then held to the local palette.
    """

    rounds: int = 300
    tolerance: float = 8.0  # the slack, in noise variances
    margin, tile_pixels, rig_bytes = 32, 2**17, 40

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> TVRig:
        device, gain = optics.mask.device, sample.mask.mean() * optics.bands
        tuning = _CASSI if optics.spread else _FILTER_ARRAY
        sizes = torch.arange(1.0, NARROW + 1, device=device) ** -tuning.decay
        sizes[0] = tuning.brightness
        basis, sizes = camera_basis(optics, positions), sizes / sizes.max()
        projection = SubspaceOptics(optics, basis * sizes / gain)
        coverage = optics.coverage() / gain
        whitener: RowWhitener | PixelWhitener
        if optics.spread:
            peak = optics.mask.max().clamp(min=1e-30)
            whitener = RowWhitener(
                Optics(optics.mask / peak, optics.shifts), projection.basis * peak, torch.ones_like(sizes)
            )
        else:
            whitener = PixelWhitener(projection.forward(projection.adjoint(torch.ones_like(coverage))))
        prism = Optics(gain.new_ones(1, 1, 1, 1), optics.shifts)
        numbers, floor = torch.arange(1.0, NARROW + 1, device=device).view(1, -1, 1, 1), gain.new_full((1,) * 4, 1e-4)
        hold = Hold(pull=numbers / (numbers + 3), edge=floor, colour=floor, limit=torch.full_like(floor, 0.02))
        return TVRig(basis, sizes[:, None, None], gain, projection, prism, tuning, coverage, whitener, hold)

    def __call__(self, rig: TVRig, measurement: Measurement) -> Tensor:
        return mix(rig.basis, self.coefficients(rig, measurement))

    def coefficients(self, rig: TVRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        frame, optics = frame / exposure, rig.optics
        variance = self.tolerance * ((noise / exposure) ** 2 + _MODEL_ERROR**2)
        grey = frame / (rig.coverage + 0.02)
        grey = rig.prism.windows(grey if weight is None else inpaint(grey, weight)).mean(1, keepdim=True)
        estimate = with_channels(grey / rig.sizes[0], NARROW)
        field = DualField(estimate, rig.tuning.first_step, joint=True)
        pull, correction, ahead = torch.zeros_like(frame), torch.zeros_like(estimate), estimate
        for step in np.geomspace(rig.tuning.first_step, rig.tuning.last_step, self.rounds).tolist():
            field.radius, slack = step, variance / step
            field.ascend(ahead, 0.12)
            smoothed = field.divergence().add_(estimate)
            residual = frame - optics.forward(correction.add_(smoothed)) - slack * pull
            pull += rig.whitener(residual, slack + 1e-3, weight)
            correction = optics.adjoint(pull)
            estimate, previous = smoothed.add_(correction), estimate
            ahead = previous.lerp_(estimate, 2)
        return on_palette(estimate * rig.sizes, rig.hold) * (exposure / rig.gain)
