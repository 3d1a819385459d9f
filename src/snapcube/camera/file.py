"""Reading a camera file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from snapcube.camera.camera import Camera
from snapcube.camera.masks import repeated, transmissions
from snapcube.camera.sensor import Sensor, read_mean_frame
from snapcube.camera.settings import Settings, plain, read_settings
from snapcube.camera.spectra import read_filters, read_numbers, read_per_band, read_wavelengths
from snapcube.camera.validation import KINDS, band_count, checked_array, filter_map
from snapcube.errors import SnapcubeError
from snapcube.files import read_frame, read_mask, split_key
from snapcube.files.frames import white_of
from snapcube.files.stored import naming
from snapcube.files.wavelengths import nanometres
from snapcube.physics.noise import Noise

_FOREIGN_KEYS = {"cassi": ("filters",), "filter-array": ("step", "shifts", "direction")}


def read_camera(path: str | Path) -> Camera:
    """The camera that a TOML file describes. The files that it names are relative to it."""
    path = Path(path)
    with naming(path):
        return _CameraFile(read_settings(path), path).camera()


def tabled_array(
    layout: np.ndarray, filters: np.ndarray, wavelengths: np.ndarray | None, size: tuple[int, ...] | None
) -> Camera:
    """A filter array from a map of filter numbers, or one cell of it. They count from 0, or as in MATLAB from 1."""
    from_one = layout.min() >= 1 and layout.max() == len(filters)
    numbers = filter_map(layout - from_one, len(filters))
    return Camera.filter_array(numbers if size is None else repeated(numbers, size), wavelengths, filters)


@dataclass(frozen=True)
class _CameraFile:
    settings: Settings
    path: Path

    def camera(self) -> Camera:
        kind, bands = plain(self.settings["kind"], "-"), self.settings.get("bands")
        if kind not in KINDS:
            raise SnapcubeError(f'kind must be "cassi" or "filter-array", not {self.settings["kind"]!r}')
        for key in _FOREIGN_KEYS[kind]:
            if self.settings.get(key):
                raise SnapcubeError(f"a {kind} camera has no {key}")
        wavelengths = self.wavelengths()
        if bands is not None or wavelengths is not None:
            bands = band_count(bands, wavelengths=wavelengths)
        camera = self.cassi(wavelengths, bands) if kind == "cassi" else self.filter_array(wavelengths, bands)
        band_count(bands, mask=np.empty(camera.bands))
        return replace(
            camera,
            sensitivity=self.per_band("sensitivity", camera.wavelengths),
            noise=Noise(**self.settings["noise"]) if "noise" in self.settings else None,
            sensor=self.sensor(),
            files=self.files(),
        )

    def files(self) -> tuple[Path, ...]:
        values = self.settings | self.settings.get("sensor", {})
        names = [name for key, name in values.items() if isinstance(name, str) and key not in ("kind", "direction")]
        return self.path, *(split_key(self.path.parent / name)[0] for name in names)

    def cassi(self, wavelengths: np.ndarray | None, bands: int | None) -> Camera:
        mask, size, shifts = self.mask(bands), self.size(), self.per_band("shifts", wavelengths)
        direction = plain(self.settings.get("direction", "right"), "-")
        mask = mask if size is None else repeated(mask, size)
        return Camera.cassi(mask, self.settings.get("step"), wavelengths, bands, shifts=shifts, direction=direction)

    def filter_array(self, wavelengths: np.ndarray | None, bands: int | None) -> Camera:
        source, size = self.settings.get("filters"), self.size()
        if source is None:
            cell = Camera.filter_array(self.mask(bands), wavelengths)
            if size is None:
                return cell
            rows, columns, bands = cell.cube_shape
            layout = np.arange(rows * columns).reshape(rows, columns)
            return tabled_array(layout, cell.mask.reshape(-1, bands), wavelengths, size)
        if isinstance(source, str):
            source, wavelengths = read_filters(self.path.parent / source, wavelengths, bands)
        filters = self.scaled("the table of filters", checked_array("filters", source, (2,)))
        layout = self.settings["mask"]
        layout = read_numbers(self.path.parent / layout).values if isinstance(layout, str) else layout
        return tabled_array(
            checked_array("with a table of filters, the mask", layout, (2,)), filters, wavelengths, size
        )

    def mask(self, bands: int | None) -> np.ndarray:
        source = self.settings["mask"]
        if isinstance(source, str):
            path = self.path.parent / source
            return transmissions(source, read_mask(path, bands), self.settings.get("full_scale", white_of(path)))
        return self.scaled("the mask", checked_array("the mask", source, (2, 3)))

    def scaled(self, name: str, values: np.ndarray) -> np.ndarray:
        return transmissions(name, values, self.settings.get("full_scale"))

    def size(self) -> tuple[int, ...] | None:
        size = self.settings.get("size")
        if size is not None and any(type(length) is not int for length in size):
            raise SnapcubeError(f"size must be two whole numbers, rows and columns, not {size!r:.40}")
        return None if size is None else tuple(size)

    def wavelengths(self) -> np.ndarray | None:
        source = self.settings.get("wavelengths")
        if isinstance(source, str):
            return read_wavelengths(self.path.parent / source)
        return None if source is None else nanometres(checked_array("wavelengths", source, (1,), float))

    def per_band(self, key: str, wavelengths: np.ndarray | None) -> np.ndarray | None:
        source = self.settings.get(key)
        return read_per_band(self.path.parent / source, wavelengths) if isinstance(source, str) else source

    def sensor(self) -> Sensor:
        fields = dict(self.settings.get("sensor", {}))
        for key, read in (("dark", read_mean_frame), ("bad_pixels", read_frame)):
            if isinstance(fields.get(key), str):
                fields[key] = read(self.path.parent / fields[key])
        return Sensor(**fields)
