"""How far a mosaic is from its file, judged from a frame, and the damping that its inverse then needs.

With peaks alone or another unit's curves, the filters are off by several percent, and the full inverse turns that into
zigzag spectra. The mean cell of a frame shows it. Any real spectrum, however sharp, prints little in the directions in
which the filters are weak (Picard's condition), but errors in the file fill all directions alike.
"""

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
from snapcube.physics.tensors import upload

# Candidates, relative to the brightness: the filters' error, and the deviations of a spectrum's rough and white parts.
_ERRORS, _ROUGH, _WHITE = np.geomspace(0.002, 0.3, 16), np.geomspace(0.03, 3, 6), np.geomspace(0.01, 3, 10)
_RELUCTANCE = 1.5  # nats by which an error e times as large must be likelier
_USUAL_DEVIATION = 0.5  # of a spectrum, against which the error sets the damping
_MOST_CELLS = 128  # down the frame, that are looked at


class Miscalibration:
    """The error e of the model y = S x + e, by its posterior over a grid, in the eigenvectors of S C S^T."""

    def __init__(self, optics: Mosaic, cell: Cell) -> None:
        device, self.cell = optics.mask.device, cell
        self.gains, self.responses = equalised(optics.responses(cell).detach())
        inverse = rough_inverse(self.responses, optics.wavelengths, ROUGH_DAMPING)[0]
        responses = self.responses[0].cpu().double()
        self.grey = upload(responses.sum(1) / responses.sum(1).square().mean().sqrt(), device)
        rough = torch.from_numpy(rough_covariance(optics.wavelengths, optics.bands))
        values, vectors = torch.linalg.eigh(responses @ (rough + FLAT_VARIANCE) @ responses.T)
        values, vectors = values[:-1].clamp(min=0), vectors[:, :-1]  # the last is the brightness
        white = (vectors.T @ responses).square().sum(1)
        grid = torch.cartesian_prod(*map(torch.from_numpy, (_ERRORS, _ROUGH, _WHITE)))
        variances = grid.square() @ torch.stack([torch.ones_like(values), values, white])
        self.values, self.vectors = upload(values, device), upload(vectors, device)
        self.spectra = self.vectors.T @ inverse
        self.precisions, self.log_errors = upload(1 / variances.T, device), upload(grid[:, 0].log(), device)
        self.priors = upload(-variances.log().sum(1) / 2 - _RELUCTANCE * grid[:, 0].log(), device)

    def error(self, measurement: Measurement) -> Tensor:
        """Relative to the brightness. Cells with a defect or a lamp are left out."""
        frame = self._sample(measurement.frame) / measurement.exposure
        kept = frame.amax(3, keepdim=True) < WIDEST_RANGE
        if measurement.weight is not None:
            kept = kept & (self._sample(measurement.weight).amin(3, keepdim=True) > 0)
        mean = (frame * kept).sum((1, 2)) * (self.gains.mean() / self.gains)
        parts = mean @ self.vectors / ((mean * self.grey).mean().abs() + 1e-9)
        return ((self.priors - parts.square() @ self.precisions / 2).softmax(1) @ self.log_errors).exp()

    def withheld(self, measurement: Measurement) -> Tensor:
        """N x bands: what the damping that e calls for takes off `FilterSpace.inverse`."""
        added = (self.error(measurement) / _USUAL_DEVIATION).square()
        return (self.vectors * (added / (self.values + ROUGH_DAMPING + added))) @ self.spectra

    def _sample(self, frame: Tensor) -> Tensor:
        down = self.cell[0]
        if (step := frame.shape[2] // down // _MOST_CELLS) > 1:
            frame = frame[:, :, : frame.shape[2] // down * down].unflatten(2, (-1, down))[:, :, ::step].flatten(2, 3)
        return unshuffled(frame, self.cell)
