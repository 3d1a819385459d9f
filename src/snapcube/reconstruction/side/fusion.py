"""Bringing a tile of the cube into line with the picture, as far as the frame allows.

The cube x changes by B u, for a few spectra B. All is in units where the scene's brightness is about 1. Statistics are
taken over cells of 4 x 4 pixels, with their matrices in the last two axes.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import box, enlarge, high_pass, mix, shrink, solve, whole_cells
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.spectra import RANK
from snapcube.physics.tensors import as_batch
from snapcube.reconstruction.side.photometry import misfit

# Errors are expected along the spectra that vary nearby, and along smooth ones. For those: the power of their order by
# which their variance falls, its share of the others', and its floor.
_FIRST = 4.0, 0.3, 1e-6  # for the method's errors
_SECOND = 2.2, 0.04, 7e-5  # for those that the picture leaves
_SHADING = 0.005  # the share of a cell's mean spectrum that counts as varying
_CELL, _WIDE = 6, 16  # the variances of errors that a cell and its surroundings share, over a pixel's own
_WIDE_FALL_OFF, _WIDE_CELLS = 0.3, 7
_DARK, _BRIGHT = 0.05, 2  # between these, the variance of wide errors follows the brightness
_UNSURE = 0.1  # the share of wide errors in colour that the picture may miss, as its curves are fitted
_JITTER = 1e-4

_GREY_STEPS, _COLOUR_STEPS = 3, 2  # of conjugate gradients
_DAMPING, _NOISE_DAMPING, _NOISE_WEIGHT = 0.02, 0.35, 1.7
_LEFT_ALONE = 0.12  # the share of a method's own residual that counts as noise
_OUTLIER = 4  # times its top decile, at which a residual is capped, as beside a lamp
_SAMPLE = ..., slice(None, None, 3), slice(None, None, 7)
_LEAST_SIGNAL = 0.05  # of the noise's variance

_LEAST_DOUBT, _SOME_DOUBT, _FULL_DOUBT = 0.03, 0.28, 0.65  # trust falls from 1 to 0 between the last two
_NEARBY_CELLS, _NEARLY_ALL, _WARINESS = 15, 0.99, 6  # and as a power of its mean in the best such square around it
_CLEARED = 0.25  # below this doubt by the frame, a change's size counts ever less
_ELSEWHERE = 7, 11  # rows and columns, in step with no mosaic
_LIT, _RIG_SHARE, _RIG_MARGIN = 0.6, 0.25, 2  # a rig's own misfit is this quantile over lit cells, with a margin
_BEYOND_CHANCE = 3  # times what no wrong picture explains, that this misfit may be
_USUAL = 20  # times the upper quartile of the cells' squared misfit
_CALM = 0.3  # of the residual's mean energy: calmer pixels count no more in registration


class Spectra(NamedTuple):
    """What all tiles share."""

    basis: Tensor  # B: bands x K, with mean squares of 1
    responses: Tensor  # R: channels x bands
    smooth: Tensor  # bands x bands, from the smoothest spectrum on
    gains: Tensor | None  # for each band: the part of the camera that a tile's optics leave out
    softening: tuple[np.ndarray, np.ndarray]  # of the picture by its interpolation


class Fusion:
    """It starts from a local Wiener step, u = S R^T (R S R^T)^-1 (p - R x), for the covariance S of spectra nearby."""

    def __init__(
        self, spectra: Spectra, cube: Tensor, picture: Tensor, valid: Tensor, optics: Optics, measurement: Measurement
    ) -> None:
        self.basis, responses, self.smooth, gains, softening = spectra
        self.picture, self.valid, self.optics, self.measurement = picture, valid, optics, measurement
        self.seen, self.orders = responses @ self.basis, torch.arange(1.0, len(self.smooth) + 1)
        self.operator = optics.on(self.basis if gains is None else self.basis * gains[:, None])
        lit = cube if gains is None else cube * gains[:, None, None]
        self.residual = self._weighted(measurement.frame - optics.forward(lit))
        self.means, self.spread = _moments(mix(self.basis.T / len(self.basis), cube))
        found, expected, known = (part[0].permute(1, 2, 0).numpy() for part in (picture, mix(responses, cube), valid))
        lack = as_batch(misfit(found, expected, known, softening))
        self.gain = self._gain(self._widened(*_FIRST))
        self.change, self.doubt = _applied(self.gain, lack), self._doubt_by_size(lack)

    @cached_property
    def trust(self) -> Tensor:
        """In the picture at each pixel, from 0 to 1. A large change that suits the frame, as at a glint, is right."""
        by_frame = self._doubt_by_frame()
        return self._trust(by_frame + self.doubt * (by_frame / _CLEARED).clamp(0, 1))

    def __call__(self) -> Tensor:
        """The change to the cube."""
        change = self.change * self.trust
        rest = self._from_frame(self.residual - self.operator.forward(change), self._covariance())
        return mix(self.basis, change.addcmul_(rest, self.trust))

    def drift(self, top: int, left: int) -> Tensor:
        """6 x 7: the normal equations for the affine move of the picture with which the step best fits the frame."""
        trust, (rows, columns) = self._trust(self.doubt), self.valid.shape[2:]
        detail = self._detail(self.residual - self.operator.forward(self.change * trust))
        energy, trust = box(detail.square(), 5), trust * (box(self.valid, 3) > 0.99)
        slopes = [_applied(self.gain, slope * trust) for slope in torch.gradient(self.picture, dim=(3, 2))]
        places = torch.arange(left, left + columns), torch.arange(top, top + rows)[:, None], 1
        effects = [self._detail(self.operator.forward(slope * place)) for slope in slopes for place in places]
        terms = (torch.cat([*effects, detail]) / (energy + _CALM * energy.mean() + 1e-20).sqrt()).flatten(1).double()
        return terms[:-1] @ terms.T

    def _from_frame(self, residual: Tensor, covariance: Callable[[Tensor], Tensor]) -> Tensor:
        """What the picture cannot see: S A^T (A S A^T + noise)^-1 r, by preconditioned conjugate gradients."""
        operator, residual, bands = self.operator, self._weighted(residual), len(self.basis)
        noise = torch.maximum(self.measurement.noise.square().sum(), _LEFT_ALONE * self.residual.square().mean())
        largest = _OUTLIER * residual[_SAMPLE].abs().quantile(0.9)
        residual = residual.clamp(-largest, largest)
        signal = (residual.square().mean() - noise).clamp(min=_LEAST_SIGNAL * noise + 1e-20)
        level = self.optics.mask[_SAMPLE].square().mean() + 1e-30
        noise = _NOISE_WEIGHT * level * noise / signal
        # Roughly the spectra that are left to find, without the flat one.
        unseen = self.smooth * (3 / bands**0.5 * (self.orders > 1) / self.orders**2)
        precondition = self.optics.preconditioner(unseen[:, :RANK])
        direction, before, found = torch.zeros_like(residual), torch.ones(()), torch.zeros_like(self.change)
        for _ in range(_GREY_STEPS if len(self.seen) == 1 else _COLOUR_STEPS):
            filtered = precondition(residual, _DAMPING + _NOISE_DAMPING * noise, self.measurement.weight)
            energy = (residual * filtered).sum()
            direction, before = filtered + direction * (energy / before), energy + 1e-30
            step = covariance(operator.adjoint(direction))
            effect = self._weighted(operator.forward(step)) + bands * noise * direction
            size = float(energy / ((direction * effect).sum() + 1e-30))
            found, residual = found.add_(step, alpha=size), residual.sub_(effect, alpha=size)
        return found

    def _covariance(self) -> Callable[[Tensor], Tensor]:
        """S for the errors that the picture leaves: each pixel's own, its cell's, and those of its surroundings."""
        local, wide, identity = self._widened(*_SECOND), self._prior(_WIDE_FALL_OFF), torch.eye(len(self.seen))
        gain = self._gain(local) * ((1 - _JITTER) * _cells(self.trust)[0, 0, ..., None, None])
        local = local.sub_(gain.contiguous() @ (local @ self.seen.T).mT)
        colours = self.seen @ wide @ self.seen.T
        unsure = colours.diag().mean() * (_UNSURE * (identity - identity.mean()) + _JITTER * identity)
        wide = wide - wide @ self.seen.T @ torch.linalg.solve(colours + unsure, self.seen @ wide)
        local, wide = local.div_(_trace(local)), _WIDE * wide / wide.trace()
        own, light = local.mean((0, 1)), (self.means[:, :1].abs().clamp(max=_BRIGHT) + _DARK).sqrt()

        def times(maps: Tensor) -> Tensor:
            cells = _cells(maps)
            shared = mix(wide, box(box(cells * light, _WIDE_CELLS), _WIDE_CELLS)) * light
            shared.add_((cells.permute(0, 2, 3, 1)[..., None, :] @ local)[..., 0, :].permute(0, 3, 1, 2), alpha=_CELL)
            return mix(own, maps).add_(_pixels(shared, maps))

        return times

    def _prior(self, fall_off: float) -> Tensor:
        smooth = self.basis.T @ self.smooth / len(self.basis)
        return smooth * self.orders**-fall_off @ smooth.T

    def _widened(self, fall_off: float, share: float, floor: float) -> Tensor:
        return self.spread.addcmul(self._prior(fall_off), floor + share * _trace(self.spread))

    def _gain(self, spread: Tensor) -> Tensor:
        """S R^T (R S R^T)^-1."""
        product = spread @ self.seen.T
        colours = product.mT @ self.seen.T
        colours = colours + _JITTER * _trace(colours) * torch.eye(len(self.seen))
        return solve(colours.permute(2, 3, 0, 1)[None], product.permute(3, 2, 0, 1)[None])[0].permute(2, 3, 1, 0)

    def _doubt_by_size(self, lack: Tensor) -> Tensor:
        """Methods err by much less than the contrast nearby, and seldom by much more than they usually do."""
        contrast = box((self.spread.flatten(2) @ (self.seen.T @ self.seen).flatten())[None, None], 3).clamp(min=0)
        energy = box(_cells(lack).square().sum(1, keepdim=True), 3)
        usual = energy[_cells(self.valid) > 0.5]
        usual = _USUAL * usual.quantile(0.75) if len(usual) else usual.sum()
        return _SOME_DOUBT * F.max_pool2d(energy / (contrast + usual + 1e-12), 5, 1, 2)

    def _doubt_by_frame(self) -> Tensor:
        """For each cell, about the share of the change that is wrong.

        A method's errors are what its frame does not show, so a true change leaves the frame's fine detail as it is. A
        wrong one disturbs it as much as it would through another part of the mask.
        """
        forward, residual = self.operator.forward, self.residual
        elsewhere = forward(self.change.roll(_ELSEWHERE, (2, 3))).roll([-n for n in _ELSEWHERE], (2, 3))
        frames = residual, residual - forward(self.change), elsewhere
        before, after, chance = (box(_cells(self._detail(frame).square()), 3) for frame in frames)
        # Methods make speckle of shot noise and of a rig's departure from its file. Removing it disturbs the frame too.
        level = box(_cells(self.measurement.frame), 3).abs()
        for light in (level, level.square()) if (lit := level > _LIT * level.mean()).any() else ():
            typical, excess = (after / light)[lit].quantile(_RIG_SHARE), ((after - chance) / light)[lit].median()
            before = torch.maximum(before, torch.minimum(_RIG_MARGIN * typical, _BEYOND_CHANCE * excess) * light)
        shares = ((after - before).clamp(min=0) / (chance + before / 4 + 1e-12) + _LEAST_DOUBT).log()
        return _cells(self.optics.windows(_pixels(shares, residual)).mean(1, keepdim=True)).exp() - _LEAST_DOUBT

    def _trust(self, doubt: Tensor) -> Tensor:
        """Where most of the change nearby is doubted, some cells pass only by chance."""
        trust = ((_FULL_DOUBT - doubt) / (_FULL_DOUBT - _SOME_DOUBT)).clamp(0, 1)
        energy = _cells(self.change.square().sum(1, keepdim=True)) + 1e-12
        nearby = box(trust * energy, _NEARBY_CELLS) / box(energy, _NEARBY_CELLS)
        nearby = F.max_pool2d(nearby, _NEARBY_CELLS, 1, _NEARBY_CELLS // 2)
        return _pixels(trust * (nearby / _NEARLY_ALL).clamp(max=1) ** _WARINESS, self.valid) * self.valid

    def _weighted(self, frame: Tensor) -> Tensor:
        return frame if self.measurement.weight is None else frame * self.measurement.weight

    def _detail(self, frame: Tensor) -> Tensor:
        return high_pass(self._weighted(frame))


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's mean and covariance."""
    groups = whole_cells(maps, 4)[0].unflatten(2, (-1, 4)).unflatten(1, (-1, 4)).permute(1, 3, 2, 4, 0).flatten(2, 3)
    means, sums = _cells(maps), groups.mT @ groups
    mean = means[0].permute(1, 2, 0)
    return means, sums.div_(16).addcmul_(mean[..., None], mean[..., None, :], value=_SHADING - 1)


def _applied(gain: Tensor, colours: Tensor) -> Tensor:
    """Each cell's matrix, interpolated, times each pixel's colour."""
    first, *others = (_pixels(part.contiguous()[None].permute(0, 3, 1, 2), colours) for part in gain.unbind(3))
    total = first.mul_(colours[:, :1])
    for channel, part in enumerate(others, 1):
        total.addcmul_(part, colours[:, channel, None])
    return total


def _cells(maps: Tensor) -> Tensor:
    return shrink(whole_cells(maps, 4))


def _pixels(cells: Tensor, like: Tensor) -> Tensor:
    return enlarge(cells)[..., : like.shape[2], : like.shape[3]]


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1).sum(-1)[..., None, None]
