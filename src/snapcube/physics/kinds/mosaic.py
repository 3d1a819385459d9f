"""Mosaics: filter arrays in which one small cell of filters repeats, as on imec's and SILIOS's sensors."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from snapcube.physics import masks
from snapcube.physics.kinds.filter_array import FilterArray
from snapcube.physics.optics import shading

LONGEST_PERIOD = 5
_TOLERANCE = 1e-3  # of the mask's peak: what rounding may leave between two cells
_CALM_SIDE = 12  # pixels, at least
_FINE = 192  # samples of a random filter
_PERIODS = {  # of random cameras, with their odds
    (4, 4): 55, (5, 5): 24, (3, 3): 12, (2, 2): 9, (2, 4): 1, (4, 2): 1, (3, 4): 1, (4, 3): 1, (2, 3): 1, (3, 2): 1,
    (4, 5): 1, (5, 4): 1, (3, 5): 1, (5, 3): 1, (2, 5): 0.5, (5, 2): 0.5, (1, 2): 0.5, (2, 1): 0.5,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Mosaic(FilterArray):
    """M(r, c) = M(r mod p, c mod q), for the period (p, q). A camera file calls it a filter array."""

    period: tuple[int, int] = field(kw_only=True)

    subkind = "mosaic"
    description = f"a mosaic whose cell of up to {LONGEST_PERIOD} x {LONGEST_PERIOD} filters repeats"

    @classmethod
    def recognised(cls, mask: np.ndarray, filters: np.ndarray | None) -> dict[str, Any] | None:
        tolerance = _TOLERANCE * float(mask[:LONGEST_PERIOD, :LONGEST_PERIOD].max())
        if filters is not None:  # a table may list a filter many times
            mask, tolerance = np.unique(filters, axis=0, return_inverse=True)[1].astype(np.float32)[mask], 0
        down = _period(mask, tolerance)
        period = down, down and _period(mask[:down].swapaxes(0, 1), tolerance)
        return {"period": period} if 0 not in period and period != (1, 1) else None

    @classmethod
    def random(cls, count: int, rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> Self:
        """One cell of each."""
        odds = np.array(list(_PERIODS.values()))
        period = list(_PERIODS)[rng.choice(len(odds), p=odds / odds.sum())]
        fine, order = np.linspace(wavelengths.min(), wavelengths.max(), _FINE), np.argsort(wavelengths)
        binning = np.array([np.interp(fine, wavelengths[order], row[order]) for row in np.eye(len(wavelengths))]).T
        cells = np.array([_random_cell(period, wavelengths, binning, rng) for _ in range(count)], np.float32)
        return cls(torch.from_numpy(cells).movedim(3, 1), (0,) * len(wavelengths), wavelengths, period=period)

    def repeated_over(self, rows: int, columns: int) -> Self:
        down, across = self.period
        mask = self.mask[..., :down, :across].movedim(1, 3).repeat(1, -(-rows // down), -(-columns // across), 1)
        return self.with_mask(mask[:, :rows, :columns].movedim(3, 1))

    def responses(self, cell: tuple[int, int]) -> Tensor:
        """Batch x pixels x bands, row by row through a cell of whole periods."""
        return self.repeated_over(*cell).mask.flatten(2).mT

    def calm_blocks(self) -> Tensor:
        """Each filter has a level and a slope of its own, so neither a sharp spectrum nor a wrong table looks noisy."""
        down, across = (torch.arange(-(-_CALM_SIDE // side) * side) for side in self.period)
        filters = F.one_hot(down[:, None] % self.period[0] * self.period[1] + across % self.period[1])
        own = torch.cat([filters, filters * down[:, None, None], filters * across[:, None]], 2)
        return torch.cat([own.float(), shading(len(down), len(across))], 2)[None]


def _period(mask: np.ndarray, tolerance: float) -> int:
    """The least number of rows after which the mask repeats, or 0. Most masks fail within their first rows."""
    for period in range(1, min(LONGEST_PERIOD, len(mask) // 2) + 1):
        if all(np.abs(row - mask[index % period]).max() <= tolerance for index, row in enumerate(mask)):
            return period
    return 0


def _random_cell(period: tuple[int, int], wavelengths: np.ndarray, binning: np.ndarray, rng: Generator) -> np.ndarray:
    """Rows x columns x bands: narrow pass bands with a real sensor's leaks or, now and then, broad cavities."""
    count = period[0] * period[1]
    if rng.random() < 0.06 + 0.8 / count:
        thinnest = rng.uniform(150, 600)
        gaps = rng.uniform(thinnest, thinnest + rng.uniform(300, 1500), count)
        return masks.fabry_perot(wavelengths, gaps, 0.8 * 25 ** -rng.random()).reshape(*period, -1)
    distinct = int(rng.integers(2, count + 1)) if rng.random() < 1 / count else count  # as in Bayer's, or stripes
    cell = _pass_bands(distinct, binning, rng)[_random_layout(period, rng) % distinct]
    neighbours = [np.roll(cell, step, axis) for step in (-1, 1) for axis in (0, 1)]
    crosstalk = np.tensordot(rng.uniform(0, 0.12, 4) * rng.random(), neighbours, 1)
    cell = (cell + crosstalk) * np.exp(rng.normal(0, 0.25 * rng.random(), (*period, 1)))
    return cell / cell.max()


def _pass_bands(count: int, binning: np.ndarray, rng: Generator) -> np.ndarray:
    """Count x bands, by rising peak. Each sums to 1. `binning` takes a finely sampled spectrum to the bands."""
    place = np.linspace(0, 1, len(binning))
    first, last = rng.uniform(-0.02, 0.03, 2) + (rng.random(2) < 0.15) * rng.uniform(0, 0.2, 2)
    centres = np.linspace(first, 1 - last, count)[:, None] + rng.normal(0, 0.25 * rng.random() / count, (count, 1))
    widths = np.exp(rng.triangular(-0.6, 0, 1) + rng.normal(0, 0.2, (count, 1))) / count
    distances = (2 * (place - centres) / widths) ** 2
    peaks = 1 / (1 + distances) if rng.random() < 0.7 else 0.5**distances
    # A cavity's other order, and light that no filter stops.
    orders = 1 / (1 + (2 * (np.abs(place - centres) - rng.uniform(0.6, 1)) / widths) ** 2)
    leaks = rng.random(2) * (rng.random(2) < 0.6)
    responses = peaks + 0.4 * leaks[0] * orders + 0.07 * leaks[1] * rng.uniform(0.5, 1.5, (count, 1))
    if rng.random() < 0.06:
        responses[rng.integers(count)] = 1  # a panchromatic pixel
    table = responses @ binning + 1e-9
    return table / table.sum(1, keepdims=True)


def _random_layout(period: tuple[int, int], rng: Generator) -> np.ndarray:
    """Each pixel's filter. Most makers lay them out row by row in order of wavelength, or nearly so."""
    count = period[0] * period[1]
    if rng.random() < 0.55:  # imec's: rising along each row, and from the last row to the first
        return np.arange(count).reshape(period)[::-1]
    if rng.random() < 0.45:
        return rng.permutation(count).reshape(period)
    layout = np.arange(count).reshape(period, order="C" if rng.random() < 0.75 else "F")
    if rng.random() < 0.25:
        layout = rng.permutation(layout, axis=int(rng.integers(2)))
    layout = np.flip(layout, tuple(axis for axis in (0, 1) if rng.random() < 0.5))
    return np.roll(layout, rng.integers(period) * (rng.random() < 0.3), (0, 1))
