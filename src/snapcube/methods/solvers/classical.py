"""The paper's classical baselines, which denoise each band with total variation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.methods.solvers.differences import DualField
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics


class BandRig(NamedTuple):
    optics: Optics  # scaled so that a flat cube of 1 gives a frame of about 1
    gain: Tensor  # what they were divided by


@dataclass
class BandSolver:
    rounds: int = 100
    strength: float = 0.1  # of the denoiser, for a cube of about 1
    margin, tile_pixels, rig_bytes = 24, 2**17, 120

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> BandRig:
        gain = sample.mask.mean() * optics.bands
        return BandRig(Optics((optics.mask / gain).contiguous(), optics.shifts), gain)

    def __call__(self, rig: BandRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        frame, optics = frame / exposure, rig.optics
        trust = torch.ones_like(frame) if weight is None else weight
        start = optics.windows(frame * trust).mean(1, keepdim=True).repeat(1, optics.bands, 1, 1)
        step = trust / (optics.gram + 0.01 / optics.bands)
        slack = (noise / exposure) ** 2 * step / self.strength  # how much of a residual may be noise
        return self.solve(optics, frame, step, slack, start) * (exposure / rig.gain)

    def solve(self, optics: Optics, frame: Tensor, step: Tensor, slack: Tensor, cube: Tensor) -> Tensor:
        raise NotImplementedError


class GapTV(BandSolver):
    """Generalised alternating projection (Yuan, 2016), accelerated: past residuals are added back to the frame."""

    def solve(self, optics: Optics, frame: Tensor, step: Tensor, slack: Tensor, cube: Tensor) -> Tensor:
        field, owed = DualField(cube, self.strength, joint=False), torch.zeros_like(frame)
        for _ in range(self.rounds):
            residual = frame - optics.forward(cube)
            owed = (owed + residual) / (1 + slack)
            cube = field.denoise(cube + optics.adjoint((residual / (1 + slack) + owed) * step), rounds=2)
        return cube


class TwIST(BandSolver):
    """Two-step iterative shrinkage and thresholding (Bioucas-Dias and Figueiredo, 2007)."""

    def solve(self, optics: Optics, frame: Tensor, step: Tensor, slack: Tensor, cube: Tensor) -> Tensor:
        field, previous = DualField(cube, self.strength / 4, joint=False), cube
        smallest = 0.01  # the least eigenvalue assumed of A^T A, whose largest is 1
        alpha = 2 / (1 + (1 - ((1 - smallest) / (1 + smallest)) ** 2) ** 0.5)
        beta = alpha / (1 + smallest)
        for _ in range(self.rounds):
            residual = (frame - optics.forward(cube)) / (1 + slack / 4)
            shrunk = field.denoise(cube + optics.adjoint(residual * step), rounds=2)
            previous, cube = cube, (1 - alpha) * previous + (alpha - beta) * cube + beta * shrunk
        return cube
