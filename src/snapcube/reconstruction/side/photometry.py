"""How the side camera turns the cube's light into the picture's values: p = v R x + b."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.reconstruction.side.picture import blurred

_ROUNDS = 3
_RIDGE = 1e-3  # holds the curves to their nominal shape where the scene's colours say little
_DIM = 0.5  # errors grow with brightness above this
_OUTLIER = 36  # times the median squared error
_VIGNETTING = 8  # its width goes this many times into the scene


class Photometry(NamedTuple):
    responses: Tensor  # R: channels x bands
    black: Tensor  # b: for each channel
    vignetting: np.ndarray  # v: for each cell
    misfit: float  # the mean error, over the picture's contrast


def fit_photometry(cube: Tensor, picture: Tensor, valid: Tensor, basis: Tensor, nominal: Tensor) -> Photometry:
    """By iteratively reweighted least squares on the means of rows x columns of cells.

    Each of R's curves is a multiple of the nominal one, plus a little of the spectra in `basis`.
    """
    shape, spectra, values = valid.shape, cube.flatten(0, 1).T.double(), picture.flatten(0, 1).T.double()
    curves = torch.cat([nominal[:, None], (basis.T / len(basis)).expand(len(nominal), -1, -1)], 1).double()
    terms, valid = curves @ spectra, valid.flatten()
    ridge = torch.tensor([1e-9, *[_RIDGE] * basis.shape[1], 1e-9]).diag()
    precision = valid / (spectra.mean(0).clamp(min=0) + _DIM).square()
    weights, vignetting = precision, torch.ones_like(precision)
    for _ in range(_ROUNDS):
        design = torch.cat([terms * vignetting, torch.ones_like(terms[:, :1])], 1)
        weighted = design * (weights / weights.sum())
        solution = torch.linalg.solve(weighted @ design.mT + ridge, weighted @ values[..., None])
        model = (solution[:, :-1] * terms).sum(1)
        errors = values - solution[:, -1] - vignetting * model
        squares = errors.square().mean(0) * precision
        weights = precision / (1 + squares / (_OUTLIER * squares[valid].median() + 1e-30)).square()
        sums = torch.stack([(errors * model).sum(0), model.square().sum(0)], 1) * weights[:, None]
        sums = torch.from_numpy(blurred(sums.view(*shape, 2).numpy(), len(valid) ** 0.5 / _VIGNETTING)).flatten(0, 1)
        vignetting = (vignetting + sums[:, 0] / (sums[:, 1] + 0.01 * sums[:, 1].mean() + 1e-30)).clamp(min=0.05)
    misfit = float(squares[valid].sqrt().mean() / (values[:, valid].std(1).mean() + 1e-30))
    responses = (solution[:, :-1] * curves).sum(1).float()
    return Photometry(responses, solution[:, -1, 0].float(), vignetting.view(shape).float().numpy(), misfit)
