"""Random crops of the training scenes, which stay on the training device."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from snapcube.cube import Cube, interpolation
from snapcube.physics.subspace import band_positions

_CELL = 16  # pixels


class Scenes:
    """Scenes in half precision, and where they have detail: crops are drawn there more often."""

    def __init__(self, cubes: Sequence[Cube], device: torch.device) -> None:
        self.wavelengths = [np.asarray(cube.wavelengths) for cube in cubes]
        self.scenes = [torch.from_numpy(cube.data / max(cube.data.max(), 1)).half().to(device) for cube in cubes]
        details = [_detail(scene) for scene in self.scenes]
        self.cells = np.array([(i, *cell) for i, detail in enumerate(details) for cell in np.ndindex(detail.shape)])
        self.odds = np.concatenate([detail.ravel() for detail in details]).cumsum(dtype=np.float64)

    def crop(self, rows: int, columns: int, places: np.ndarray, rng: Generator, augment: bool) -> Tensor:
        """Bands x rows x columns, flipped and turned at random, at the wavelengths `places`.

        Augmented crops are also rescaled, lit by another lamp, and have their spectra moved or reversed.
        """
        cell = rng.choice(len(self.odds)) if not augment else self.odds.searchsorted(rng.uniform(0, self.odds[-1]))
        index, down, across = self.cells[cell]
        scene = self.scenes[index]
        if rng.random() < 0.5:
            scene, down, across = scene.transpose(0, 1), across, down
        zoom = np.exp(rng.uniform(-0.3, 0.55)) if augment and rng.random() < 0.3 else 1
        window = [
            _span((cell + rng.random()) * _CELL, round(wanted * zoom), length)
            for cell, wanted, length in zip((down, across), (rows, columns), scene.shape, strict=False)
        ]
        crop = scene[*window].flip([axis for axis in (0, 1) if rng.random() < 0.5]).float()

        spectra = _resampling(self.wavelengths[index], places, rng if augment else None)
        crop = (crop @ torch.from_numpy(spectra).to(crop)).permute(2, 0, 1)
        if crop.shape[1:] != (rows, columns):
            crop = F.interpolate(crop[None], (rows, columns), mode="bicubic")[0].clamp(min=0)
        return crop


def _span(centre: float, size: int, length: int) -> slice:
    start = int(np.clip(centre - size / 2, 0, max(length - size, 0)))
    return slice(start, start + size)


def _detail(scene: Tensor) -> np.ndarray:
    grey = scene.mean(2).float()[None]
    contrast = (grey - F.avg_pool2d(grey, 5, 1, 2, count_include_pad=False)).square()
    cells = F.avg_pool2d(contrast, min(_CELL, *scene.shape[:2]))
    return (F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)[0] ** 0.35 + 1e-9).cpu().numpy()


def _resampling(known: np.ndarray, places: np.ndarray, rng: Generator | None) -> np.ndarray:
    """The known x places matrix that resamples spectra, and with `rng` also alters them."""
    lamp = np.ones(len(places))
    if rng:
        position = band_positions(places, len(places))
        lamp = np.exp(sum(rng.normal(0, 0.22 / wave) * np.cos(np.pi * wave * position) for wave in (1, 2, 3)))
        if rng.random() < 0.1:  # the peaks of an LED or a fluorescent tube
            lamp *= 0.5 + np.exp(-(((position - rng.random((2, 1))) / rng.uniform(0.04, 0.15)) ** 2)).sum(0)
        if rng.random() < 0.1:  # the soft edges of a band-pass filter
            lamp *= (0.15 + np.minimum(position, 1 - position) / rng.uniform(0.05, 0.25)).clip(max=1)
        if rng.random() < 0.15:
            places = places.min() + places.max() - places
        places = places + np.ptp(known) * rng.normal(0, 0.03)
    return interpolation(known, places) * lamp
