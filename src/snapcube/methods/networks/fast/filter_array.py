"""The fast network for filter arrays.

Fine detail in brightness and the filters' modulation look alike, and telling them apart is the whole problem.
Each stage therefore high-passes the residual, plays down the pixels where it is large or the CNN expects an edge,
and solves for colour over about 12 x 12 pixels by least squares. The CNN corrects the rest.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.methods.network import autocast
from snapcube.methods.networks.fast.layers import Conditioning, Denoiser, Factors, FastConfig, Hidden, Pooling, by_stage
from snapcube.methods.networks.fast.unfolding import CELL, FEATURE_LIMIT, FEATURES, Unfolding, gate
from snapcube.physics.kinds.filter_array import LEAST_GAIN, FilterArray
from snapcube.physics.maps import (
    autocorrelation,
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
from snapcube.physics.spectra import RANK

_GRADIENT_GAIN = 14  # brings the CNN's inputs to about one size
_RIDGE = 2e-4  # added to the responses' covariance before it is inverted
_DARK = 0.03  # of the exposure: darker regions are not brightened further
# Untrained: the least variance of a residual's detail, the gradient's size, and the last step's damping.
_LEAST_VARIANCE, _GRADIENT_SIZE, _DAMPING = 3e-4, 0.03, 0.13
_ALIKE = 0.55  # neighbouring filters correlate less than this in the shipped weights' training


class Filters(NamedTuple):
    """The filters, as the basis sees them."""

    response: Tensor  # of each pixel
    whitening: Tensor  # a matrix that makes the responses uncorrelated
    whitened: Tensor
    grey: Tensor  # the first of the responses, on its own


class FilterPlan(NamedTuple):
    basis: Tensor  # bands x RANK
    gain: Tensor  # the average pixel's response to a flat spectrum
    flat_field: Tensor  # each pixel's response to a flat spectrum, which frame and responses are divided by
    filters: Filters
    features: Tensor


class FilterStage(nn.Module):
    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.denoiser = Denoiser(config, _GRADIENT_GAIN)
        self.pooling = Pooling(start=F.pad(torch.full((3, 3), 0.28 / config.stages), (1, 1, 1, 1)))
        start = torch.tensor([[0.1, -0.3, 0.1], [-0.3, 1, -0.3], [0.1, -0.3, 0.1]])
        self.high_pass = nn.Parameter(F.pad(start, (1, 1, 1, 1)))

    def forward(
        self,
        estimate: Tensor,
        residual: Tensor,
        hidden: Hidden,
        frame: Tensor,
        weight: Tensor,
        filters: Filters,
        factors: Factors,
        precision: torch.dtype,
    ) -> tuple[Tensor, Tensor, Hidden]:
        """The new estimate, its weighted residual, and the CNN's state."""
        detail = correlate(residual, self.high_pass)
        robust = box(detail.detach().square(), 3).add_(factors["floor"]).rsqrt_() * weight
        if hidden:
            robust = robust * F.interpolate(2 * gate(hidden, factors["gate"]).sigmoid(), scale_factor=2)
        gradient = outer(detail * robust, factors["gains"]).mul_(filters.whitened)
        step = mix(filters.whitening.mT * factors["step"][..., 0].mT, self.pooling(gradient))
        seen = overwritten(gradient, {0: residual})  # brightness needs no high-pass
        with autocast(frame, precision):
            change, hidden = self.denoiser(estimate, seen, factors["bias"], hidden)
        estimate = change.add_(estimate).add_(enlarge(step))
        return estimate, (frame - dot(filters.response, estimate)).mul_(weight), hidden


class FastFilterArray(Unfolding[FilterPlan]):
    name, serves = "fast", FilterArray
    margin = 16

    def __init__(self, config: FastConfig, physics: type[Optics], bands: int) -> None:
        super().__init__(config, physics, bands, (FilterStage(config) for _ in range(config.stages)))
        sizes = {"gains": RANK, "bias": config.coarse, "step": RANK}
        self.conditioning = Conditioning(FEATURES, config.stages, **sizes, floor=1, gate=1, fit=1)

    def obstacle(self, optics: Optics) -> str | None:
        responses = mix(optics.basis().T, optics.mask)
        colours = responses[:, 1:] / responses[:, :1].clamp(min=LEAST_GAIN * responses[:, 0].mean() + 1e-30)
        correlation = autocorrelation(colours - colours.mean((2, 3), keepdim=True), 1, 1)
        if max(correlation[0, 0], correlation[1, 1]) > _ALIKE:
            return "they are for filters that change from pixel to pixel, and this camera's neighbours are alike"
        return None

    def prepare(self, optics: Optics, reference: Optics) -> FilterPlan:
        basis = optics.basis()
        sampled = mix(basis.T, reference.mask)
        gain = sampled[:, :1].mean((2, 3), keepdim=True).clamp(min=1e-30)
        spectra = (sampled / sampled[:, :1].clamp(min=LEAST_GAIN * gain)).flatten(2)
        identity = torch.eye(RANK, device=basis.device)
        factor = torch.linalg.cholesky_ex(spectra @ spectra.mT / spectra.shape[2] + _RIDGE * identity).L
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False)
        # How strongly the filters encode coarse to fine spectral detail, and how much they differ in brightness.
        strengths = [(group.mean(1) + 3) / 2 for group in factor.diagonal(0, 1, 2)[:, 1:].log().tensor_split(4, 1)]
        features = torch.stack([*strengths, (sampled[:, :1] / gain).std((1, 2, 3), correction=0).clamp(max=1)], 1)

        response = whole_cells(mix(basis.T, optics.mask), CELL)
        flat_field = response[:, :1].clamp(min=LEAST_GAIN * gain)
        response = response / flat_field
        filters = Filters(response, whitening, mix(whitening.squeeze(0), response), response[:, :1].contiguous())
        return FilterPlan(basis, gain, flat_field, filters, features.clamp(-FEATURE_LIMIT, FEATURE_LIMIT))

    def coefficients(self, plan: FilterPlan, measurement: Measurement) -> Tensor:
        frame, noise, good, exposure = measurement
        rows, columns, level = *frame.shape[2:], exposure / plan.gain
        frame = whole_cells(frame, CELL) / (plan.flat_field * level)
        weight = plan.filters.grey if good is None else plan.filters.grey * whole_cells(good, CELL)
        nearby = box(weight, 3)
        grey = box(frame * weight, 3) / (nearby + 1e-3)
        grey = grey if good is None else inpaint(grey, (9 * nearby).clamp(max=1))
        scale = (box(box(grey.abs(), 5), 5) + _DARK).sqrt()  # evens out bright and dark regions
        frame, grey = frame / scale, grey / scale

        factors = self.conditioning(plan.features, noise / exposure)
        factors |= {"floor": _LEAST_VARIANCE * factors["floor"] ** 3, "gains": _GRADIENT_SIZE * factors["gains"]}
        state = with_channels(grey, RANK), (frame - plan.filters.grey * grey).mul_(weight), ()
        for stage, own in zip(self.stages, by_stage(factors), strict=True):
            state = stage(*state, frame, weight, plan.filters, own, self.precision)
        # Brightness takes what is left of the residual, or less of it where there is noise.
        estimate, residual, _ = state
        estimate = overwritten(estimate, {0: estimate[:, :1].addcdiv(residual, 1 + _DAMPING * own["fit"] ** 4)})
        estimate = self._smoothed(estimate, plan.features, noise / exposure)
        return estimate.mul_(scale * level)[..., :rows, :columns]
