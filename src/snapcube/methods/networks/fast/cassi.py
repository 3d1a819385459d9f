"""The fast network for CASSI.

Each stage whitens the residual along the dispersion and steps along its back-projection, which fits the frame.
It then correlates the residual's fine detail with the mask's, which tells which band the light came from.
The CNN sees that correlation, corrects the rest, and says where it is in doubt: the next step is longer there.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.methods.networks.fast.layers import Dials, Factors, FastConfig, Hidden, Pooling, Refiner
from snapcube.methods.networks.fast.unfolding import CELL, TRAITS, Unfolding, opinion
from snapcube.methods.networks.network import autocast
from snapcube.physics.evenness import open_level
from snapcube.physics.maps import box, enlarge, high_pass, inpaint, outer, overwritten, with_channels
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import NARROW, SubspaceOptics, camera_basis
from snapcube.physics.whitening import RowWhitener


class CassiRig(NamedTuple):
    basis: Tensor  # bands x NARROW
    variances: Tensor  # what is expected of each coefficient
    gain: Tensor  # what the optics were divided by
    openness: Tensor  # the mean of the mask after that
    optics: SubspaceOptics
    contrast: SubspaceOptics  # with the mask less its local mean
    texture: Tensor  # that mask, for the CNN
    grey: SubspaceOptics  # of the flat spectrum, with no mask
    coverage: Tensor  # the frame of a flat scene
    whitener: RowWhitener
    traits: Tensor


class CassiStage(nn.Module):
    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.refiner = Refiner(config, gain=2)
        near, wide = F.pad(torch.full((3,), 1 / 3), (2, 2)), torch.tensor([1, 2, 3, 3, 3, 2, 1]) / 15
        self.pooling = Pooling(1.3 * near.outer(near) + wide.outer(wide))

    def forward(
        self,
        estimate: Tensor,
        hidden: Hidden,
        gradient: Tensor,
        correlation: Tensor,
        texture: Tensor,
        dials: Factors,
        precision: torch.dtype,
    ) -> tuple[Tensor, Hidden]:
        estimate = enlarge(self.pooling(correlation) * dials["step"]).add_(_stepped(estimate, hidden, gradient, dials))
        evidence = overwritten(correlation, {-2: texture, -1: gradient[:, :1]})  # the last two maps say least
        with autocast(estimate, precision):
            change, hidden = self.refiner(estimate, evidence, dials["bias"], hidden)
        return change.add_(estimate), hidden


class FastCassi(Unfolding[CassiRig]):
    margin = 12

    def __init__(self, config: FastConfig) -> None:
        super().__init__(config, (CassiStage(config) for _ in range(config.stages)))
        sizes = {"bias": config.coarse, "fit": NARROW, "step": NARROW}
        # One more set than stages, for the closing step.
        self.dials = Dials(TRAITS, config.stages + 1, **sizes, quiet=1, noisy=1, momentum=1, opinion=1)

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> CassiRig:
        shifts, device, basis = optics.shifts, optics.mask.device, camera_basis(optics, positions)
        variances = torch.arange(1.0, NARROW + 1, device=device) ** -2
        level = open_level(sample.mask)
        sampled = sample.mask / level
        openness, swing = _mean(sampled), _deviation(sampled) + 0.01
        roughness = _deviation(sampled - box(sampled, 3)) / swing  # about 1 for single-pixel features
        sizes = [torch.full_like(swing, ratio).log() for ratio in (optics.bands / 28, (optics.spread + 1) / 55)]
        traits = torch.cat([*sizes, 3 * roughness - 1.5, 5 * openness - 3, 5 * swing - 2], 1).flatten(1)

        mask = optics.mask / level
        contrast = _pad((mask - box(box(mask.mean(1, keepdim=True), 11), 11)) / swing)
        inner_contrast = F.pad(contrast[..., 1:-1, 1:-1], (1, 1, 1, 1))  # no high-pass holds along the edges
        padded, averaging = Optics(_pad(mask), shifts), basis / optics.bands
        grey = SubspaceOptics(Optics(torch.ones_like(padded.mask[:1, :1]), shifts), averaging[:, :1])
        return CassiRig(
            basis,
            variances[:, None, None],
            level * optics.bands,
            openness.clamp(min=1e-3),
            SubspaceOptics(padded, averaging),
            SubspaceOptics(Optics(inner_contrast, shifts), averaging),
            0.1 * contrast.mean(1, keepdim=True),
            grey,
            grey.forward(padded.mask.mean(1, keepdim=True)),
            RowWhitener(padded, averaging, variances),
            traits.clamp(-2, 2),
        )

    def coefficients(self, rig: CassiRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        rows, columns = frame.shape[2], frame.shape[3] - rig.optics.spread
        level, relative_noise = exposure / rig.openness, noise / exposure
        frame = _pad(frame / level, columns)
        weight = None if weight is None else 1 - _pad(1 - weight, columns)

        grey = frame / (rig.coverage + 0.02)
        grey = rig.grey.adjoint(grey if weight is None else inpaint(grey, weight)) / 1.02
        estimate, whitened = with_channels(grey, NARROW), torch.zeros_like(frame)
        hidden: Hidden = ()
        for stage, dials in zip([*self.stages, None], self.dials(rig.traits, relative_noise), strict=True):
            dials |= {name: dials[name] * rig.variances for name in ("fit", "step")}
            if stage is None:
                estimate = self._on_palette(estimate, rig.traits, relative_noise)
            residual = frame - rig.optics.forward(estimate)
            floor = 3e-4 * dials["quiet"] ** 2 + 30 * (dials["noisy"] * relative_noise) ** 2
            whitened = rig.whitener(residual, floor, weight).addcmul(whitened, dials["momentum"] - 1)
            gathered = rig.optics.gathered(whitened)
            gradient = rig.optics.masked(gathered)
            if stage is not None:
                correlation, texture = rig.contrast.masked(high_pass(gathered)), rig.texture.expand_as(grey)
                estimate, hidden = stage(estimate, hidden, gradient, correlation, texture, dials, self.precision)
        return _stepped(estimate, hidden, gradient, dials)[..., :rows, :columns] * (level / rig.gain)


def _stepped(estimate: Tensor, hidden: Hidden, gradient: Tensor, dials: Factors) -> Tensor:
    """A step along the gradient, up to four times as long where the CNN is in doubt."""
    if not hidden:
        return estimate.addcmul(gradient, dials["fit"])
    # Doubt is at 1/2 resolution, so each row of lengths serves a pair of rows.
    doubt = 4 * (opinion(hidden, dials["opinion"]) - 1.1).sigmoid()
    lengths = outer(doubt, torch.cat(2 * [dials["fit"]], 1)).permute(0, 2, 3, 1).flatten(2)[:, :, None]
    start, direction = (maps.permute(0, 2, 3, 1).flatten(2).unflatten(1, (-1, 2)) for maps in (estimate, gradient))
    return start.addcmul(direction, lengths).view(len(estimate), *estimate.shape[2:], -1).permute(0, 3, 1, 2)


def _mean(maps: Tensor) -> Tensor:
    return maps.mean((1, 2, 3), keepdim=True)


def _deviation(maps: Tensor) -> Tensor:
    return maps.std((1, 2, 3), correction=0, keepdim=True)


def _pad(maps: Tensor, columns: int | None = None) -> Tensor:
    """Widen the scene to whole cells with columns that pass no light, and repeat the last row likewise."""
    if missing := -(columns or maps.shape[3]) % CELL:
        maps = F.pad(maps, (0, missing))
    return F.pad(maps, (0, 0, 0, missing), mode="replicate") if (missing := -maps.shape[2] % CELL) else maps
