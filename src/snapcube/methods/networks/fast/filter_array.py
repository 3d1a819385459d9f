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

from snapcube.methods.networks.fast.unfolding import Dials, FastConfig, Unfolding, box, enlarge, noise_traits, shrink
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import mix, smooth_basis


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
        return FilterRig(basis, gain, flat, response, whitening, mix(whitening, response), traits)

    def forward(self, rig: FilterRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        level = exposure / rig.gain
        coefficients = self.unfold(
            rig.response,
            rig.whitened,
            rig.whitening,
            _pad(frame) / (rig.flat * level),
            rig.response[:, :1].contiguous() * (1 if weight is None else _pad(weight)),
            torch.cat([rig.traits, noise_traits((noise / exposure).mean())]),
        )
        return mix(rig.basis, coefficients[..., : frame.shape[2], : frame.shape[3]] * level)

    def compile_core(self) -> None:
        self.unfold = torch.compile(self.unfold, dynamic=False)  # type: ignore[method-assign]

    def unfold(
        self, response: Tensor, whitened: Tensor, whitening: Tensor, frame: Tensor, trust: Tensor, traits: Tensor
    ) -> Tensor:
        """From a frame of about 1 to coefficients. No shape here depends on the camera, so it compiles once."""
        grey = box(frame * trust, 3) / (box(trust, 3) + 1e-3)
        scale = (box(box(grey.abs(), 5), 5) + 0.03).sqrt()  # evens out bright and dark regions
        frame = frame / scale
        estimate = F.pad((grey / scale).permute(0, 2, 3, 1), (0, response.shape[1] - 1)).permute(0, 3, 1, 2)
        is_brightness = torch.arange(response.shape[1], device=frame.device)[:, None, None] == 0
        hidden = None
        for stage, dials, high_pass in zip(self.stages, self.dials(traits), self.high_passes, strict=True):
            residual = (frame - (response * estimate).sum(1, keepdim=True)) * trust
            detail = _filter(residual, high_pass)
            calm = (box(detail.detach().square(), 3) + 1e-4 * (3 * dials["floor"]).exp()).rsqrt() * trust
            gradient = whitened * (detail * calm / (enlarge(shrink(calm)) + 1e-3))
            step = mix(whitening.T * (0.5 + dials["step"]), shrink(gradient))
            gains = dials["gains"].exp() * torch.cat(
                [torch.ones_like(dials["step"]), torch.full_like(dials["step"], 20)]
            )
            with self.autocast(frame):
                change, hidden = stage(
                    [estimate, torch.where(is_brightness, residual, gradient)], gains, 0.1 * dials["bias"], hidden
                )
            # A change of brightness keeps the pixel's colour.
            change = 0.3 * change
            estimate = estimate * (1 + change[:, :1] / (estimate[:, :1].abs() + 0.3)) + change + enlarge(step)
        residual = (frame - (response * estimate).sum(1, keepdim=True)) * trust
        return (estimate + is_brightness * (residual * (2 + 4 * dials["fit"]).sigmoid())) * scale


def _filter(frame: Tensor, kernel: Tensor) -> Tensor:
    return F.conv2d(frame, kernel[None, None], padding=len(kernel) // 2)


def _pad(maps: Tensor) -> Tensor:
    """Repeat the last row and column up to multiples of 4."""
    padding = (0, -maps.shape[3] % 4, 0, -maps.shape[2] % 4)
    return F.pad(maps, padding, mode="replicate") if any(padding) else maps
