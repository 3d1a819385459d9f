"""Random cameras, so that one network serves any rig of its kind."""

import numpy as np
from numpy.random import Generator

from snapcube.physics import masks

BANDS = (8, 64)


def random_wavelengths(spectrum: tuple[float, float], rng: Generator) -> np.ndarray:
    """Bands that cover at least a third of `spectrum`, the least and greatest wavelength."""
    width = spectrum[1] - spectrum[0]
    span = rng.uniform(width / 3, width) if rng.random() < 0.7 else width
    start = spectrum[0] + rng.uniform(0, width - span)
    bands = int(np.clip(rng.triangular(0, 20, BANDS[1] + 8), *BANDS))  # the ends are not rare
    return start + span * np.linspace(0, 1, bands) ** rng.choice([1, rng.uniform(1, 1.3)])


def random_shifts(bands: int, rng: Generator) -> tuple[float, ...]:
    band = np.linspace(0, 1, bands)
    if rng.random() < 0.7:
        return tuple((rng.choice([1, 1, 2, 2, 3]) * np.arange(bands)).tolist())
    # A real prism: fractional, and not linear.
    return tuple((rng.uniform(1, 3) * (bands - 1) * (band + rng.uniform(-0.1, 0.3) * band * (1 - band))).tolist())


def random_aperture(rows: int, columns: int, rng: Generator) -> np.ndarray:
    """Rows x columns x 1."""
    feature, blur = rng.choice([1, 1, 1, 2, 2, 3, rng.uniform(1, 3)]), rng.choice([0, rng.uniform(0.3, 0.7)])
    mask = masks.aperture(rows, columns, rng, feature, blur, open_share=rng.triangular(0.3, 0.5, 0.65))
    if rng.random() < 0.15:  # every shade of grey, or a mask that leaks
        mask = rng.random(mask.shape) if rng.random() < 0.5 else mask + rng.uniform(0, 0.3)
    return mask[..., None].astype(np.float32)


def random_filters(rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> np.ndarray:
    """Rows x columns x bands: a narrow-band mosaic, or Fabry-Perot filters."""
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
