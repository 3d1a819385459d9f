"""Masks of our own making: CASSI apertures, filter sets, and layouts of filters over the sensor."""

import numpy as np
from numpy.random import Generator


def aperture(
    rows: int, columns: int, rng: Generator, feature: float = 1, blur: float = 0, open_share: float = 0.5
) -> np.ndarray:
    """A random CASSI mask of squares `feature` pixels wide: binary, or grey where a lens blurs it by `blur` pixels."""
    row_cells, column_cells = ((np.arange(length) / feature).astype(int) for length in (rows, columns))
    cells = rng.random((row_cells[-1] + 1, column_cells[-1] + 1)) < open_share
    mask = cells[row_cells][:, column_cells].astype(np.float32)
    if blur:
        from scipy.ndimage import gaussian_filter

        mask = gaussian_filter(mask, blur)
    return mask


def fabry_perot(wavelengths: np.ndarray, gaps: np.ndarray, reflectance: float | np.ndarray) -> np.ndarray:
    """Filters x bands transmittances of cavities with optical thicknesses `gaps` (nm), by Airy's formula.

    >>> fabry_perot(np.array([500.0, 400.0]), np.array([500.0]), reflectance=0.5).round(3).tolist()
    [[1.0, 0.111]]
    """
    finesse = np.reshape(4 * reflectance / (1 - reflectance) ** 2, (-1, 1))
    return 1 / (1 + finesse * np.sin(2 * np.pi * gaps[:, None] / wavelengths) ** 2)


def narrow_band(wavelengths: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    """Filters x bands Lorentzian pass bands, `width` nm wide at half height, like those of a mosaic sensor."""
    return 1 / (1 + (2 * (wavelengths - centres[:, None]) / width) ** 2)


def layout(rows: int, columns: int, side: int, rng: Generator, periodic: bool = False) -> np.ndarray:
    """Which of `side ** 2` filters each pixel has: each once per side x side cell, in a new order unless periodic."""
    down, across = -(-rows // side), -(-columns // side)
    orders = rng.random((1, 1, side**2) if periodic else (down, across, side**2)).argsort(-1)
    cells = np.broadcast_to(orders, (down, across, side**2)).reshape(down, across, side, side)
    return cells.swapaxes(1, 2).reshape(down * side, across * side)[:rows, :columns]
