"""The kernel that blurs a mask, from the fine detail of patches of one frame.

A patch's scene is nearly one spectrum, so its detail is k * (p_0 + sum over n of c_n p_n), where p_0 is the pattern of
grey light and the others are those of ever finer colours. Each patch has coarse colours of its own, and all share the
fine ones, which are the lamp's: if those were free too, they would take up the blur along the dispersion.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

REACH = 2  # of the kernel, in pixels
_SIDE = 2 * REACH + 1
_OWN_SPECTRA = 10
_ROUNDS = 3
_COLOUR_PRIOR = 2  # the precision of a patch's n-th colour, over n^2
# Relative to a tap's precision: on the outermost taps, which colour hides along the dispersion, and on the lamp.
_ROW_RIDGE, _COLUMN_RIDGE, _LAMP_RIDGE = 2e-3, 0.06, 1e-3
_LEAST_VARIANCE = 1e-6  # of detail, relative to the brightness
_LEAST_GAIN = 0.005  # the share of the patches' residual that a kernel must remove
_LEAST_CHANGE = 0.06  # to the taps, added up
_PEAKY = 0.15  # the size of a lamp's fine structure, relative to its brightness
_MOST_CONTRAST = 1.13  # optics only lose contrast, so a kernel that sums to surely more stands for another fault


class Blur(NamedTuple):
    kernel: Tensor  # k, which is nowhere negative
    peaky: bool  # whether the lamp is. A line between two bands then passes for a shift along the dispersion.


def fit_blur(patterns: Tensor, detail: Tensor, valid: Tensor) -> Blur | None:
    """By Gauss-Newton steps, with each patch's colour projected out. None unless it explains the patches.

    `patterns` is patches x spectra x rows x columns with a rim of REACH, and the others are patches x 1 x pixels.
    """
    from scipy.optimize import lsq_linear

    own, shared = patterns.tensor_split([min(_OWN_SPECTRA, patterns.shape[1] - 1)], 1)
    down, along = torch.cartesian_prod(*2 * [torch.arange(-REACH, REACH + 1)]).T.abs()
    taps = unblurred = (down + along == 0).float()
    lamp = torch.zeros(shared.shape[1])
    ridges = _ROW_RIDGE * (down == REACH) + _COLUMN_RIDGE * (along == REACH) + 1e-6
    ridge = torch.cat([ridges, torch.full_like(lamp, _LAMP_RIDGE)]).diag()
    bounds = np.r_[np.zeros(len(taps)), np.full(len(lamp), -np.inf)], np.inf

    def colour_fit(expected: Tensor) -> tuple[_ColourFit, Tensor]:
        lit = torch.cat([own[:, :1] + torch.einsum("n,pnij->pij", lamp, shared)[:, None], own[:, 1:]], 1)
        fit = _ColourFit(_blurred(lit, taps), detail, valid, expected)
        return fit, (fit.spectrum @ lit.flatten(2)).unflatten(2, lit.shape[2:])

    fit, sharp = colour_fit(detail)
    for _ in range(_ROUNDS):
        jacobian = torch.cat([F.unfold(sharp, _SIDE), _blurred(shared, taps)], 1)
        jacobian = jacobian - fit.shares(jacobian) @ fit.colours
        weighted, known = jacobian * fit.weights, torch.cat([taps, lamp])
        hessian = (weighted @ jacobian.mT).sum(0).double()
        right_side = hessian @ known.double() + (weighted @ fit.residual.mT).sum(0)[:, 0]
        root, failed = torch.linalg.cholesky_ex(hessian + hessian.diag()[: len(taps)].mean() * ridge)
        if failed:
            return None
        solved = lsq_linear(root.T.numpy(), torch.linalg.solve(root, right_side).numpy(), bounds, "bvls").x
        taps, lamp = (found := torch.from_numpy(solved).float()).tensor_split([len(taps)])
        fit, sharp = colour_fit(fit.residual - (found - known)[None] @ jacobian)
    # A kernel can imitate part of a sharp spectrum. The mask as it is, with every colour free, then does better.
    rival, plain = fit, _blurred(patterns, unblurred)
    for _ in range(2):
        rival = _ColourFit(plain, detail, valid, rival.residual)
    holds = rival.misfit - fit.misfit > _LEAST_GAIN and 0 < taps.sum() < _MOST_CONTRAST
    holds = holds and (taps - unblurred).abs().sum() > _LEAST_CHANGE
    return Blur(taps.view(_SIDE, _SIDE).flip(0, 1), bool(lamp.norm() > _PEAKY)) if holds else None


class _ColourFit:
    """Each patch's detail as the first pattern plus any mix of the others, weighted by its `expected` residual.

    A weight for each pixel would favour a patch's dark parts, and so find too little contrast.
    """

    def __init__(self, patterns: Tensor, detail: Tensor, valid: Tensor, expected: Tensor) -> None:
        grey, self.colours = patterns.tensor_split([1], 1)
        self.weights = valid / (expected.square().mean(2, keepdim=True) + _LEAST_VARIANCE)
        prior = (_COLOUR_PRIOR * torch.arange(2.0, patterns.shape[1] + 1) ** 2).diag()
        self._inverse = torch.linalg.inv((self.colours * self.weights).double() @ self.colours.mT.double() + prior)
        shares = self.shares(detail - grey)
        self.spectrum, self.residual = F.pad(shares, (1, 0), value=1), (detail - grey - shares @ self.colours) * valid
        self.misfit = float((self.residual.square().mean(2) + _LEAST_VARIANCE).log().mean())

    def shares(self, vectors: Tensor) -> Tensor:
        """The mix of colours that comes nearest to each of patches x n x pixels vectors."""
        return ((vectors * self.weights @ self.colours.mT).double() @ self._inverse).float()


def _blurred(patterns: Tensor, taps: Tensor) -> Tensor:
    count = patterns.shape[1]
    return F.conv2d(patterns, taps.view(_SIDE, _SIDE).expand(count, 1, -1, -1), groups=count).flatten(2)
