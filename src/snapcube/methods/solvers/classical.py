"""The paper's classical baselines, which denoise each band with total variation."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from snapcube.methods.method import Method
from snapcube.methods.solvers.differences import DualField
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics

_ROUNDS = 100
_STRENGTH = 0.1  # of the denoiser, for a cube of about 1
_DAMPING = 0.01  # of A A^T, relative to its typical size
_LEAST_EIGENVALUE = 0.01  # that TwIST assumes of A^T A, whose largest is 1


class BandPlan(NamedTuple):
    optics: Optics  # scaled so that a flat cube of 1 gives a frame of about 1
    gain: Tensor  # what they were divided by


class BandSolver(Method[BandPlan]):
    margin, plan_bytes = 24, 120

    def prepare(self, optics: Optics, reference: Optics) -> BandPlan:
        gain = reference.mask.mean() * optics.bands
        return BandPlan(optics.with_mask((optics.mask / gain).contiguous()), gain)

    def forward(self, plan: BandPlan, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        frame, optics = frame / exposure, plan.optics
        weight = torch.ones_like(frame) if weight is None else weight
        start = optics.windows(frame * weight).mean(1, keepdim=True).repeat(1, optics.bands, 1, 1)
        step = weight / (optics.gram + _DAMPING / optics.bands)
        slack = (noise / exposure) ** 2 * step / _STRENGTH  # how much of a residual may be noise
        return self.solve(optics, frame, step, slack, start) * (exposure / plan.gain)

    @abstractmethod
    def solve(self, optics: Optics, frame: Tensor, step: Tensor, slack: Tensor, cube: Tensor) -> Tensor: ...


class GapTV(BandSolver):
    """Generalised alternating projection (Yuan, 2016), accelerated: past residuals are added back to the frame."""

    name = "gap-tv"

    def solve(self, optics: Optics, frame: Tensor, step: Tensor, slack: Tensor, cube: Tensor) -> Tensor:
        field, owed = DualField(cube, _STRENGTH, joint=False), torch.zeros_like(frame)
        for _ in range(_ROUNDS):
            residual = frame - optics.forward(cube)
            owed = (owed + residual) / (1 + slack)
            cube = field.denoise(cube + optics.adjoint((residual / (1 + slack) + owed) * step), rounds=2)
        return cube


class TwIST(BandSolver):
    """Two-step iterative shrinkage and thresholding (Bioucas-Dias and Figueiredo, 2007)."""

    name = "twist"

    def solve(self, optics: Optics, frame: Tensor, step: Tensor, slack: Tensor, cube: Tensor) -> Tensor:
        field, previous = DualField(cube, _STRENGTH / 4, joint=False), cube
        alpha = 2 / (1 + (1 - ((1 - _LEAST_EIGENVALUE) / (1 + _LEAST_EIGENVALUE)) ** 2) ** 0.5)
        beta = alpha / (1 + _LEAST_EIGENVALUE)
        for _ in range(_ROUNDS):
            residual = (frame - optics.forward(cube)) / (1 + slack / 4)
            shrunk = field.denoise(cube + optics.adjoint(residual * step), rounds=2)
            previous, cube = cube, (1 - alpha) * previous + (alpha - beta) * cube + beta * shrunk
        return cube
