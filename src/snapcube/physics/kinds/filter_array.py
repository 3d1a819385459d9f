"""Filter arrays: each pixel has a filter of its own."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator
from torch import Tensor

from snapcube.physics import masks
from snapcube.physics.maps import dot, mix
from snapcube.physics.optics import Design, Optics, SubspaceOptics

LEAST_GAIN = 0.2  # of the mean: dimmer pixels are not amplified further. The shipped weights depend on it.


def _fabry_perot(rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """64 cavities, shuffled anew in each cell."""
    filters = masks.fabry_perot(wavelengths, gaps=np.linspace(300, 1500, 64), reflectance=0.3)
    return masks.layout(rows, columns, 8, rng), filters


def _mosaic(rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A repeating cell of 4 x 4 narrow bands."""
    centres = np.linspace(wavelengths.min(), wavelengths.max(), 16)
    filters = masks.narrow_band(wavelengths, centres, width=max(np.ptp(wavelengths) / 10, 1))
    return masks.layout(rows, columns, 4, rng, periodic=True), filters


class FilterArray(Optics):
    """y(r, c) = sum over b of M_b(r, c) x_b(r, c)."""

    kind = "filter-array"
    designs: ClassVar[dict[str, Design]] = {"fabry-perot": _fabry_perot, "mosaic": _mosaic}

    def disperse(self, cube: Tensor) -> Tensor:
        return cube.sum(1, keepdim=True)

    def windows(self, frame: Tensor) -> Tensor:
        return frame.expand(-1, self.bands, -1, -1)

    def on(self, basis: Tensor) -> "PixelResponses":
        return PixelResponses(self, basis)

    def stray_light(self, mean: Tensor) -> tuple[Tensor, Tensor]:
        """That is light which passed a neighbour's filter."""
        gains = self.coverage()
        return (mean - gains) / self.bands, gains.clamp(min=LEAST_GAIN * mean)

    @staticmethod
    def random_mask(rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> np.ndarray:
        """A narrow-band mosaic, or Fabry-Perot filters."""
        span = np.ptp(wavelengths)
        if mosaic := rng.random() < 0.4:
            side = rng.choice([3, 4, 4, 4, 5])
            centres = np.linspace(wavelengths.min(), wavelengths.max(), side**2) + rng.normal(0, 0.01 * span, side**2)
            width = max(span * rng.uniform(0.03, 0.2), 0.5 * span / len(wavelengths))
            filters = masks.narrow_band(wavelengths, centres, width) + rng.choice([0, rng.uniform(0, 0.1)])
            filters *= rng.uniform(rng.uniform(0.4, 1), 1, (side**2, 1))
        else:
            side = rng.choice([4, 5, 6, 8, 8])
            thinnest = rng.uniform(150, 600)
            gaps = rng.uniform(thinnest, thinnest + rng.uniform(300, 1500), side**2)
            filters = masks.fabry_perot(wavelengths, gaps, np.exp(rng.uniform(np.log(0.12), np.log(0.8))))
        layout = masks.layout(rows, columns, side, rng, periodic=rng.random() < (0.8 if mosaic else 0.35))
        return filters.astype(np.float32)[layout]


class PixelResponses(SubspaceOptics):
    """A B as one inner product per pixel, with that pixel's response to each spectrum."""

    def __init__(self, optics: Optics, basis: Tensor) -> None:
        self.response = mix(basis.T, optics.mask.expand(-1, optics.bands, -1, -1))

    def forward(self, coefficients: Tensor) -> Tensor:
        return dot(self.response, coefficients)

    def gathered(self, frame: Tensor) -> Tensor:
        return frame

    def masked(self, gathered: Tensor) -> Tensor:
        return self.response * gathered
