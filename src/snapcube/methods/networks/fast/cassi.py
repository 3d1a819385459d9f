"""The fast network for CASSI.

Each stage whitens the residual along the dispersion and steps along its back-projection, which fits the frame.
It then correlates the residual's fine detail with the mask's, which tells which band the light came from.
The CNN sees that correlation, corrects the rest, and says where it is in doubt: the next step is longer there.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.methods.networks.fast.unfolding import Dials, FastConfig, Unfolding, noise_traits
from snapcube.physics.maps import BLOCK, add_enlarged_, box, dot, inpaint, join, mix, scaled, shrink, with_channels
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import SubspaceOptics, smooth_basis
from snapcube.physics.whitening import RowWhitener


class CassiRig(NamedTuple):
    basis: Tensor  # bands x K
    deviations: Tensor  # the size expected of each coefficient
    gain: Tensor  # what the optics were divided by
    openness: Tensor  # the mean of the mask after that
    optics: SubspaceOptics
    contrast: SubspaceOptics  # with the mask less its local mean
    texture: Tensor  # that mask, for the CNN
    grey: SubspaceOptics  # of the flat spectrum, with no mask
    coverage: Tensor  # the frame of a flat scene
    whitener: RowWhitener
    traits: Tensor


class FastCassi(Unfolding[CassiRig]):
    def __init__(self, config: FastConfig) -> None:
        size = config.coefficients
        super().__init__(config, inputs=2 * size + 2, outputs=size + 1)
        # One more set than stages, for the closing step.
        self.dials = Dials(
            7,
            config.stages + 1,
            gains=2 * size + 2,
            bias=config.fine,
            fit=size,
            step=size,
            wide_step=size,
            floor=2,
            momentum=1,
            tint=1,
        )

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> CassiRig:
        size, shifts, device = self.config.coefficients, optics.shifts, optics.mask.device
        if positions[np.argmax(shifts)] < positions[np.argmin(shifts)]:
            positions = 1 - positions  # the basis runs along the dispersion
        basis = smooth_basis(positions, size).to(device)
        deviations = 1 / torch.arange(1, size + 1, device=device)
        level = (sample.mask.pow(4).mean() / sample.mask.square().mean()).sqrt()  # that of the open pixels
        sampled = sample.mask.mean(1, keepdim=True) / level
        swing = sampled.std(correction=0) + 0.01
        roughness = (sampled - box(sampled, 3)).std(correction=0) / swing  # about 1 for single-pixel features
        sizes = torch.tensor([optics.bands / 28, (optics.spread + 1) / 55], device=device).log()
        traits = torch.cat([sizes, torch.stack([3 * roughness - 1.5, 5 * sampled.mean() - 3, 5 * swing - 2])])

        mask = optics.mask / level
        local_mean = (
            box(box(mask.mean(1, keepdim=True), 11), 11) * mask.mean((2, 3), keepdim=True) / mask.mean().clamp(min=1e-9)
        )
        padded, contrast = (Optics(_pad(maps), shifts) for maps in (mask, (mask - local_mean) / swing))
        averaging = basis / optics.bands
        grey = SubspaceOptics(Optics(torch.ones_like(padded.mask[:1, :1]), shifts), averaging[:, :1])
        return CassiRig(
            basis,
            deviations,
            level * optics.bands,
            sampled.mean(),
            SubspaceOptics(padded, averaging),
            SubspaceOptics(contrast, averaging * deviations),
            0.1 * contrast.mask.mean(1, keepdim=True),
            grey,
            grey.forward(padded.mask.mean(1, keepdim=True)),
            RowWhitener(padded, averaging, deviations.square()),
            traits.clamp(-2, 2),
        )

    def forward(self, rig: CassiRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        rows, columns = frame.shape[2], frame.shape[3] - rig.optics.optics.spread
        level = exposure / rig.openness
        frame = _pad(frame / level, columns)
        weight = None if weight is None else 1 - _pad(1 - weight, columns)
        relative_noise = (noise / exposure).mean()
        all_dials = self.dials(torch.cat([rig.traits, noise_traits(relative_noise)]))

        grey = frame / (rig.coverage + 0.02)
        grey = rig.grey.adjoint(grey if weight is None else inpaint(grey, weight)) / 1.02
        estimate, hidden = with_channels(grey, rig.basis.shape[1]), None
        whitened, doubt = torch.zeros_like(frame), torch.ones_like(grey)
        for stage, dials in zip([*self.stages, None], all_dials, strict=True):
            quiet, noisy = (2 * dials["floor"]).exp()
            residual = frame - rig.optics.forward(estimate)
            floor = 3e-4 * quiet + 30 * noisy * relative_noise**2
            whitened = rig.whitener(residual, floor, weight).addcmul(whitened, dials["momentum"])
            gradient = rig.optics.adjoint(whitened)
            # Fine detail is mostly one of brightness, so part of the step keeps the pixel's colour.
            inverse_norm = (dot(estimate, estimate) + 0.05).rsqrt()
            brightening = dot(estimate, gradient) * inverse_norm
            estimate = estimate * (1 + dials["tint"] * brightening * inverse_norm * doubt)
            estimate.addcmul_(scaled(gradient, (1 + dials["fit"]) * rig.deviations**2), doubt)
            if stage is None:
                break
            correlation = rig.contrast.adjoint(whitened - box(whitened, 5))
            near = shrink(correlation)
            wide = F.avg_pool2d(near, 5, stride=1, padding=2, count_include_pad=False)
            add_enlarged_(
                estimate,
                scaled(near, (1.3 + dials["step"]) * rig.deviations)
                + scaled(wide, (1 + dials["wide_step"]) * rig.deviations),
            )
            gains = dials["gains"].exp() * F.pad(torch.ones_like(dials["step"]), (0, len(dials["step"]) + 2), value=3)
            with self.autocast(frame):
                maps = join(estimate, correlation, brightening, rig.texture.expand_as(grey))
                change, hidden = stage(maps, gains, 0.1 * dials["bias"], hidden)
            estimate, doubt = estimate.add_(change[:, :-1]), 4 * (10 * change[:, -1:].contiguous() - 1.1).sigmoid()
        return mix(rig.basis, estimate[..., :rows, :columns] * (level / rig.gain))


def _pad(maps: Tensor, columns: int | None = None) -> Tensor:
    """Widen the scene to whole blocks with columns that pass no light, and repeat the last row to a multiple of 4."""
    if missing := -(columns or maps.shape[3]) % BLOCK:
        maps = F.pad(maps, (0, missing))
    return F.pad(maps, (0, 0, 0, missing), mode="replicate") if (missing := -maps.shape[2] % 4) else maps
