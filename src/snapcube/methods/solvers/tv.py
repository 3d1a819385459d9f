"""Vectorial total variation on a smooth spectral basis: the best that we can do with no weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.methods.guided_filter import Smoothing, guided_filter
from snapcube.methods.solvers.differences import DualField
from snapcube.methods.spectral_fit.patterns import Patterns
from snapcube.methods.subspace import SubspaceMethod
from snapcube.physics.maps import inpaint, with_channels
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics, Preconditioner, SubspaceOptics
from snapcube.physics.spectra import RANK

_MODEL_ERROR = 0.002  # what the basis misses of a frame, relative to its exposure
_SLACK = 8.0  # in variances of the noise and that error
_DAMPING = 1e-3  # of the preconditioner, besides the slack
_LEAST_COVERAGE = 0.02  # keeps the first estimate finite where no light lands
_FILTER_VARIANCE, _FILTER_LIMIT = 1e-4, 0.02  # of the guided filter
_HALF_SMOOTHED = 3  # the number of the map that it moves half way; later ones move further


class Tuning(NamedTuple):
    """The size expected of coefficient k is k ** -decay, but `brightness` for the first."""

    brightness: float = 1
    decay: float = 1.4
    first_step: float = 0.7  # long steps fill in colour, and short ones settle detail
    last_step: float = 0.07


_TUNINGS = {"filter-array": Tuning(brightness=0.35, decay=0.9, first_step=1.5, last_step=0.015)}


@dataclass(frozen=True)
class TVConfig:
    rounds: int = 300


class TVPlan(NamedTuple):
    basis: Tensor  # bands x RANK
    sizes: Tensor  # expected of each coefficient; the solver works relative to them
    gain: Tensor  # what the optics were divided by
    optics: SubspaceOptics
    unmasked: Optics
    coverage: Tensor  # the frame of a flat scene
    preconditioner: Preconditioner
    smoothing: Smoothing


class SubspaceTV(SubspaceMethod[TVPlan]):
    """Minimises TV(c) + |y - A B c|^2 / (2 slack) by primal-dual steps (Chambolle and Pock, 2011).

    Each round takes one preconditioned step from the last round's fit to the frame. The guided filter comes last.
    """

    name, Config = "tv", TVConfig
    plan_bytes = 40 + Patterns.plan_bytes

    def __init__(self, config: TVConfig, physics: type[Optics], bands: int) -> None:
        super().__init__(config, physics, bands)
        self.tuning = _TUNINGS.get(physics.kind, Tuning())

    def prepare(self, optics: Optics, reference: Optics) -> TVPlan:
        gain, basis = reference.mask.mean() * optics.bands, optics.basis()
        numbers = torch.arange(1.0, RANK + 1, device=gain.device)
        sizes = numbers**-self.tuning.decay
        sizes[0] = self.tuning.brightness
        sizes = sizes / sizes.max()
        scaled, one = basis * sizes / gain, gain.new_ones(1, 1, 1, 1)
        strengths = (numbers / (numbers + _HALF_SMOOTHED)).view(1, -1, 1, 1)
        return TVPlan(
            basis,
            sizes[:, None, None],
            gain,
            optics.on(scaled),
            optics.with_mask(one),
            optics.coverage() / gain,
            optics.preconditioner(scaled),
            Smoothing(strengths, _FILTER_VARIANCE * one, _FILTER_VARIANCE * one, _FILTER_LIMIT * one),
        )

    def coefficients(self, plan: TVPlan, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        frame, optics, tuning = frame / exposure, plan.optics, self.tuning
        variance = _SLACK * ((noise / exposure) ** 2 + _MODEL_ERROR**2)
        grey = frame / (plan.coverage + _LEAST_COVERAGE)
        grey = plan.unmasked.windows(grey if weight is None else inpaint(grey, weight)).mean(1, keepdim=True)
        estimate = with_channels(grey / plan.sizes[0], RANK)
        field = DualField(estimate, tuning.first_step, joint=True)
        multiplier, correction, ahead = torch.zeros_like(frame), torch.zeros_like(estimate), estimate
        for step in np.geomspace(tuning.first_step, tuning.last_step, self.config.rounds).tolist():
            field.radius, slack = step, variance / step
            field.ascend(ahead)
            smoothed = field.divergence().add_(estimate)
            residual = frame - optics.forward(correction.add_(smoothed)) - slack * multiplier
            multiplier += plan.preconditioner(residual, slack + _DAMPING, weight)
            correction = optics.adjoint(multiplier)
            estimate, previous = smoothed.add_(correction), estimate
            ahead = previous.lerp_(estimate, 2)
        return guided_filter(estimate * plan.sizes, plan.smoothing) * (exposure / plan.gain)
