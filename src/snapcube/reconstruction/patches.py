"""Small patches of a frame, and the patterns that the mask prints on them.

A scene is mostly smooth and a mask is not. So within a patch `H y ~ sum over bands b of s_b H m_b`, where H is a
high-pass, y the frame, m_b the mask as band b lands on the sensor, and s the patch's spectrum.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.camera import Camera
from snapcube.physics.maps import inner_high_pass
from snapcube.physics.tensors import as_tensor

SIDE = 18  # the high-pass costs the rim, and leaves 16 x 16
_CHUNK = 2**22  # values of the patterns in memory at once
_RIDGE, _TINY = 1e-5, 1e-20  # of a Gram matrix's trace; for a patch that no light reaches

Sampler = Callable[["Patches"], np.ndarray]  # patches x rows x columns x (bands or 1) transmissions of a turned mask


@dataclass(frozen=True)
class Patches:
    """Rectangles of one size in the turned frame."""

    tops: np.ndarray
    lefts: np.ndarray
    height: int
    width: int

    @staticmethod
    def grid(shape: tuple[int, ...], most: int, side: int = SIDE) -> "Patches":
        """Up to `most` squares, spread evenly. None fit a frame narrower than `side`."""
        down, across = (max((length - 2) // (side - 2), 0) for length in shape)
        while down * across > most:
            down, across = (down - 1, across) if down > across else (down, across - 1)
        tops, lefts = (
            np.linspace(0, length - side, n).astype(int) for length, n in zip(shape, (down, across), strict=True)
        )
        return Patches(tops.repeat(across), np.tile(lefts, down), side, side)

    def __len__(self) -> int:
        return len(self.tops)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Patches":
        return replace(self, tops=self.tops[chosen], lefts=self.lefts[chosen])

    @property
    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """Row and column numbers, which broadcast to patches x height x width."""
        rows, columns = np.ogrid[: self.height, : self.width]
        return self.tops[:, None, None] + rows, self.lefts[:, None, None] + columns

    def widened(self, margin: int = 0, left: int = 0) -> "Patches":
        """With `margin` more pixels all round, and `left` more on that side."""
        height, width = self.height + 2 * margin, self.width + 2 * margin + left
        return Patches(self.tops - margin, self.lefts - margin - left, height, width)

    def chunks(self, bands: int) -> Iterator[slice]:
        """Runs of patches whose patterns take little memory."""
        count = max(_CHUNK // (self.height * self.width * bands), 1)
        return (slice(first, first + count) for first in range(0, len(self), count))

    def cut(self, frame: np.ndarray, stride: int = 1) -> np.ndarray:
        """Patches x height x width values of a turned frame, or every `stride`th of their rows and columns."""
        windows = sliding_window_view(frame, (self.height, self.width))
        return windows[:, :, stride // 2 :: stride, stride // 2 :: stride][self.tops, self.lefts]

    def patterns(self, mask: Sampler, shifts: Sequence[float] | np.ndarray) -> np.ndarray:
        """Patches x bands x height x width: each band's mask, from as far back as the prism has moved it."""
        spread = math.ceil(max(shifts))
        strips = np.moveaxis(mask(self.widened(left=spread)), 3, 1)
        if not spread:
            return strips
        copies = np.moveaxis(sliding_window_view(strips, self.width, 3)[:, :, :, ::-1], 3, 2)
        bands, parts = np.arange(len(shifts)) % strips.shape[1], np.array(shifts, np.float32)[:, None, None] % 1
        near = copies[:, bands, np.floor(shifts).astype(int)]
        return near + parts * (copies[:, bands, np.ceil(shifts).astype(int)] - near) if parts.any() else near


def mask_behind(camera: Camera, patches: Patches) -> np.ndarray:
    """The camera's own `Sampler`, which is dark beyond the scene's ends."""
    mask, (rows, columns) = camera.turned(camera.mask), patches.pixels
    inside = columns.clip(0, mask.shape[1] - 1)
    values = camera.transmission(mask[rows, inside])
    values[np.broadcast_to(columns != inside, values.shape[:3])] = 0
    return values


def detail(images: np.ndarray) -> np.ndarray:
    """`high_pass` over the last two axes, without their rim."""
    return inner_high_pass(as_tensor(images)).numpy()


def flat(squares: np.ndarray) -> np.ndarray:
    return squares.reshape(*squares.shape[:-2], squares.shape[-2] * squares.shape[-1])


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on each patch's K x pixels vectors. One that adds nothing new shrinks to nothing."""
    rows = torch.from_numpy(vectors)
    return (torch.linalg.inv(gram_root(rows)) @ rows).numpy()


def gram_root(rows: torch.Tensor) -> torch.Tensor:
    """Cholesky's factor of the Gram matrix of each patch's K x pixels vectors, with a slight ridge."""
    gram = (rows @ rows.mT).double()
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    diagonal += _RIDGE * diagonal.sum(-1, keepdim=True) + _TINY
    return torch.linalg.cholesky(gram).float()
