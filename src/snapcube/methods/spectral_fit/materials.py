"""The fit for a frame with narrow features: materials join the regressors, and the frame sets each one's prior."""

import math
from itertools import pairwise, product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.methods.spectral_fit.patterns import CELL, FAINT, Cells, Patterns, Prior
from snapcube.physics.maps import high_pass
from snapcube.physics.spectra import RANK

_KNEE = 7  # the order beyond which spectra fall off: a Matern 3/2 prior whose length is 0.08 of the range
_LOW_ORDERS = 4  # that the method measures better than the fit does, unless the mask is exact
_LEAKAGE = 1e-5  # the share of the strongest direction's errors that reaches the faintest
_WORTHWHILE, _TYPICAL = 0.05, 0.1  # sizes of fine structure, relative to brightness
_SURE_SHARE = 0.8  # of the least misfit: smaller structure may be that alone
_WINDOW, _OVERLAP = 64, 4  # cells along a window's side, and those that it reaches into the next
_SPACING = 8  # cells between the materials' first centres
_NEARNESS = 0.35  # the difference in colour that counts as much as a window's width
_DARK = 0.03  # of the exposure: below it, colour is mostly noise
_VIVID = 2  # the most that a chromaticity counts
_LEAST_SCORE, _TINY = -15, 1e-10  # keep clear of subnormal numbers, which are slow, and of 0
_ROUNDS = 6  # of k-means, and of MacKay's update
_FIRST_VARIANCE, _MOST_VARIANCE = 0.1, 3.0
_SPARSITY = 0.5  # degrees of freedom that a regressor must show before it keeps a variance


class MaterialFit:
    def __init__(self, patterns: Patterns) -> None:
        self.patterns, identity = patterns, patterns.identity
        # Each fine spectrum, less the coarse ones that the method takes it for, leaves a pattern orthogonal to theirs.
        coarse = identity[:, 0 if patterns.smeared else 1 : RANK]
        taken_for = torch.linalg.solve(coarse.T @ patterns.steady_gram @ coarse, coarse.T @ patterns.gram[:, RANK:])
        sizes = 1 / (1 + (torch.arange(RANK, len(identity)).to(identity) / _KNEE) ** 2)
        self.coarse = patterns.prior(coarse).leaky(_LEAKAGE)
        self.fine = patterns.prior((identity[:, RANK:] - coarse @ taken_for) * sizes).leaky(_LEAKAGE)

    def is_needed(self, cells: Cells) -> bool:
        """Whether the mask fits, and some square of 32 pixels or more surely shows worthwhile fine structure.

        Fitted to brightness alone, a square has a right-hand side q and a precision s for each fine direction. Its
        Wiener estimate has the energy sum q^2 / (s + _TYPICAL^-2)^2. What noise, for which q^2 is about s, could give
        in any of the squares is taken off (Laurent and Massart, 2000).
        """
        patterns, (colours, weights, residuals, sound), (directions, strengths) = self.patterns, cells, self.fine
        if not patterns.checkable:
            return False
        reach = -(-patterns.spread // CELL)  # a guess spoils the residual of the cells that share its pixels
        unspoilt = -F.max_pool2d(-sound, (1, 2 * reach + 1), 1, (0, reach))
        pyramid = [_summed(torch.cat([weights * colours[0], residuals]) * (colours[0] * unspoilt), 4, 4)]
        while max(pyramid[-1].shape[1:]) > 2:
            pyramid.append(_summed(pyramid[-1], 2, 2))
        squares = torch.cat([_summed(level, 2, 1).flatten(1) for level in pyramid], 1)
        precisions, rarity = strengths[:, None] * squares[0], math.log(squares.shape[1]) + 1
        gains = directions[RANK:].square().sum(0)[:, None] / (precisions + _TYPICAL**-2) ** 2
        energy, noise = (gains * (directions.T @ squares[1:]) ** 2).sum(0), gains * precisions
        chance = noise.sum(0) + 2 * (rarity * noise.square().sum(0)).sqrt() + 2 * rarity * noise.amax(0)
        shown = (energy - chance).max() > max(_WORTHWHILE, _SURE_SHARE * patterns.least_misfit) ** 2
        return bool(shown) and bool(patterns.misfit(cells) < patterns.tuning.most_misfit)

    def __call__(self, cells: Cells) -> Tensor:
        """The correction R X. Overlapping windows are fitted, and blended."""
        # The further the mask is from its file, the less is made of the lowest orders, of faint directions, and of
        # every regressor but brightness.
        tuning, spectra = self.patterns.tuning, self.patterns.spectra.clone()
        misfit = self.patterns.misfit(cells).clamp(min=self.patterns.least_misfit)
        damping, leakage = (misfit / tuning.halving_misfit) ** 4, (misfit / tuning.total_misfit) ** 4
        spectra[:, 0], spectra[:, 1:_LOW_ORDERS] = 0, spectra[:, 1:_LOW_ORDERS] / (1 + damping)
        coarse, fine = self.coarse.leaky(leakage), self.fine.leaky(leakage)

        # A cell's own colour shares its errors with P, and a fit to it would feed on them. Its neighbours' does not.
        own = cells.colours
        around = own - high_pass(F.pad(own[None], (1, 1, 1, 1), mode="replicate"))[0, :, 1:-1, 1:-1]
        around = around * ((own[:1].abs() + FAINT) / (around[:1].abs() + FAINT))
        total = own.new_zeros(len(spectra), *own.shape[1:])
        for (rows, down), (columns, across) in product(*(_windows(length, own) for length in own.shape[1:])):
            colours, weights, residuals, sound, near = (part[:, rows, columns] for part in (*cells, around))
            regressors = torch.cat([near.flatten(1), _memberships((colours + near) / 2) * colours[0].flatten()])
            regressors[1:] *= sound.flatten()  # a guess gets only what brightness does, which is the lamp
            gram, right_side = (regressors * weights.flatten()) @ regressors.T, regressors @ residuals.flatten(1).T
            sparsity = _SPARSITY * (1 + damping * (torch.arange(len(gram), device=gram.device)[:, None] > 0))
            shares = _sparse_bayes(gram / tuning.inflation, right_side / tuning.inflation, coarse, sparsity)
            shares += _sparse_bayes(gram, right_side, fine, sparsity)
            total[:, rows, columns] += (spectra @ shares.T @ regressors).view(-1, *near.shape[1:]) * down.outer(across)
        return total[None]


def _sparse_bayes(gram: Tensor, right_side: Tensor, prior: Prior, sparsity: Tensor) -> Tensor:
    """X's posterior mean, where each regressor's variance maximises the marginal likelihood (Wipf and Rao, 2007).

    MacKay's update is |x|^2 / (freedom + sparsity), where freedom counts the directions of x that the frame decides.
    """
    gram, right_side = gram.double(), (right_side @ prior.directions).double()
    variances = torch.full_like(gram[:, :1], _FIRST_VARIANCE)
    for _ in range(_ROUNDS):
        sizes = variances.sqrt()
        values, vectors = torch.linalg.eigh(sizes * gram * sizes.T)
        undecided = 1 / (1 + values.clamp(min=0)[:, None] * prior.strengths)
        shares = sizes * (vectors @ (undecided * (vectors.T @ (sizes * right_side))))
        freedom = vectors.square() @ (1 - undecided).sum(1, keepdim=True)
        variances = (shares.square().sum(1, keepdim=True) / (freedom + sparsity)).clamp(_TINY, _MOST_VARIANCE)
    return shares.float() @ prior.directions.T


def _memberships(colours: Tensor) -> Tensor:
    """Materials x cells: soft k-means on chromaticity and place, started from a grid as SLIC is (Achanta et al., 2012).

    Nothing in it is a hard choice, so that a small change to the frame, or to its tiling, makes a small change here.
    """
    places = torch.stack(torch.meshgrid(*(torch.arange(size).to(colours) for size in colours.shape[1:]), indexing="ij"))
    orders = torch.arange(1, RANK).to(colours)[:, None, None]
    chromaticities = colours[1:] / (colours[:1].abs() + _DARK) / orders.sqrt()
    features = torch.cat([chromaticities.clamp(-_VIVID, _VIVID), places * (_NEARNESS / _WINDOW)])
    down, across = (max(round(size / _SPACING), 2) for size in colours.shape[1:])
    weights, grid = colours[:1].clamp(FAINT, 1), (down, across)
    centres = (F.adaptive_avg_pool2d(features * weights, grid) / F.adaptive_avg_pool2d(weights, grid)).flatten(1).T
    features, weights = features.flatten(1).T, weights.flatten()
    for _ in range(_ROUNDS):
        distances = torch.cdist(centres, features).square()
        nearest = distances.amin(0)
        scores = (nearest - distances) / (nearest @ weights / weights.sum() + _TINY)
        memberships = scores.clamp(min=_LEAST_SCORE).softmax(0)
        centres = (memberships * weights) @ features / (memberships @ weights)[:, None]
    return memberships


def _windows(length: int, like: Tensor) -> list[tuple[slice, Tensor]]:
    """Overlapping parts of an axis, each with its weights, which add up to 1."""
    edges = np.linspace(0, length, max(round(length / _WINDOW), 1) + 1).astype(int).tolist()
    places = torch.arange(length).to(like) + 0.5
    ramps = [((places - edge) / (2 * _OVERLAP) + 0.5).clamp(0, 1) for edge in (-length, *edges[1:-1], 2 * length)]
    parts = [slice(max(start - _OVERLAP, 0), stop + _OVERLAP) for start, stop in pairwise(edges)]
    return [(part, (rise - fall)[part]) for part, (rise, fall) in zip(parts, pairwise(ramps), strict=True)]


def _summed(maps: Tensor, side: int, stride: int) -> Tensor:
    """Sums over squares, the last of which may be cut short."""
    overhang = side - stride
    return F.avg_pool2d(
        F.pad(maps, (0, overhang, 0, overhang)) if overhang else maps, side, stride, ceil_mode=True, divisor_override=1
    )
