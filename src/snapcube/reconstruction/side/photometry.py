"""How the side camera turns the cube's light into the picture's values: p = v (h * R x) + b + noise."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.reconstruction.side.picture import binned, blurred

_ROUNDS = 3
# Ridges, each with the factor by which it must fit better than a stiff model. A free one follows the cube's errors.
_CURVES = (1e3, 1), (1e-2, 1.03), (1e-3, 1.06), (1e-4, 1.09), (1e-6, 1.2)
_SHADINGS = (1e3, 1), (1e-4, 1.2)
_DEGREE = 4  # of the polynomial v
_DARKEST = 0.05  # of v
_DIM = 2  # errors grow with brightness above this
_OUTLIER = 36  # times the median squared error

# Of detail: the deviation of the blur that ends each, and its share of white noise.
_BANDS = (0.8, 1.0), (1.6, 0.1), (3.2, 0.02)
_BLOCK, _CALMEST = 8, 0.1  # the side of blocks, and the share of them that holds nothing but noise
_NOISE_MARGIN = 1.8  # as the calmest blocks are so partly by chance
_ALIKE = 0.5  # the correlation of two blocks that show the same thing
_NEGLIGIBLE = 0.02
_NEARBY, _WIDELY = 7, 31  # pixels: the windows for a band, and for all that is coarser
_COARSE_SHARE = 0.009  # of white noise in the latter, with a margin


class Photometry(NamedTuple):
    responses: Tensor  # R: channels x bands
    black: Tensor  # b: for each channel
    vignetting: Tensor  # v: 1 x channels x rows x columns of cells
    errors: Tensor  # for each of the pictures, the share of its variance that such a model leaves


def fit_photometry(cube: Tensor, pictures: Tensor, valid: Tensor, basis: Tensor, nominal: Tensor) -> Photometry:
    """By iteratively reweighted least squares on the means of rows x columns of cells.

    The model is that of the first of `pictures`, and the others are only compared with it.
    Each of R's curves is a multiple of the nominal one, plus a little of the spectra in `basis`.
    """
    others = pictures.flatten(1, 2).permute(2, 0, 1).double()
    shape, spectra, values = valid.shape, cube.flatten(0, 1).T.double(), others[:, :1]
    curves = torch.cat([nominal[:, None], (basis.T / len(basis)).expand(len(nominal), -1, -1)], 1).double()
    terms, valid, count = curves @ spectra, valid.flatten(), curves.shape[1]
    down, across = (torch.linspace(-1, 1, length, dtype=torch.float64) for length in shape)
    orders = [(i, degree - i) for degree in range(1, _DEGREE + 1) for i in range(degree + 1)]
    shapes = torch.stack([(down**i).outer(across**j).flatten() for i, j in orders])
    models = list(product(_CURVES, _SHADINGS))
    ridges = torch.tensor([[0, *[a] * (count - 1), *[b] * len(shapes), 0] for (a, _), (b, _) in models]) + 1e-9
    factors = torch.tensor([a * b for (_, a), (_, b) in models])

    weights = precision = valid / (spectra.mean(0).clamp(min=0) + _DIM).square()
    scale, vignetting = values[..., valid].std(2, keepdim=True) + 1e-30, torch.ones_like(values)
    light = terms[:, :1] * (scale / (terms[:, :1, valid].std(2, keepdim=True) + 1e-30))
    for _ in range(_ROUNDS):  # of Gauss-Newton, as v and R multiply
        target = values + (vignetting - 1) * light
        design = torch.cat([terms * vignetting, shapes * (light / scale), torch.ones_like(values), target], 1)
        moments = design * (weights / weights.sum()) @ design.mT
        solutions = torch.linalg.solve(moments[:, :-1, :-1] + ridges.diag_embed()[:, None], moments[None, :, :-1, -1:])
        misses = F.pad(solutions, (0, 0, 0, 1), value=-1)
        solution = solutions[((misses.mT @ moments @ misses).sum((1, 2, 3)) * factors).argmin()].mT
        shares, shading, black = solution.tensor_split([count, -1], 2)
        light = shares @ terms
        vignetting = (1 + shading @ shapes / scale).clamp(min=_DARKEST)
        squares = (values - black - vignetting * light).square().mean((0, 1)) * precision
        weights = precision / (1 + squares / (_OUTLIER * squares[valid].median() + 1e-30)).square()
    design, weights = design[:, :-1], weights / weights.sum()
    others, weighted = others - (others @ weights)[..., None], design * weights
    fitted = torch.linalg.solve(weighted @ design.mT + ridges[-1].diag(), weighted @ others.mT).mT @ design
    errors = ((others - fitted).square() @ weights / (others.square() @ weights)).nan_to_num(1).mean(0)
    responses, vignetting = (shares @ curves)[:, 0].float(), vignetting.view(1, -1, *shape).float()
    return Photometry(responses, black.flatten().float(), vignetting, errors)


def misfit(
    picture: np.ndarray, expected: np.ndarray, valid: np.ndarray, softening: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """p - h * R x for the picture's blur h, less its noise. All are rows x columns x channels, with v and b taken out.

    Each band of detail is treated in turn, in brightness and in opponent colours, until blur and noise are negligible.
    """
    expected = np.atleast_3d(cv2.sepFilter2D(expected, -1, *softening))
    opponent = np.linalg.qr(np.tri(picture.shape[2], dtype=np.float32))[0]
    rest, coarse = (np.atleast_3d(cv2.transform(part, opponent.T)) for part in ((picture - expected) * valid, expected))
    inside, taps = binned(valid, _BLOCK)[..., 0] > 0.99, np.array([1, -2, 1], np.float32) / 6**0.5
    if not inside.any():
        return np.zeros_like(picture)
    finest = np.atleast_3d(cv2.sepFilter2D(rest + coarse, -1, taps, taps))  # Immerkaer's filter
    calmest = np.quantile(binned(finest * finest, _BLOCK)[inside], _CALMEST, axis=0)
    noise = _NOISE_MARGIN * calmest[min(len(calmest) - 1, 1) :].mean()  # colours have less texture
    done = np.zeros_like(rest)
    for width, share in _BANDS:
        (rest, detail), (coarse, known) = (((low := blurred(part, width)), part - low) for part in (rest, coarse))
        lost = 1 - _contrast(detail[..., 0] + known[..., 0], known[..., 0], inside, share * noise)
        if lost < _NEGLIGIBLE and share * noise < _NEGLIGIBLE * np.square(detail).mean():
            rest += detail
            break
        detail += lost * known
        done = done + _denoised(detail, share * noise, _NEARBY)
    else:
        rest = _denoised(rest, _COARSE_SHARE * noise, _WIDELY)
    return np.atleast_3d(cv2.transform(rest + done, opponent)) * valid


def _denoised(maps: np.ndarray, noise: float, side: int) -> np.ndarray:
    """By Lee's filter: a Wiener gain from the energy in a square of this side."""
    return maps * (1 - noise / (np.atleast_3d(cv2.blur(maps * maps, (side, side))) + 1e-20)).clip(0)


def _contrast(seen: np.ndarray, known: np.ndarray, inside: np.ndarray, noise: float) -> float:
    """The share of the scene's detail that the picture keeps. The cube has lost some too, hence the square."""
    own, shared, other = (binned(a * b, _BLOCK)[inside] for a, b in ((seen, seen), (seen, known), (known, known)))
    alike = shared > _ALIKE * np.sqrt(own * other)
    return float(np.clip((own - noise)[alike].sum() / shared[alike].sum(), 0, 1)) ** 2 if alike.any() else 1
