"""The fast network for filter arrays.

Fine detail in brightness and the filters' modulation look alike, and telling them apart is the whole problem.
Each stage therefore high-passes the residual, plays down the pixels where it is large or the CNN expects an edge,
and solves for colour over about 12 x 12 pixels by least squares. The CNN corrects the rest.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.methods.networks.fast.layers import Dials, Factors, FastConfig, Hidden, Pooling, Refiner
from snapcube.methods.networks.fast.unfolding import CELL, TRAITS, Unfolding, opinion
from snapcube.methods.networks.network import autocast
from snapcube.physics.maps import (
    box,
    correlate,
    dot,
    enlarge,
    inpaint,
    mix,
    outer,
    overwritten,
    whole_cells,
    with_channels,
)
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import NARROW, camera_basis


class Filters(NamedTuple):
    """The filters, as the basis sees them."""

    response: Tensor  # of each pixel
    whitening: Tensor  # a matrix that makes the responses uncorrelated
    whitened: Tensor


class FilterRig(NamedTuple):
    basis: Tensor  # bands x NARROW
    gain: Tensor  # the average pixel's response to a flat spectrum
    flat: Tensor  # each pixel's response to a flat spectrum, which frame and responses are divided by
    filters: Filters
    traits: Tensor


class FilterStage(nn.Module):
    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.refiner = Refiner(config, gain=14)
        self.pooling = Pooling(F.pad(torch.full((3, 3), 0.28 / config.stages), (1, 1, 1, 1)))
        high_pass = torch.tensor([[0.1, -0.3, 0.1], [-0.3, 1, -0.3], [0.1, -0.3, 0.1]])
        self.high_pass = nn.Parameter(F.pad(high_pass, (1, 1, 1, 1)))

    def forward(
        self,
        estimate: Tensor,
        hidden: Hidden,
        frame: Tensor,
        trust: Tensor,
        filters: Filters,
        dials: Factors,
        precision: torch.dtype,
    ) -> tuple[Tensor, Hidden]:
        residual = (frame - dot(filters.response, estimate)).mul_(trust)
        detail = correlate(residual, self.high_pass)
        calm = box(detail.detach().square(), 3).add_(3e-4 * dials["floor"] ** 3).rsqrt_() * trust
        if hidden:
            calm = calm * F.interpolate(2 * opinion(hidden, dials["opinion"]).sigmoid(), scale_factor=2)
        gradient = outer(detail * calm, 0.03 * dials["gains"]).mul_(filters.whitened)
        step = mix(filters.whitening.mT * dials["step"][..., 0].mT, self.pooling(gradient))
        evidence = overwritten(gradient, {0: residual})  # brightness needs no high-pass
        with autocast(frame, precision):
            change, hidden = self.refiner(estimate, evidence, dials["bias"], hidden)
        return change.add_(estimate).add_(enlarge(step)), hidden


class FastFilterArray(Unfolding[FilterRig]):
    margin = 16

    def __init__(self, config: FastConfig) -> None:
        super().__init__(config, (FilterStage(config) for _ in range(config.stages)))
        sizes = {"gains": NARROW, "bias": config.coarse, "step": NARROW}
        self.dials = Dials(TRAITS, config.stages, **sizes, floor=1, opinion=1, fit=1)

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> FilterRig:
        basis = camera_basis(optics, positions)
        sampled = mix(basis.T, sample.mask)
        gain = sampled[:, :1].mean((2, 3), keepdim=True).clamp(min=1e-30)
        spectra = (sampled / sampled[:, :1].clamp(min=0.2 * gain)).flatten(2)
        identity = torch.eye(NARROW, device=basis.device)
        factor = torch.linalg.cholesky_ex(spectra @ spectra.mT / spectra.shape[2] + 2e-4 * identity).L
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False)
        # How strongly the filters encode coarse to fine spectral detail, and how much they differ in brightness.
        strengths = [(group.mean(1) + 3) / 2 for group in factor.diagonal(0, 1, 2)[:, 1:].log().tensor_split(4, 1)]
        traits = torch.stack([*strengths, (sampled[:, :1] / gain).std((1, 2, 3), correction=0).clamp(max=1)], 1)

        response = whole_cells(mix(basis.T, optics.mask), CELL)
        flat = response[:, :1].clamp(min=0.2 * gain)
        filters = Filters(response.div_(flat), whitening, mix(whitening.squeeze(0), response))
        return FilterRig(basis, gain, flat, filters, traits.clamp(-2, 2))

    def coefficients(self, rig: FilterRig, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        rows, columns, level = *frame.shape[2:], exposure / rig.gain
        frame = whole_cells(frame, CELL) / (rig.flat * level)
        trust = rig.filters.response[:, :1].contiguous() * (1 if weight is None else whole_cells(weight, CELL))
        nearby = box(trust, 3)
        grey = box(frame * trust, 3) / (nearby + 1e-3)
        grey = grey if weight is None else inpaint(grey, (9 * nearby).clamp(max=1))
        scale = (box(box(grey.abs(), 5), 5) + 0.03).sqrt()  # evens out bright and dark regions
        frame = frame / scale

        estimate = with_channels(grey / scale, NARROW)
        hidden: Hidden = ()
        for stage, dials in zip(self.stages, self.dials(rig.traits, noise / exposure), strict=True):
            estimate, hidden = stage(estimate, hidden, frame, trust, rig.filters, dials, self.precision)
        # Brightness takes what is left of the residual, or less of it where there is noise.
        estimate[:, :1].addcmul_(frame - dot(rig.filters.response, estimate), trust / (1 + 0.13 * dials["fit"] ** 4))
        estimate = self._on_palette(estimate, rig.traits, noise / exposure)
        return estimate.mul_(scale * level)[..., :rows, :columns]
