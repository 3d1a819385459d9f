"""Cubes of one scene, brought to the same bands and scored: what the page and the figures both show."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, naming, shape_text
from snapcube.metrics import Scores, evaluate
from snapcube.reports.colour import band_positions, highlight
from snapcube.reports.labels import short_labels

ERROR_COLOURS = "magma"
_SAME_WAVELENGTH = 0.5  # nm: files round wavelengths differently
_SAMPLES = 2**20  # enough values to choose a display scale


@dataclass(frozen=True)
class Comparison:
    """Cubes of one shape, with bands in ascending order. The first is the reference for the others."""

    names: list[str]
    cubes: list[Cube]
    scores: list[Scores]  # of each cube after the first; empty if they cannot be scored
    scoring: str  # how the scores were taken, or why there are none

    @property
    def reference(self) -> Cube:
        return self.cubes[0]

    @property
    def labels(self) -> list[str]:
        return short_labels(self.names)

    @property
    def axis_label(self) -> str:
        return "band" if self.reference.wavelengths is None else "wavelength (nm)"

    def band_label(self, band: int) -> str:
        wavelengths = self.reference.wavelengths
        return f"band {band}" if wavelengths is None else f"{round(wavelengths[band], 1):g} nm"

    def nearest_band(self, position: float) -> int:
        """The band at a wavelength, or at a band number if the cubes have no wavelengths."""
        positions = band_positions(self.reference)
        margin = np.diff(positions).max(initial=1) / 2
        if not positions[0] - margin <= position <= positions[-1] + margin:
            first, last = self.band_label(0), self.band_label(self.reference.bands - 1)
            raise SnapcubeError(f"there is no band at {position:g}: the cube runs from {first} to {last}")
        return int(np.abs(positions - position).argmin())

    def value_limits(self) -> np.ndarray:
        """The top of each band's brightness scale, which all cubes share."""
        return _limits([_sample(cube) for cube in self.cubes])

    def error_limits(self) -> np.ndarray:
        """The top of the scale for each band's absolute errors, and last for their mean over bands."""
        errors = [np.abs(_sample(cube) - _sample(self.reference)) for cube in self.cubes[1:]]
        return _limits([np.dstack([error, error.mean(axis=2)]) for error in errors])


def compare(
    cubes: Mapping[str, Cube], truth: Cube | None = None, protocol: str = "float", peak: float | None = None
) -> Comparison:
    """Align and score cubes. The truth is resampled to their wavelengths; without one the first cube stands in."""
    if not cubes:
        raise SnapcubeError("there is no cube to show")
    named = list(cubes.items())
    wavelengths = next((cube.wavelengths for cube in cubes.values() if cube.wavelengths is not None), None)
    if truth is not None:
        with naming("truth"):
            named.insert(0, ("truth (reference)" if "truth" in cubes else "truth", truth.resample(wavelengths)))
        wavelengths = named[0][1].wavelengths
    aligned = []
    for name, cube in named:
        with naming(name):
            _check_matches(cube, *named[0], wavelengths)
            aligned.append(_ascending(Cube(finite_float32(cube.data), wavelengths)))
    return Comparison([name for name, _ in named], aligned, *_score(aligned, protocol, peak))


def _check_matches(cube: Cube, reference_name: str, reference: Cube, wavelengths: np.ndarray | None) -> None:
    if cube.data.shape != reference.data.shape:
        raise SnapcubeError(
            f"is {shape_text(cube.data.shape)}, but {reference_name} is {shape_text(reference.data.shape)}; "
            "cubes shown together must have the same rows x columns x bands"
        )
    if cube.wavelengths is not None and np.abs(cube.wavelengths - wavelengths).max() > _SAME_WAVELENGTH:
        raise SnapcubeError("has other wavelengths than the cubes before it; resample it to theirs")


def _ascending(cube: Cube) -> Cube:
    positions = band_positions(cube)
    if (np.diff(positions) >= 0).all():
        return cube
    order = np.argsort(positions, kind="stable")
    return Cube(cube.data[..., order], positions[order])


def _score(cubes: list[Cube], protocol: str, peak: float | None) -> tuple[list[Scores], str]:
    reference, *others = cubes
    if peak is None:
        in_counts = np.quantile(_sample(reference), 0.99) > 1.5  # cubes of 0 to 1 have a few highlights above 1
        peak = float(reference.data.max()) if in_counts else 1.0
    try:
        return [evaluate(cube, reference, protocol, peak) for cube in others], f"{protocol} protocol, peak {peak:g}"
    except SnapcubeError as error:  # a cube that cannot be scored is still worth seeing
        return [], f"No scores: {error}."


def _limits(arrays: list[np.ndarray]) -> np.ndarray:
    """For each band, a level that only highlights pass in any array. An evenly bright band stays at half of it."""

    def limit(planes: tuple[np.ndarray, ...]) -> float:
        lit = [plane for plane in planes if plane.max() > 0]
        return max((max(highlight(plane), 2 * float(np.median(plane))) for plane in lit), default=1.0)

    return np.array([limit(planes) for planes in zip(*(np.moveaxis(array, 2, 0) for array in arrays), strict=True)])


def _sample(cube: Cube) -> np.ndarray:
    stride = int((cube.data.size / _SAMPLES) ** 0.5) | 1  # odd, so as not to lock onto a mask's period
    return cube.data[::stride, ::stride]
