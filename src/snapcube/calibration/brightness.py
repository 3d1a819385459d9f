"""Predicting each pixel of a grey image from those around it, some of which are uncertain.

A small square is taken for a Gaussian process: smooth or rough, and perhaps with edges that run one of eight ways.
Each of these textures counts as much as it fits the square's other pixels.
"""

from functools import cache
from itertools import product

import numpy as np
import torch

_SIDE = 8
_SHORT, _LONG = 1.5, 16  # pixels over which brightness changes, across and along edges
_CONTRASTS = (0.03, 0.1, 0.3, 1)
_TEMPER = 0.5  # no texture is quite right, so likelihoods count less


def predicted(image: np.ndarray, variance: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each `wanted` pixel, given all the others."""
    moments = np.zeros((3, *image.shape))
    corners = ({*range(0, length - _SIDE, _SIDE // 2), length - _SIDE} for length in image.shape)
    for top, left in product(*corners):
        square = np.s_[top : top + _SIDE, left : left + _SIDE]
        if wanted[square].any():
            level = np.abs(image[square]).mean() + 1e-9
            mean, power = _left_out(image[square].ravel() / level, variance[square].ravel() / level**2)
            found = np.stack([np.ones_like(mean), mean * level, power * level**2])
            moments[:, square[0], square[1]] += found.reshape(3, _SIDE, _SIDE)
    mean, power = moments[1:, wanted] / moments[0, wanted]
    return mean, (power - mean**2).clip(1e-12)


def _left_out(square: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's mean and mean square given the others, for a square with a mean of about 1."""
    values, noise = torch.from_numpy(square).float(), torch.from_numpy(variances.clip(1e-4, 1e2)).float()
    factor = torch.linalg.cholesky(_textures() + noise.diag())
    whitening = torch.linalg.solve_triangular(factor, torch.eye(len(values)), upper=False)
    white, precision = whitening @ (values - 1), whitening.square().sum(1)
    surprise = (white[:, None] @ whitening)[:, 0] / precision
    cost = (white.square() - 2 * whitening.diagonal(0, 1, 2).log()).sum(1, keepdim=True)
    shares = (_TEMPER / 2 * (precision * surprise.square() - precision.log() - cost)).softmax(0)
    mean, variance = values - surprise, (1 / precision - noise).clamp(min=1e-4)
    return (shares * mean).sum(0).numpy(), (shares * (mean.square() + variance)).sum(0).numpy()


@cache
def _textures() -> torch.Tensor:
    """Textures x pixels x pixels covariances: Matern 3/2, about an unknown mean."""
    y, x = (np.subtract.outer(axis, axis) for axis in np.indices((_SIDE, _SIDE)).reshape(2, -1))
    ways = [(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 8]
    distances = np.array(
        [np.hypot(y, x) / length for length in (2 * _SHORT, _LONG)]
        + [np.hypot((y * cos + x * sin) / _SHORT, (x * cos - y * sin) / _LONG) for cos, sin in ways]
    )
    kernels = (1 + distances) * np.exp(-distances)
    return torch.from_numpy(np.concatenate([1 + contrast**2 * kernels for contrast in _CONTRASTS])).float()
