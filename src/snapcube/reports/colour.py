"""Spectra as sRGB: true colour from the CIE 1931 observer, and false colour outside the visible."""

import io
from functools import cache

import numpy as np

from snapcube.cube import Cube

_BLUE_GREEN_RED = (400, 490, 580, 700)  # nm: true colour needs a band in each of these three ranges
_THUMBNAIL_SIDE = 512


def to_srgb(cube: Cube, white: float | None = None) -> np.ndarray:
    """The cube as rows x columns x 3 bytes. A flat spectrum of `white` is white; the default is `white_level`."""
    return _encode(_linear_rgb(cube) / (white or white_level(cube)))


def white_level(cube: Cube) -> float:
    """The exposure that saturates only highlights, in the cube's units."""
    return highlight(_linear_rgb(cube).max(axis=2))


def highlight(values: np.ndarray) -> float:
    """The top of a display scale: a positive level that few of the values pass."""
    lit = values[values > 0]
    return float(np.quantile(lit, 0.995)) if lit.size else 1.0


def is_true_colour(cube: Cube) -> bool:
    return cube.wavelengths is not None and bool(np.histogram(cube.wavelengths, _BLUE_GREEN_RED)[0].all())


def rgb_weights(cube: Cube) -> np.ndarray:
    """The bands x 3 matrix from a spectrum to linear RGB. Each column sums to one, so flat spectra are grey."""
    positions = band_positions(cube)
    order = np.argsort(positions, kind="stable")
    bands = np.eye(cube.bands)[order]
    if is_true_colour(cube):
        grid, response, daylight = _observer()
        spread = np.array([np.interp(grid, positions[order], band) for band in bands.T])  # end bands extend outwards
        weights = spread @ (response * daylight[:, None])
    else:
        thirds = bands.repeat(3, axis=0).reshape(3, cube.bands, cube.bands).sum(axis=1)
        weights = thirds[::-1].T  # the longest third is red
    return (weights / weights.sum(axis=0)).astype(np.float32)


def band_positions(cube: Cube) -> np.ndarray:
    """Each band's wavelength, or else its number from 0."""
    return np.arange(cube.bands, dtype=np.float64) if cube.wavelengths is None else cube.wavelengths


def band_tints(cube: Cube) -> np.ndarray:
    """The hue of each band as bands x 3 sRGB bytes: white for light that is invisible or of unknown wavelength."""
    tints = np.ones((cube.bands, 3))
    if cube.wavelengths is not None:
        grid, response, _ = _observer()
        visible = (cube.wavelengths >= grid[0]) & (cube.wavelengths <= grid[-1])
        hues = response[np.searchsorted(grid, cube.wavelengths[visible])].clip(min=0)
        tints[visible] = 0.03 + 0.97 * hues / hues.max(axis=1, keepdims=True)  # a little white keeps blue legible
    return _encode(tints)


def thumbnail_png(cube: Cube) -> bytes:
    """A small colour picture of the cube."""
    from PIL import Image

    picture, file = Image.fromarray(to_srgb(cube)), io.BytesIO()
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    picture.save(file, "png")
    return file.getvalue()


def _linear_rgb(cube: Cube) -> np.ndarray:
    return np.nan_to_num(cube.data @ rgb_weights(cube), posinf=0, neginf=0)


def _encode(linear: np.ndarray) -> np.ndarray:
    linear = linear.clip(0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)


@cache
def _observer() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Visible wavelengths in steps of 1 nm, the linear sRGB of each, and the power of D65 daylight at each."""
    with np.printoptions():  # importing colour-science changes how NumPy prints
        import colour

    grid = np.arange(380.0, 781.0)
    xyz = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"][grid]
    return grid, xyz @ colour.RGB_COLOURSPACES["sRGB"].matrix_XYZ_to_RGB.T, colour.SDS_ILLUMINANTS["D65"][grid]
