"""What a frame's mean cell says of the light, and of how far the mosaic is from its file.

With peaks alone or another unit's curves, the filters are off by several percent, and the full inverse turns that into
zigzag spectra. Any real spectrum, however sharp, prints little in the directions in which the filters are weak
(Picard's condition), but errors in the file fill all directions alike. That sets the damping of the inverse.

The peaks of a lamp and the errors of the file multiply every spectrum in the frame. As in grey-world white balance they
are taken from its mean, and counted as part of the filters. A method then has only smooth colours to tell from edges.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.methods.mosaics.cells import Cell, unshuffled
from snapcube.methods.mosaics.filter_space import (
    FLAT_VARIANCE,
    ROUGH_DAMPING,
    equalised,
    rough_covariance,
    rough_inverse,
)
from snapcube.physics.kinds.mosaic import Mosaic
from snapcube.physics.measurement import WIDEST_RANGE, Measurement
from snapcube.physics.spectra import band_positions
from snapcube.physics.tensors import upload

# Candidates, relative to the brightness: the filters' error, and the deviations of a spectrum's rough and white parts.
_ERRORS, _ROUGH, _WHITE = np.geomspace(0.002, 0.3, 16), np.geomspace(0.03, 3, 6), np.geomspace(0.01, 3, 10)
_RELUCTANCE = 1.5  # nats by which an error e times as large must be likelier
_USUAL_DEVIATION = 0.5  # of a spectrum, against which the error sets the damping
_MOST_CELLS = 128  # down the frame, that are looked at
_VEIL = 0.05  # of the brightness: grey that is added before ratios are taken
_SMOOTH_DEGREE, _FAINT_ROUGHNESS = 2, 0.1  # of a log spectrum: its smooth part, and a rest that is the scene's own
_MOST_GAIN = 2.0


class Balance(NamedTuple):
    optics: Mosaic  # one cell, times the lamp and each filter's gain
    lamp: Tensor  # bands: what a cube that is found through those optics lacks
    damping: Tensor


class GreyWorld:
    def __init__(self, optics: Mosaic, cell: Cell) -> None:
        device, self.cell, self.optics = optics.mask.device, cell, optics.repeated_over(*cell)
        self.gains, self.responses = equalised(optics.responses(cell).detach())
        responses = self.responses[0].cpu().double()
        self.grey = upload(responses.sum(1) / responses.sum(1).square().mean().sqrt(), device)
        rough = torch.from_numpy(rough_covariance(optics.wavelengths, optics.bands))
        values, vectors = torch.linalg.eigh(responses @ (rough + FLAT_VARIANCE) @ responses.T)
        values, vectors = values[:-1].clamp(min=0), vectors[:, :-1]  # the last is the brightness
        white = (vectors.T @ responses).square().sum(1)
        grid = torch.cartesian_prod(*map(torch.from_numpy, (_ERRORS, _ROUGH, _WHITE)))
        variances = grid.square() @ torch.stack([torch.ones_like(values), values, white])
        self.vectors, self.precisions = upload(vectors, device), upload(1 / variances.T, device)
        self.log_errors = upload(grid[:, 0].log(), device)
        self.priors = upload(-variances.log().sum(1) / 2 - _RELUCTANCE * grid[:, 0].log(), device)
        powers = np.vander(band_positions(optics.wavelengths, optics.bands), _SMOOTH_DEGREE + 1)
        self.roughening = upload(np.eye(optics.bands) - powers @ np.linalg.pinv(powers), device)

    def __call__(self, measurement: Measurement) -> Balance:
        mean = self._mean_cell(measurement)
        damping = ROUGH_DAMPING + (self._error(mean) / _USUAL_DEVIATION).square()
        spectrum = (mean @ rough_inverse(self.responses, self.optics.wavelengths, damping)[0]).clamp(min=0) + _VEIL
        rough = spectrum.log() @ self.roughening
        power = rough.square().mean()
        lamp = (rough * power / (power + _FAINT_ROUGHNESS**2)).exp()[0]
        gains = (mean.abs() + _VEIL * self.grey) / (spectrum @ self.responses[0].T + 1e-9)
        mask = self.optics.mask * lamp[:, None, None] * gains.clamp(1 / _MOST_GAIN, _MOST_GAIN).view(self.cell)
        return Balance(self.optics.with_mask(mask), lamp, damping)

    def _mean_cell(self, measurement: Measurement) -> Tensor:
        """1 x N, with a brightness of 1 unless it is black. Cells with a defect or a lamp are left out."""
        frame = self._sample(measurement.frame.detach()) / measurement.exposure
        kept = frame.amax(3, keepdim=True) < WIDEST_RANGE
        if measurement.weight is not None:
            kept = kept & (self._sample(measurement.weight).amin(3, keepdim=True) > 0)
        mean = (frame * kept).sum((1, 2)) * (self.gains.mean() / self.gains)
        return mean / ((mean * self.grey).mean().abs() + 1e-9)

    def _error(self, mean: Tensor) -> Tensor:
        """The size of e in y = S x + e, by its posterior over a grid, in the eigenvectors of S C S^T."""
        likelihoods = self.priors - (mean @ self.vectors).square() @ self.precisions / 2
        return (likelihoods.softmax(1) @ self.log_errors).exp()

    def _sample(self, frame: Tensor) -> Tensor:
        down = self.cell[0]
        if (step := frame.shape[2] // down // _MOST_CELLS) > 1:
            frame = frame[:, :, : frame.shape[2] // down * down].unflatten(2, (-1, down))[:, :, ::step].flatten(2, 3)
        return unshuffled(frame, self.cell)
