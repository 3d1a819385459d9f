"""Random spectra with features of a few bands' width, for materials and for lamps.

`positions` are the bands' places in the camera's range, from 0 to 1, and widths are shares of that range.
Each function gives count x bands positive values, with a peak of at most 1.
"""

import numpy as np
from numpy.random import Generator

_FEATURE_WIDTHS = (0.015, 0.05)  # standard deviations: 7 to 24 nm at half height, in a range of 200
_EDGE_WIDTHS = (0.005, 0.03)
_LINE_WIDTHS, _LED_WIDTHS, _PHOSPHOR_WIDTHS = (0.003, 0.02), (0.03, 0.08), (0.15, 0.35)


def sharp_spectra(positions: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Each has absorption bands, emission lines or a steep edge. The three take turns."""
    each = (count, 1)
    absorbed = np.exp(-rng.uniform(0.4, 2, each) * _peaks(positions, count, 3, _FEATURE_WIDTHS, rng))
    emitted = _peaks(positions, count, 2, _FEATURE_WIDTHS, rng)
    width = rng.uniform(*_EDGE_WIDTHS, each) * rng.choice([1, 1, -1], each)  # most pigments pass the long waves
    edge = (1 + np.tanh((positions - rng.uniform(0.15, 0.85, each)) / (2 * width))) / 2
    kinds = (np.arange(count)[:, None] + rng.integers(3)) % 3
    return _on_floor(np.choose(kinds, [absorbed, emitted, edge]), rng.uniform(0.03, 0.25, each))


def peaky_lamps(positions: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Gas lines or coloured LEDs, alone or over a phosphor's glow as in a fluorescent tube or a white LED."""
    each = (count, 1)
    lines, leds = _peaks(positions, count, 5, _LINE_WIDTHS, rng), _peaks(positions, count, 3, _LED_WIDTHS, rng)
    glow = (
        _peaks(positions, count, 2, _PHOSPHOR_WIDTHS, rng) * rng.uniform(0.05, 0.7, each) * rng.integers(2, size=each)
    )
    return _on_floor(np.where(rng.random(each) < 0.5, lines, leds) + glow, rng.uniform(0.005, 0.05, each))


def _peaks(positions: np.ndarray, count: int, most: int, widths: tuple[float, float], rng: Generator) -> np.ndarray:
    """Sums of up to `most` Gaussians, widened by a band's own response so that none falls between two bands."""
    each = (most, count, 1)
    heights = rng.uniform(0.3, 1, each) * (np.arange(most)[:, None, None] <= rng.integers(most, size=(count, 1)))
    deviations = np.hypot(rng.uniform(*widths, each), 0.5 / len(positions))
    total = (heights * np.exp(-0.5 * ((positions - rng.uniform(0.05, 0.95, each)) / deviations) ** 2)).sum(0)
    return total / total.max(1, keepdims=True).clip(1e-9)


def _on_floor(spectra: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return floor + (1 - floor) * spectra / spectra.max(1, keepdims=True).clip(1)
