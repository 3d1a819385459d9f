"""The optics for cubes held as a few coefficient maps on a spectral basis, which is far cheaper than bands."""

import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.optics import Optics


def mix(matrix: Tensor, maps: Tensor) -> Tensor:
    """Apply an outputs x inputs matrix to the channels of every pixel."""
    return F.conv2d(maps, matrix[:, :, None, None])


class SubspaceOptics:
    """`A B`, for a bands x K basis B: from batch x K x rows x columns coefficients to the frame."""

    def __init__(self, optics: Optics, basis: Tensor) -> None:
        self.optics, self.basis = optics, basis

    def forward(self, coefficients: Tensor) -> Tensor:
        return self.optics.forward(mix(self.basis, coefficients))

    def adjoint(self, frame: Tensor) -> Tensor:
        return mix(self.basis.T, self.optics.adjoint(frame))
