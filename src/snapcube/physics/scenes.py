"""Procedural scenes: dead leaves with shading, texture and plausible spectra."""

import numpy as np
from numpy.random import Generator

from snapcube.cube import Cube


def dead_leaves(rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> Cube:
    """Overlapping shapes of all sizes, under one lamp and seen through a slightly soft lens. Values are in 0..1."""
    from scipy.ndimage import gaussian_filter, zoom

    count = rng.integers(60, 400) * max(rows * columns // 256**2, 1)
    radii = np.sort(3 + 70 * rng.random(count) ** 3)[::-1]
    inks = np.zeros((2, rows, columns), int)  # each pixel blends two of the materials
    blend, shade, gloss = np.zeros((3, rows, columns), np.float32)
    shade += rng.uniform(0.05, 0.6)
    grains = [gaussian_filter(rng.standard_normal((rows, columns)), rng.uniform(0.6, 4, 2)) for _ in range(4)]
    for radius in radii:
        window, along, across = _placement(rows, columns, radius, rng)
        depth = 1 - (np.abs(along) ** (power := rng.choice([2, 2, 8])) + np.abs(across) ** power)
        inside = depth > 0
        grain = grains[rng.integers(4)][window]
        grain = grain / (grain.std() + 1e-9)
        light = rng.uniform(0.25, 1) * depth.clip(0) ** rng.choice([0, 0.15, 0.4]) * (1 + rng.uniform(0, 0.3) * along)
        pattern = (np.sin(along * radius / rng.uniform(0.7, 4)), grain - 0.7, along, -np.ones_like(grain))
        inks[:, *window][:, inside] = rng.integers(_MATERIALS, size=(2, 1))
        blend[window][inside] = (rng.uniform(0.5, 4) * pattern[min(int(rng.integers(7)), 3)]).clip(0, 1)[inside]
        shade[window][inside] = (light * np.exp(0.3 * rng.random() ** 3 * grain))[inside]
        gloss[window][inside] = (rng.random() < 0.3) * 0.4 * np.exp(-30 * ((along - 0.3) ** 2 + across**2))[inside]
    materials = _reflectances(wavelengths, rng)
    data = materials[inks[0]] + blend[..., None] * (materials[inks[1]] - materials[inks[0]])
    shade *= zoom(rng.uniform(0.5, 1, (4, 4)), (rows / 4, columns / 4), order=2)
    data = (data * shade[..., None] + gloss[..., None]) * _lamp(wavelengths, rng)
    softness = rng.uniform(0.5, 1)
    return Cube(gaussian_filter(data, (softness, softness, 0)).clip(0, 1), wavelengths)


_MATERIALS = 48


def _placement(
    rows: int, columns: int, radius: float, rng: Generator
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
    """A leaf's window in the scene, and its own coordinates there, which run from -1 to 1 over the leaf."""
    y, x, angle = rng.uniform(0, rows), rng.uniform(0, columns), rng.uniform(0, np.pi) * (rng.random() < 0.8)
    reach = 1.4 * radius
    top, left = int(max(y - reach, 0)), int(max(x - reach, 0))
    bottom, right = int(min(y + reach + 1, rows)), int(min(x + reach + 1, columns))
    down, aside = (np.arange(top, bottom)[:, None] - y) / radius, (np.arange(left, right) - x) / radius
    along, across = np.cos(angle) * aside + np.sin(angle) * down, np.cos(angle) * down - np.sin(angle) * aside
    return (slice(top, bottom), slice(left, right)), along, across / rng.uniform(0.25, 1)


def _reflectances(wavelengths: np.ndarray, rng: Generator) -> np.ndarray:
    """Pigments absorb in a few broad bands, and reflect the rest (Beer's law). Some are nearly grey."""
    centres = rng.uniform(wavelengths.min() - 60, wavelengths.max() + 20, (_MATERIALS, 3, 1))
    widths = rng.uniform(25, 90, centres.shape)
    depths = rng.exponential(1.5, centres.shape) * rng.choice([0.1, 1, 1], (_MATERIALS, 1, 1))
    absorbance = (depths * np.exp(-(np.abs((wavelengths - centres) / widths) ** 2.5))).sum(1)
    return (0.04 + rng.uniform(0.4, 0.95, (_MATERIALS, 1)) * np.exp(-absorbance)).astype(np.float32)


def _lamp(wavelengths: np.ndarray, rng: Generator) -> np.ndarray:
    """A black body from tungsten to daylight, or an even light."""
    glow = wavelengths**-5.0 / np.expm1(1.4388e7 / (wavelengths * rng.uniform(3000, 7500)))
    return ((glow / glow.max()) ** rng.choice([0, 1])).astype(np.float32)
