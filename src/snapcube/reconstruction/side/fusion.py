"""Bringing a tile of the cube into line with the picture, as far as the frame allows.

The cube x changes by B u, for a few spectra B. All is in units where the scene's brightness is about 1. Statistics are
taken over cells of 4 x 4 pixels, with their matrices in the last two axes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import box, dot, enlarge, high_pass, mix, shrink, solve, whole_cells
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics, SubspaceOptics

# Errors are expected along the spectra that vary nearby. To their covariance are added smooth spectra, whose variance
# falls with this power of their order, as a share of its trace, and as a floor.
_FIRST = 4.0, 0.3, 1e-6  # for the method's errors
_SECOND = 2.2, 0.06, 7e-5  # for those that the picture leaves
_SHADING = 0.005  # the share of a cell's mean spectrum that counts as varying
_JITTER = 1e-4
# The variances of errors that a cell, its surroundings and the whole tile share, over a pixel's own:
_CELL, _WIDE, _WHOLE = 6, 34, 30
_WIDE_FALL_OFF, _WIDE_CELLS = 0.3, 7
_FOLLOWING, _CALM = 0.18, 0.01  # the power by which errors follow the picture's change, and that change's least share
_STEPS = 3  # of conjugate gradients
_DAMPING, _NOISE_WEIGHT, _NOISE_DAMPING = 0.02, 1.7, 0.35
_LEFT_ALONE = 0.12  # the share of a method's own residual that counts as noise
_ELSEWHERE = 7, 11  # rows and columns, in step with no mosaic
_NOISE_IN_DETAIL = 1.6  # what a high-pass keeps of white noise's variance, and a margin
_LEAST_DOUBT, _SOME_DOUBT, _FULL_DOUBT = 0.03, 0.3, 0.8
_USUAL = 20  # times the upper quartile of the cells' squared misfit


class Fusion:
    """For a bands x K `basis` with mean squares of 1, and channels x bands `responses` R."""

    def __init__(self, basis: Tensor, smooth: Tensor, responses: Tensor, gains: Tensor | None) -> None:
        """`smooth` spectra span all bands. `gains` are the part of the camera that a tile's optics leave out."""
        self.basis, self.seen, self.gains = basis, responses @ basis, gains
        self.smooth, self.orders = smooth, torch.arange(1.0, smooth.shape[1] + 1)

    def __call__(
        self, cube: Tensor, misfit: Tensor, valid: Tensor, optics: Optics, measurement: Measurement
    ) -> tuple[Tensor, Tensor]:
        """The change to a cube whose picture lacks `misfit` where that is `valid`, and each pixel's trust in it."""
        gains, weight = self.gains, 1 if measurement.weight is None else measurement.weight
        operator = optics.on(self.basis if gains is None else self.basis * gains[:, None])
        residual = (measurement.frame - optics.forward(cube if gains is None else cube * gains[:, None, None])) * weight
        start = mix(self.basis.T / len(self.basis), cube)

        # A local Wiener step: u = S R^T (R S R^T)^-1 misfit.
        spread = _moments(start)[1]
        change = _applied(self._gain(self._widened(spread, *_FIRST))[0], misfit)
        doubt = _frame_doubt(change, residual, operator, optics, measurement) + self._misfit_doubt(misfit, spread)
        trust = _pixels(((_FULL_DOUBT - doubt) / (_FULL_DOUBT - _SOME_DOUBT)).clamp(0, 1), cube) * valid
        activity, maps = box(dot(change, change), 3), start.addcmul(change, trust)

        means, spread = _moments(maps, window=3)
        spread = self._widened(spread, *_SECOND)
        gain, product = self._gain(spread)
        if len(self.seen) > 1:  # a guided filter: nearby, spectra are a linear function of the colours
            offset = _pixels(means - _per_cell(gain @ self.seen, means), cube)
            maps = maps.lerp(_applied(gain, mix(self.seen, maps)).add_(offset), trust)
        unseen = spread - gain @ product.mT * ((1 - _JITTER) * _cells(trust)[0, 0, ..., None, None])
        change = maps - start
        errors = _Errors(maps, unseen, activity, self._prior(_WIDE_FALL_OFF), self.seen)

        # What the picture cannot see comes from the frame: u += S A^T (A S A^T + noise)^-1 r, by conjugate gradients.
        noise = torch.maximum(measurement.noise.square().sum(), _LEFT_ALONE * residual.square().mean())
        residual = (residual - operator.forward(change)) * weight
        noise = noise / (residual.square().mean() - noise).clamp(min=0.05 * noise + 1e-20)
        noise = noise * _NOISE_WEIGHT * optics.mask.square().mean()
        precondition = optics.preconditioner(
            self.smooth[:, 1:9] * (3 / len(self.smooth) ** 0.5 / self.orders[1:9] ** 2)
        )
        direction, before, rest = torch.zeros_like(residual), torch.ones(()), torch.zeros_like(change)
        for _ in range(_STEPS):
            filtered = precondition(residual, _DAMPING + _NOISE_DAMPING * noise, measurement.weight)
            energy = (residual * filtered).sum()
            direction, before = filtered + direction * (energy / before), energy + 1e-30
            step = errors(operator.adjoint(direction))
            effect = operator.forward(step) * weight + len(self.basis) * noise * direction
            size = float(energy / ((direction * effect).sum() + 1e-30))
            rest, residual = rest.add_(step, alpha=size), residual.sub_(effect, alpha=size)
        return mix(self.basis, change.addcmul_(rest, trust)), trust

    def _prior(self, fall_off: float) -> Tensor:
        smooth = self.basis.T @ self.smooth / len(self.basis)
        return smooth * self.orders**-fall_off @ smooth.T

    def _widened(self, spread: Tensor, fall_off: float, share: float, floor: float) -> Tensor:
        return spread.addcmul(self._prior(fall_off), floor + share * _trace(spread))

    def _gain(self, spread: Tensor) -> tuple[Tensor, Tensor]:
        """S R^T (R S R^T)^-1, and S R^T."""
        product = spread @ self.seen.T
        colours = product.mT @ self.seen.T
        colours = colours + _JITTER * _trace(colours) * torch.eye(len(self.seen))
        gain = solve(colours.permute(2, 3, 0, 1)[None], product.permute(3, 2, 0, 1)[None])
        return gain[0].permute(2, 3, 1, 0), product

    def _misfit_doubt(self, misfit: Tensor, spread: Tensor) -> Tensor:
        """Methods err by much less than the contrast nearby, and seldom by much more than they usually do."""
        contrast = box((spread.flatten(2) @ (self.seen.T @ self.seen).flatten())[None, None], 3)
        energy = box(_cells(misfit).square().sum(1, keepdim=True), 3)
        return _SOME_DOUBT * F.max_pool2d(energy / (contrast + _USUAL * energy.quantile(0.75) + 1e-12), 3, 1, 1)


def _frame_doubt(
    change: Tensor, residual: Tensor, operator: SubspaceOptics, optics: Optics, measurement: Measurement
) -> Tensor:
    """For each cell, about the share of the change that is wrong.

    A method's errors are what its frame does not show, so a true change leaves the frame's fine detail as it is. A
    wrong one disturbs it as much as it would through another part of the mask.
    """

    def energy(frame: Tensor) -> Tensor:
        return box(_cells(high_pass(frame if measurement.weight is None else frame * measurement.weight).square()), 3)

    before = torch.maximum(energy(residual), _NOISE_IN_DETAIL * measurement.noise.square())
    added = (energy(residual - operator.forward(change)) - before).clamp(min=0)
    chance = energy(operator.forward(change.roll(_ELSEWHERE, (2, 3))).roll([-n for n in _ELSEWHERE], (2, 3)))
    shares = (added / (chance + before / 2 + 1e-12) + _LEAST_DOUBT).log()
    return _cells(optics.windows(_pixels(shares, residual)).mean(1, keepdim=True)).exp() - _LEAST_DOUBT


class _Errors:
    """The covariance S of the errors that the picture leaves, as an operator on maps."""

    def __init__(self, maps: Tensor, unseen: Tensor, activity: Tensor, prior: Tensor, seen: Tensor) -> None:
        self.maps, self.local = maps, unseen / _trace(unseen)
        self.weights = (activity / (activity.mean() + 1e-20) + _CALM) ** (2 * _FOLLOWING)
        self.cell_weights = _CELL * _cells(self.weights)
        colours = seen @ prior @ seen.T
        wide = prior - prior @ seen.T @ torch.linalg.solve(colours + _JITTER * colours.diag().diag(), seen @ prior)
        self.wide, cells = wide / wide.trace(), _cells(maps)
        self.light = (cells[:, :1].abs() + 1.5) ** 0.3
        flat = cells[0].flatten(1)
        gram = flat @ flat.T
        self.regression = torch.linalg.solve(gram + (1e-5 * gram.trace() + 1e-20) * torch.eye(len(gram)), flat).T

    def __call__(self, maps: Tensor) -> Tensor:
        cells = _cells(maps)
        coarse = mix(_WIDE * self.wide, box(box(cells * self.light, _WIDE_CELLS), _WIDE_CELLS)) * self.light
        coarse = _pixels(coarse.addcmul_(_per_cell(self.local, cells), self.cell_weights), maps)
        own = (_grouped(maps) @ self.local).unflatten(2, (4, 4)).transpose(1, 2).flatten(2, 3).flatten(0, 1)
        coarse.addcmul_(own[None].permute(0, 3, 1, 2)[..., : maps.shape[2], : maps.shape[3]], self.weights)
        return coarse.add_(mix(_WHOLE * self.wide @ cells[0].flatten(1) @ self.regression, self.maps))


def _moments(maps: Tensor, window: int = 1) -> tuple[Tensor, Tensor]:
    """Each cell's mean and covariance, over a window of so many cells."""
    groups, means = _grouped(maps), _cells(maps)
    sums = groups.mT @ groups
    if window > 1:
        means = box(means, window)
        sums = box(sums.flatten(2)[None].permute(0, 3, 1, 2), window).permute(0, 2, 3, 1).view(sums.shape)
    mean = means[0].permute(1, 2, 0)
    return means, sums.div_(16).addcmul_(mean[..., None], mean[..., None, :], value=_SHADING - 1)


def _applied(gain: Tensor, colours: Tensor) -> Tensor:
    """Each cell's matrix, interpolated, times each pixel's colour."""
    first, *others = (_pixels(part.contiguous()[None].permute(0, 3, 1, 2), colours) for part in gain.unbind(3))
    total = first.mul_(colours[:, :1])
    for channel, part in enumerate(others, 1):
        total.addcmul_(part, colours[:, channel, None])
    return total


def _per_cell(matrices: Tensor, cells: Tensor) -> Tensor:
    return (matrices * cells[0].permute(1, 2, 0)[..., None, :]).sum(3)[None].permute(0, 3, 1, 2)


def _grouped(maps: Tensor) -> Tensor:
    """Rows x columns of cells x 16 pixels x channels."""
    return whole_cells(maps, 4)[0].unflatten(2, (-1, 4)).unflatten(1, (-1, 4)).permute(1, 3, 2, 4, 0).flatten(2, 3)


def _cells(maps: Tensor) -> Tensor:
    return shrink(whole_cells(maps, 4))


def _pixels(cells: Tensor, like: Tensor) -> Tensor:
    return enlarge(cells)[..., : like.shape[2], : like.shape[3]]


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1).sum(-1)[..., None, None]
