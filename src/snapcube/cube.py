"""The hyperspectral cube."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from snapcube.errors import SnapcubeError
from snapcube.files import cubes
from snapcube.files.stored import naming, shape_text
from snapcube.files.writing import write_array


class Cube:
    """Float32 `data` of rows x columns x bands, and each band's wavelength in nm where known.

    Data that is already float32 is not copied, and may be a strided view.

    >>> Cube([[[0.0, 1.0]]], wavelengths=[400, 500]).resample([425]).data
    array([[[0.25]]], dtype=float32)
    """

    def __init__(self, data: ArrayLike, wavelengths: ArrayLike | None = None) -> None:
        self.data: np.ndarray = as_array(data).astype(np.float32, copy=False)
        self.wavelengths: np.ndarray | None = None if wavelengths is None else _as_wavelengths(wavelengths)
        if self.data.ndim != 3 or not self.data.size:
            raise SnapcubeError(f"a cube is rows x columns x bands, not {shape_text(self.data.shape)}")
        if self.wavelengths is not None and len(self.wavelengths) != self.bands:
            raise SnapcubeError(f"the cube has {self.bands} bands, but {len(self.wavelengths)} wavelengths")

    @property
    def bands(self) -> int:
        return self.data.shape[2]

    def __repr__(self) -> str:
        span = "" if self.wavelengths is None else f", {_span(self.wavelengths)}"
        return f"Cube({shape_text(self.data.shape)}{span})"

    def _repr_png_(self) -> bytes:
        """The picture that a notebook shows."""
        from snapcube.reports.colour import thumbnail_png

        return thumbnail_png(self)

    def resample(self, wavelengths: ArrayLike | None) -> "Cube":
        """The cube at other wavelengths, interpolated linearly. `None` returns the cube itself.

        A cube without wavelengths takes the given ones if there is one per band.
        """
        if wavelengths is None:
            return self
        wanted = _as_wavelengths(wavelengths)
        if self.wavelengths is None and len(wanted) != self.bands:
            raise SnapcubeError(
                f"the cube has {self.bands} bands and no wavelengths, so it cannot be resampled "
                f"to {len(wanted)} bands; save its wavelengths with it"
            )
        if self.wavelengths is None or np.array_equal(self.wavelengths, wanted):
            return Cube(self.data, wanted)
        _check_covers(self.wavelengths, wanted)
        return Cube(self.data @ interpolation(self.wavelengths, wanted), wanted)

    def save(self, path: str | Path) -> None:
        """Write atomically, in the format that the extension names. With none, write a folder of band images."""
        write_array(path, "cube", self.data, self.wavelengths)


def as_array(values: Any) -> np.ndarray:
    """Also from a tensor of any type, on any device, with or without a gradient."""
    if hasattr(values, "detach"):
        values = (values.float() if values.is_floating_point() else values).detach().cpu()
    return np.asarray(values)


def as_cube(cube: Cube | ArrayLike) -> Cube:
    return cube if isinstance(cube, Cube) else Cube(cube)


def is_batch(cubes: Any) -> bool:
    """Whether these are several cubes: a list of them, or an array with one more axis in front."""
    if isinstance(cubes, list | tuple) and cubes:
        return isinstance(cubes[0], Cube) or np.ndim(cubes[0]) == 3
    return getattr(cubes, "ndim", 0) == 4 and len(cubes) > 0


def read_cube(path: str | Path, bands: int | None = None) -> Cube:
    """Read a file, `file.mat:key`, or a folder of band images. `bands` settles an ambiguous axis order."""
    spectra = cubes.read_one(path, bands)
    with naming(path):
        return Cube(spectra.data, spectra.wavelengths)


def read_cubes(path: str | Path, bands: int | None = None) -> Iterator[tuple[str, Cube]]:
    """Each cube of a folder tree, a stack or a single file, with its name: one at a time, in natural order."""
    for name, spectra in cubes.read_all(path, bands):
        with naming(name):
            cube = Cube(spectra.data, spectra.wavelengths)
        yield name, cube


def _as_wavelengths(values: ArrayLike) -> np.ndarray:
    wavelengths = np.array(values, np.float64)
    if wavelengths.ndim != 1 or not wavelengths.size or not (np.isfinite(wavelengths) & (wavelengths > 0)).all():
        raise SnapcubeError("wavelengths must be a list of positive numbers, in nm")
    return wavelengths


def _span(wavelengths: np.ndarray) -> str:
    return f"{wavelengths.min():g} to {wavelengths.max():g} nm"


def _check_covers(known: np.ndarray, wanted: np.ndarray) -> None:
    """An end band also stands for half a band spacing beyond it."""
    below, above = np.diff(np.sort(known))[[0, -1]] / 2 if len(known) > 1 else (0, 0)
    if wanted.min() < known.min() - below or wanted.max() > known.max() + above:
        raise SnapcubeError(f"the cube covers {_span(known)}, so it cannot be resampled to {_span(wanted)}")


def interpolation(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The known x wanted matrix that interpolates linearly, and holds the end values beyond the ends."""
    order = np.argsort(known, kind="stable")
    return np.array([np.interp(wanted, known[order], order == band) for band in range(len(known))], np.float32)
