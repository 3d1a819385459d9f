"""The vendors' route, as a baseline: each filter's pixels are interpolated, and a matrix turns them into spectra."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.methods.mosaics.cells import Cell, blurred, times, unshuffled
from snapcube.methods.mosaics.filter_space import equalised, rough_inverse
from snapcube.methods.mosaics.method import MosaicMethod
from snapcube.physics.kinds.mosaic import Mosaic
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.tensors import upload

_DAMPING = 0.01  # at which the matrix amplifies noise about as much as those in imec's files do


class BilinearPlan(NamedTuple):
    cell: Cell
    tents: Tensor  # for each pixel of the cell, a depthwise kernel: N x 1 x 3 x 3
    matrix: Tensor  # batch x N x bands


class Bilinear(MosaicMethod[BilinearPlan]):
    name = "bilinear"

    def prepare(self, optics: Optics, reference: Optics) -> BilinearPlan:
        assert isinstance(optics, Mosaic)
        gains, responses = equalised(optics.responses(optics.period))
        matrix = rough_inverse(responses, optics.wavelengths, _DAMPING) / gains[..., None]
        tents = np.einsum("piu,qjv->pqijuv", *map(_tents, optics.period)).reshape(gains.shape[1], -1, 1, 3, 3)
        return BilinearPlan(optics.period, upload(tents, matrix.device), matrix)

    def renderer(self, plan: BilinearPlan, measurement: Measurement) -> Callable[[slice], Tensor]:
        frame = unshuffled(measurement.frame, plan.cell)
        if measurement.weight is not None:
            weight = unshuffled(measurement.weight, plan.cell)
            frame = frame + (1 - weight) * blurred(frame, (1, 2, 1)) / blurred(weight, (1, 2, 1)).clamp(min=1e-6)
        padded = F.pad(frame.movedim(3, 1), (1, 1, 1, 1), mode="replicate")
        images = (F.conv2d(padded, tent, groups=len(tent)).movedim(1, 3) for tent in plan.tents)
        pixels = [times(image, plan.matrix) for image in images]
        return lambda rows: torch.stack([pixel[:, rows] for pixel in pixels], 3)


def _tents(side: int) -> np.ndarray:
    """Pixel x filter x 3: along one axis, the share of that filter's sample in the last cell, this one and the next."""
    pixel, sample, cell = np.ogrid[:side, :side, -1:2]
    return (1 - np.abs(sample + side * cell - pixel) / side).clip(0)
