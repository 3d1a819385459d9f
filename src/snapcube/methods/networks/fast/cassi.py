"""The fast network for CASSI.

Each stage preconditions the residual along the dispersion and steps along its back-projection, which fits the frame.
It then correlates the residual's fine detail with the mask's, which tells which band the light came from.
The CNN sees that correlation, corrects the rest, and gates the next step: it is longer where the estimate is unsure.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.methods.network import autocast
from snapcube.methods.networks.fast.layers import Conditioning, Denoiser, Factors, FastConfig, Hidden, Pooling, by_stage
from snapcube.methods.networks.fast.unfolding import CELL, FEATURE_LIMIT, FEATURES, Unfolding, gate
from snapcube.physics.kinds.cassi import Cassi, RowPreconditioner, open_level
from snapcube.physics.maps import (
    add_scaled,
    autocorrelation,
    box,
    enlarge,
    high_pass,
    inpaint,
    outer,
    overwritten,
    with_channels,
)
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics, SubspaceOptics
from snapcube.physics.spectra import RANK

_GRADIENT_GAIN, _TEXTURE_GAIN = 2, 0.1  # bring the CNN's inputs to about one size
_LEAST_SWING, _LEAST_COVERAGE = 0.01, 0.02  # keep divisions finite for an even mask, and where no light lands
_QUIET_DAMPING, _NOISE_DAMPING = 3e-4, 30  # the preconditioner's, untrained: a constant, and per variance of noise
_LONGEST_STEP, _GATE_OFFSET = 4, 1.1  # a gate of 0 gives a step of 1
# What the shipped weights were trained on.
_BANDS, _SPREAD = (8, 64), 189
_BAND_VARIANCE = 0.25  # the share of a mask's variance that may lie between its bands
_FAINTEST_SWING, _KURTOSIS = 0.04, 12  # of an aperture; a binary one that is 7% or 93% open has that kurtosis
_FEATURE, _PERIOD, _ALIKE = 3, 24, 0.48  # between these lags in pixels, it correlates less than this with itself


class CassiPlan(NamedTuple):
    basis: Tensor  # bands x RANK
    variances: Tensor  # what is expected of each coefficient
    gain: Tensor  # what the optics were divided by
    openness: Tensor  # the mean of the mask after that
    optics: SubspaceOptics
    brightness: SubspaceOptics  # of the flat spectrum alone
    contrast: SubspaceOptics  # with the mask less its local mean
    texture: Tensor  # that mask, for the CNN
    grey: SubspaceOptics  # of the flat spectrum, with no mask
    coverage: Tensor  # the frame of a flat scene
    preconditioner: RowPreconditioner
    features: Tensor
    spread: int


class CassiStage(nn.Module):
    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.denoiser = Denoiser(config, _GRADIENT_GAIN)
        near, wide = F.pad(torch.full((3,), 1 / 3), (2, 2)), torch.tensor([1, 2, 3, 3, 3, 2, 1]) / 15
        self.pooling = Pooling(start=1.3 * near.outer(near) + wide.outer(wide))

    def forward(
        self,
        estimate: Tensor,
        hidden: Hidden,
        gradient: Tensor,
        correlation: Tensor,
        texture: Tensor,
        factors: Factors,
        precision: torch.dtype,
    ) -> tuple[Tensor, Hidden]:
        estimate = enlarge(self.pooling(correlation) * factors["step"]).add_(estimate)
        estimate = _stepped(estimate, hidden, gradient, factors["fit"], factors["gate"])
        seen = overwritten(correlation, {-2: texture, -1: gradient[:, :1]})  # the last two maps say least
        with autocast(estimate, precision):
            change, hidden = self.denoiser(estimate, seen, factors["bias"], hidden)
        return change.add_(estimate), hidden


class FastCassi(Unfolding[CassiPlan]):
    name, serves = "fast", Cassi
    margin = 12

    def __init__(self, config: FastConfig, physics: type[Optics], bands: int) -> None:
        super().__init__(config, physics, bands, (CassiStage(config) for _ in range(config.stages)))
        sizes = {"bias": config.coarse, "fit": RANK, "step": RANK}
        # One more set than stages, for the closing step.
        self.conditioning = Conditioning(FEATURES, config.stages + 1, **sizes, quiet=1, noisy=1, momentum=1, gate=1)

    def obstacle(self, optics: Optics) -> str | None:
        if not _BANDS[0] <= optics.bands <= _BANDS[1]:
            return f"they are for {_BANDS[0]} to {_BANDS[1]} bands, and this camera has {optics.bands}"
        if optics.spread > _SPREAD:
            return f"they are for a dispersion of up to {_SPREAD} pixels, and this camera's is {optics.spread}"
        if optics.mask.var(1, correction=0).mean() > _BAND_VARIANCE * optics.mask.var(correction=0):
            return "they are for one aperture, and this camera's differs from band to band"
        aperture = optics.mask.mean(1, keepdim=True) / open_level(optics.mask)
        pattern, swing = aperture - aperture.mean(), _deviation(aperture)
        if swing < _FAINTEST_SWING or (pattern / swing).pow(4).mean() > _KURTOSIS:
            return "they are for an aperture that is about half open, and this camera's is nearly even"
        down, across = (min(_PERIOD, side // 2) for side in pattern.shape[2:])
        alike = autocorrelation(pattern, down, across) > _ALIKE
        alike[: _FEATURE + 1, max(across - _FEATURE, 0) : across + _FEATURE + 1] = False
        if alike.any():
            return "they are for a fine and random aperture, and this camera's is coarse or repeats"
        return None

    def prepare(self, optics: Optics, reference: Optics) -> CassiPlan:
        basis, level = optics.basis(), open_level(reference.mask)
        deviations = 1 / torch.arange(1.0, RANK + 1, device=basis.device)
        sampled = reference.mask / level
        openness, swing = _mean(sampled), _deviation(sampled) + _LEAST_SWING
        roughness = _deviation(sampled - box(sampled, 3)) / swing  # about 1 for single-pixel features
        # Each feature is near 0 for the benchmark's camera, and spans about -1 to 1 over the random ones.
        sizes = [torch.full_like(swing, ratio).log() for ratio in (optics.bands / 28, (optics.spread + 1) / 55)]
        features = torch.cat([*sizes, 3 * roughness - 1.5, 5 * openness - 3, 5 * swing - 2], 1).flatten(1)

        mask = optics.mask / level
        contrast = _pad((mask - box(box(mask.mean(1, keepdim=True), 11), 11)) / swing)
        inner_contrast = F.pad(contrast[..., 1:-1, 1:-1], (1, 1, 1, 1))  # no high-pass holds along the edges
        padded, averaging = optics.with_mask(_pad(mask)), basis / optics.bands
        grey = optics.with_mask(torch.ones_like(padded.mask[:1, :1])).on(averaging[:, :1])
        return CassiPlan(
            basis,
            deviations.square()[:, None, None],
            level * optics.bands,
            openness.clamp(min=1e-3),
            padded.on(averaging),
            padded.on(averaging[:, :1]),
            optics.with_mask(inner_contrast).on(averaging),
            _TEXTURE_GAIN * contrast.mean(1, keepdim=True),
            grey,
            grey.forward(padded.mask.mean(1, keepdim=True)),
            RowPreconditioner(padded, averaging * deviations),
            features.clamp(-FEATURE_LIMIT, FEATURE_LIMIT),
            optics.spread,
        )

    def coefficients(self, plan: CassiPlan, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        rows, columns = frame.shape[2], frame.shape[3] - plan.spread
        level, relative_noise = exposure / plan.openness, noise / exposure
        frame = _pad(frame / level, columns)
        weight = None if weight is None else 1 - _pad(1 - weight, columns)

        grey = frame / (plan.coverage + _LEAST_COVERAGE)
        grey = plan.grey.adjoint(grey if weight is None else inpaint(grey, weight)) / (1 + _LEAST_COVERAGE)
        factors = self.conditioning(plan.features, relative_noise)
        factors |= {name: factors[name] * plan.variances for name in ("fit", "step")}
        quiet, noisy = factors["quiet"] ** 2, (factors["noisy"] * relative_noise) ** 2
        factors |= {"damping": _QUIET_DAMPING * quiet + _NOISE_DAMPING * noisy, "momentum": factors["momentum"] - 1}
        estimate, direction = with_channels(grey, RANK), torch.zeros_like(frame)
        hidden: Hidden = ()
        for stage, own in zip([*self.stages, None], by_stage(factors), strict=True):
            if stage is None:
                estimate = self._smoothed(estimate, plan.features, relative_noise)
            residual = frame - (plan.optics.forward(estimate) if hidden else plan.brightness.forward(grey))
            direction = plan.preconditioner(residual, own["damping"], weight).addcmul(direction, own["momentum"])
            gathered = plan.optics.gathered(direction)
            if stage is not None:
                correlation, texture = plan.contrast.masked(high_pass(gathered)), plan.texture.expand_as(grey)
                gradient = plan.optics.masked(gathered)
                estimate, hidden = stage(estimate, hidden, gradient, correlation, texture, own, self.precision)
        unit, gradient = level / plan.gain, plan.optics.masked(gathered)
        return _stepped(estimate * unit, hidden, gradient, own["fit"] * unit, own["gate"])[..., :rows, :columns]


def _stepped(estimate: Tensor, hidden: Hidden, gradient: Tensor, length: Tensor, gain: Tensor) -> Tensor:
    """A step along the gradient, in place, whose length the CNN gates."""
    if not hidden:
        return add_scaled(estimate, gradient, length)
    # The gate is at 1/2 resolution, so each row of lengths serves a pair of rows.
    gated = gate(hidden, gain).sub_(_GATE_OFFSET).sigmoid_()
    lengths = outer(gated, _LONGEST_STEP * torch.cat([length, length], 1)).permute(0, 2, 3, 1).flatten(2)[:, :, None]
    start, direction = (maps.permute(0, 2, 3, 1).flatten(2).unflatten(1, (-1, 2)) for maps in (estimate, gradient))
    return start.addcmul_(direction, lengths).view(len(estimate), *estimate.shape[2:], -1).permute(0, 3, 1, 2)


def _mean(maps: Tensor) -> Tensor:
    return maps.mean((1, 2, 3), keepdim=True)


def _deviation(maps: Tensor) -> Tensor:
    return maps.std((1, 2, 3), correction=0, keepdim=True)


def _pad(maps: Tensor, columns: int | None = None) -> Tensor:
    """Widen the scene to whole cells with columns that pass no light, and repeat the last row likewise."""
    if missing := -(columns or maps.shape[3]) % CELL:
        maps = F.pad(maps, (0, missing))
    return F.pad(maps, (0, 0, 0, missing), mode="replicate") if (missing := -maps.shape[2] % CELL) else maps
