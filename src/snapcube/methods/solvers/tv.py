"""Vectorial total variation on a smooth spectral basis: the best that we can do with no weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.methods.solvers.differences import DualField
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import SubspaceOptics, mix, smooth_basis
from snapcube.physics.whitening import RowWhitener, fill_along_rows


class TVRig(NamedTuple):
    basis: Tensor  # bands x K, each spectrum scaled by the size expected of it
    gain: Tensor  # what the optics were divided by
    optics: SubspaceOptics
    coverage: Tensor  # the frame of a flat scene
    whitener: RowWhitener | None  # for CASSI


@dataclass
class SubspaceTV:
    """Minimises `TV(c) + |frame - A B c|^2 / (2 slack)` by primal-dual steps (Chambolle and Pock, 2011).

    The slack grows with the noise. The frame's dual variable steps in the metric of `(A B B^T A^T)^-1`.
    """

    rounds: int = 300
    size: int = 8
    decay: float = 1.0
    step: float = 0.03
    tolerance: float = 30.0
    margin, tile_pixels, cached_pixels = 24, 2**17, 2**21

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> TVRig:
        device, gain = optics.mask.device, sample.mask.mean() * optics.bands
        deviations = torch.arange(1, self.size + 1, device=device) ** -self.decay
        basis = smooth_basis(positions, self.size).to(device) * deviations
        projection = SubspaceOptics(optics, basis / gain)
        coverage = optics.disperse(optics.mask.expand(-1, optics.bands, -1, -1)) / gain
        whitener = (
            RowWhitener(optics, basis * (optics.mask.max() / gain), torch.ones_like(deviations))
            if optics.spread
            else None
        )
        return TVRig(basis, gain, projection, coverage, whitener)

    def __call__(self, rig: TVRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        frame, optics, whitener = frame / exposure, rig.optics, rig.whitener
        slack = self.tolerance * (noise / exposure) ** 2
        frame_step, field_step = 0.45 / self.step, 0.45 / 8 / self.step
        floor = frame_step * slack + 1e-3
        if weight is not None:
            frame = fill_along_rows(frame / (rig.coverage + 1e-6), weight) * rig.coverage
        grey = optics.optics.windows(frame / (rig.coverage + 0.02)).mean(1, keepdim=True)
        estimate = mix(torch.eye(self.size, 1, device=frame.device), grey)
        if whitener is None:
            pixel_steps = (1 if weight is None else weight) / (
                optics.forward(optics.adjoint(torch.ones_like(frame))) + floor
            )
        field, pull, ahead = DualField(estimate, 1, joint=True), torch.zeros_like(frame), estimate
        for _ in range(self.rounds):
            residual = frame - optics.forward(ahead) - slack * pull
            pull += frame_step * (residual * pixel_steps if whitener is None else whitener(residual, floor))
            if whitener is not None and weight is not None:  # missing pixels are unknowns too
                frame = frame - (1 - weight) * pull * (floor * self.step / 5)
            field.ascend(ahead, field_step)
            change = field.divergence().add_(optics.adjoint(pull))
            ahead = estimate.add_(change, alpha=self.step).add(change, alpha=self.step)
        return mix(rig.basis, estimate * (exposure / rig.gain))
