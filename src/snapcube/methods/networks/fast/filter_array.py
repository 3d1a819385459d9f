"""The fast network for filter arrays.

Fine detail in brightness and the filters' modulation look alike, and telling them apart is the whole problem.
Each stage therefore high-passes the residual, plays down the pixels where it is large (edges and texture),
and solves for colour over 12 x 12 pixels by least squares. The CNN corrects the rest.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.methods.networks.fast.unfolding import Dials, FastConfig, Unfolding, noise_traits
from snapcube.physics.maps import add_enlarged_, box, correlate, dot, inpaint, join, mix, shrink, with_channels
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import smooth_basis


class FilterRig(NamedTuple):
    basis: Tensor  # bands x K
    gain: Tensor  # the average pixel's response to a flat spectrum
    flat: Tensor  # each pixel's response to a flat spectrum, which frame and `response` are divided by
    response: Tensor  # each pixel's response to the basis
    whitening: Tensor  # K x K: makes the responses uncorrelated
    whitened: Tensor
    traits: Tensor


class FastFilterArray(Unfolding[FilterRig]):
    def __init__(self, config: FastConfig) -> None:
        size = config.coefficients
        super().__init__(config, inputs=2 * size, outputs=size)
        self.dials = Dials(7, config.stages, gains=2 * size, bias=config.fine, step=size, floor=1, fit=1)
        high_pass = torch.tensor([[0.1, -0.3, 0.1], [-0.3, 1, -0.3], [0.1, -0.3, 0.1]])
        self.high_passes = nn.Parameter(F.pad(high_pass, (1, 1, 1, 1)).repeat(config.stages, 1, 1))

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> FilterRig:
        basis = smooth_basis(positions, self.config.coefficients).to(optics.mask.device)
        sampled = mix(basis.T, sample.mask)
        gain = sampled[:, 0].mean().clamp(min=1e-30)
        spectra = (sampled / sampled[:, :1].clamp(min=0.2 * gain)).movedim(1, -1).flatten(0, 2)
        identity = torch.eye(basis.shape[1], device=basis.device)
        factor = torch.linalg.cholesky(spectra.T @ spectra / len(spectra) + 2e-4 * identity)
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False)
        # How strongly the filters encode coarse to fine spectral detail, and how much they differ in brightness.
        strengths = torch.stack([group.mean() for group in factor.diagonal()[1:].log().tensor_split(4)])
        traits = torch.cat([(strengths + 3) / 2, (sampled[:, 0] / gain).std(correction=0)[None].clamp(max=1)])

        response = _pad(mix(basis.T, optics.mask))
        flat = response[:, :1].clamp(min=0.2 * gain)
        response = response / flat
        return FilterRig(basis, gain, flat, response, whitening, mix(whitening, response), traits.clamp(-2, 2))

    def forward(self, rig: FilterRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        rows, columns, size, level = *frame.shape[2:], rig.basis.shape[1], exposure / rig.gain
        frame = _pad(frame) / (rig.flat * level)
        trust = rig.response[:, :1].contiguous() * (1 if weight is None else _pad(weight))
        nearby = box(trust, 3)
        grey = box(frame * trust, 3) / (nearby + 1e-3)
        grey = grey if weight is None else inpaint(grey, (9 * nearby).clamp(max=1))
        scale = (box(box(grey.abs(), 5), 5) + 0.03).sqrt()  # evens out bright and dark regions
        frame = frame / scale

        estimate, hidden = with_channels(grey / scale, size), None
        all_dials = self.dials(torch.cat([rig.traits, noise_traits((noise / exposure).mean())]))
        for stage, dials, high_pass in zip(self.stages, all_dials, self.high_passes, strict=True):
            residual = (frame - dot(rig.response, estimate)) * trust
            detail = correlate(residual, high_pass)
            calm = (box(detail.detach().square(), 3) + 1e-4 * (3 * dials["floor"]).exp()).rsqrt() * trust
            gradient = rig.whitened * (detail * calm / add_enlarged_(torch.full_like(calm, 1e-3), shrink(calm)))
            step = mix(rig.whitening.T * (0.5 + dials["step"]), shrink(gradient))
            gradient[:, :1] = residual  # brightness needs no high-pass
            gains = dials["gains"].exp() * F.pad(frame.new_ones(size), (0, size), value=20)
            with self.autocast(frame):
                change, hidden = stage(join(estimate, gradient), gains, 0.1 * dials["bias"], hidden)
            growth = 1 + change[:, :1].contiguous() / (estimate[:, :1].contiguous().abs() + 0.3)
            estimate = add_enlarged_(change.addcmul_(estimate, growth), step)  # brighter, in the pixel's own colour

        # Brightness takes what is left of the residual, or less of it where there is noise.
        leftover = (frame - dot(rig.response, estimate)) * trust * (2 + 4 * dials["fit"]).sigmoid()
        estimate = with_channels(leftover, size).add_(estimate) * (scale * level)
        return mix(rig.basis, estimate[..., :rows, :columns])


def _pad(maps: Tensor) -> Tensor:
    """Repeat the last row and column up to multiples of 4."""
    padding = (0, -maps.shape[3] % 4, 0, -maps.shape[2] % 4)
    return F.pad(maps, padding, mode="replicate") if any(padding) else maps
