"""Small squares of a frame, and the pattern that the mask prints on them.

A scene is mostly smooth and a mask is not. So within a patch, a frame's fine detail is close to a sum of the
bands' patterns, each weighted by how much light that band has there.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.camera import Camera
from snapcube.physics.optics import Optics

SIDE = 18  # taking the detail costs the rim, and leaves 16 x 16
_CHUNK = 2**22  # values of the mask in memory at once

Sampler = Callable[[np.ndarray, np.ndarray], np.ndarray]  # transmissions at rows and columns of the turned scene


@dataclass(frozen=True)
class Patches:
    """The top left corners of squares in the turned frame."""

    tops: np.ndarray
    lefts: np.ndarray
    side: int = SIDE

    @staticmethod
    def grid(shape: tuple[int, ...], most: int) -> "Patches":
        """Up to `most` patches, spread evenly. None fit a frame narrower than `SIDE`."""
        down, across = (max((length - 2) // (SIDE - 2), 0) for length in shape)
        while down * across > most:
            down, across = (down - 1, across) if down > across else (down, across - 1)
        tops, lefts = (
            np.linspace(0, length - SIDE, n).astype(int) for length, n in zip(shape, (down, across), strict=True)
        )
        return Patches(tops.repeat(across), np.tile(lefts, down))

    def __len__(self) -> int:
        return len(self.tops)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Patches":
        return Patches(self.tops[chosen], self.lefts[chosen], self.side)

    def widened(self, margin: int) -> "Patches":
        return Patches(self.tops - margin, self.lefts - margin, self.side + 2 * margin)

    def cut(self, frame: np.ndarray, stride: int = 1) -> np.ndarray:
        """Patches x side x side values of a turned frame, or every `stride`th of their rows and columns."""
        windows = sliding_window_view(frame, (self.side, self.side))
        return windows[:, :, stride // 2 :: stride, stride // 2 :: stride][self.tops, self.lefts]

    def patterns(self, camera: Camera, spectra: np.ndarray, sample: Sampler | None = None) -> np.ndarray:
        """Patches x K x side x side of what the camera records of even scenes with these K x bands spectra."""
        count = max(_CHUNK // (self.side * (self.side + camera.spread) * camera.bands), 1)
        parts = [self[first : first + count]._bands(camera, sample) for first in range(0, len(self), count)]
        mixed = np.concatenate([spectra.astype(np.float32) @ part.flatten(2).numpy() for part in parts])
        return mixed.reshape(len(self), -1, self.side, self.side)

    def mask_behind(self, camera: Camera, reach: int, sample: Sampler | None = None) -> np.ndarray:
        """The turned mask under each patch and for `reach` columns to its left, dark beyond the scene's ends."""
        rows = self.tops[:, None, None] + np.arange(self.side)[:, None]
        columns = self.lefts[:, None, None] + np.arange(-reach, self.side)
        height, width = camera.turned(camera.mask).shape[:2]
        if sample is None:
            mask = camera.transmission(camera.turned(camera.mask)[rows % height, columns % width])
        else:
            mask = sample(rows, columns)
        return mask * ((columns >= 0) & (columns < width))[..., None] if reach else mask

    def _bands(self, camera: Camera, sample: Sampler | None) -> torch.Tensor:
        """Each band's pattern: its mask, from as far back as the prism has moved it."""
        mask = torch.from_numpy(self.mask_behind(camera, camera.spread, sample)).permute(0, 3, 1, 2)
        if not camera.spread:
            return mask
        if mask.shape[1] == 1:
            return Optics(mask, tuple(camera.spread - shift for shift in camera.shifts)).windows(mask)
        back = [(camera.spread - shift, camera.spread) for shift in camera.shifts]
        planes = zip(mask.split(1, 1), back, strict=True)
        return torch.cat([Optics(plane, lag).windows(plane)[:, :1] for plane, lag in planes], 1)


def detail(squares: np.ndarray) -> np.ndarray:
    """Each pixel less the mean of the 3 x 3 around it, over the last two axes and without their rim."""
    rows = squares[..., :-2, :] + squares[..., 1:-1, :] + squares[..., 2:, :]
    return squares[..., 1:-1, 1:-1] - (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def flat(squares: np.ndarray) -> np.ndarray:
    return squares.reshape(*squares.shape[:-2], squares.shape[-2] * squares.shape[-1])


def smooth_spectra(bands: int, most: int) -> np.ndarray:
    """K x bands cosines, from the slowest up."""
    return np.cos(np.arange(min(bands, most))[:, None] * np.pi * (np.arange(bands) + 0.5) / bands)


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on each patch's K x pixels vectors. One that adds nothing new shrinks to nothing."""
    gram = (vectors @ vectors.mT).astype(np.float64)
    ridge = 1e-5 * np.trace(gram, axis1=-2, axis2=-1)[..., None, None] + 1e-20
    return np.linalg.inv(np.linalg.cholesky(gram + ridge * np.eye(gram.shape[-1]))).astype(np.float32) @ vectors
