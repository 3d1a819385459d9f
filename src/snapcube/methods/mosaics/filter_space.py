"""A cell's filters as a space of their own: its smooth patterns, and the ways back from it to spectra."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.physics.maps import solve
from snapcube.physics.spectra import RANK, band_positions
from snapcube.physics.tensors import upload

# The shipped weights depend on all of these.
_LEAST_GAIN = 0.3  # of the mean: dimmer filters are not amplified further
_COVERAGE_WIDTH = 0.08  # of the range, over which the filters' joint response is smoothed
_FAINTEST = 0.01  # a pattern of less contrast than this fades out
_SMOOTH_LENGTH, _SMOOTH_DAMPING = 0.5, 1e-5
FLAT_VARIANCE = 100
_ROUGH_LENGTH, ROUGH_DAMPING = 0.3, 1e-4


class FilterSpace(NamedTuple):
    """A cell of N pixels, divided by its `gains`, records y = S x. Each field has a batch's axis first."""

    gains: Tensor  # N: each pixel's response to a flat spectrum
    patterns: Tensor  # N x RANK: Q, what ever finer smooth spectra print on a cell; orthogonal, with a mean square of 1
    contrasts: Tensor  # RANK: how strongly each of them does
    smooth: Tensor  # RANK x bands: the smoothest spectrum that prints each pattern
    printed: Tensor  # N x RANK: all that those spectra print
    untinted: Tensor  # N x N: takes a flat spectrum's print out of a cell
    inverse: Tensor  # N x bands: the Wiener inverse of S for rough spectra

    @staticmethod
    def of(responses: Tensor, wavelengths: np.ndarray | None, damping: float | Tensor) -> "FilterSpace":
        """From batch x N x bands responses."""
        (gains, responses), (_, size, bands), device = equalised(responses), responses.shape, responses.device
        offsets = _offsets(wavelengths, bands)
        # Cosines over each band's rank in the filters' coverage, which suit any range and any sampling of it.
        before = upload((1 + np.tanh(offsets / _COVERAGE_WIDTH)) / 2, device)
        ranks = responses.mean(1) @ before.T
        least, most = ranks.aminmax(dim=1, keepdim=True)
        angles = torch.pi * (ranks - least) / (most - least + 1e-9)
        cosines = (angles[..., None] * torch.arange(RANK, device=device)).cos()
        patterns, contrasts = _orthogonalised(responses @ cosines)
        reach = np.abs(offsets) * 3**0.5 / _SMOOTH_LENGTH
        matern = upload((1 + reach) * np.exp(-reach), device)
        smooth = _wiener_inverse(patterns.mT @ responses / size, matern, _SMOOTH_DAMPING)
        inverse = rough_inverse(responses, wavelengths, damping)
        printed = responses @ smooth.mT
        untinted = torch.eye(size, device=device) - patterns[..., :1] @ printed[..., :1].mT / size
        return FilterSpace(gains, patterns, contrasts, smooth, printed, untinted, inverse)


def equalised(responses: Tensor) -> tuple[Tensor, Tensor]:
    """Each filter's gain, and the responses divided by that."""
    gains = responses.sum(2)
    gains = gains.maximum(_LEAST_GAIN * gains.mean(1, keepdim=True)) + 1e-30
    return gains, responses / gains[..., None]


def rough_covariance(wavelengths: np.ndarray | None, bands: int) -> np.ndarray:
    """An exponential one, under which spectra have edges and lines."""
    return np.exp(-np.abs(_offsets(wavelengths, bands)) / _ROUGH_LENGTH)


def rough_inverse(responses: Tensor, wavelengths: np.ndarray | None, damping: float | Tensor) -> Tensor:
    """The Wiener inverse for rough spectra."""
    covariance = rough_covariance(wavelengths, responses.shape[2])
    return _wiener_inverse(responses, upload(covariance, responses.device), damping)


def _offsets(wavelengths: np.ndarray | None, bands: int) -> np.ndarray:
    positions = band_positions(wavelengths, bands)
    return positions[:, None] - positions


def _wiener_inverse(responses: Tensor, covariance: Tensor, damping: float | Tensor) -> Tensor:
    """(S C S^T + damping)^-1 S C, for spectra of covariance C on top of a flat one, which comes back as it was."""
    responses, covariance = responses.double(), covariance.double() + FLAT_VARIANCE
    cross = responses @ covariance
    identity = torch.eye(responses.shape[1], device=responses.device)
    return solve(cross @ responses.mT + damping * identity, cross).float()


def _orthogonalised(columns: Tensor) -> tuple[Tensor, Tensor]:
    """By Gram-Schmidt, with what was left of each column. Columns that the others explain become 0."""
    units, sizes = [], []
    for index in range(columns.shape[2]):
        column = columns[..., index, None]
        size = column.square().mean(1, keepdim=True)
        units.append(column * (size / (size.square() + _FAINTEST**4)).sqrt())
        sizes.append(size[:, 0])
        columns = columns - column * (column * columns).mean(1, keepdim=True) / (size + 1e-12)
    return torch.cat(units, 2), (torch.cat(sizes, 1) + _FAINTEST**2).sqrt()
