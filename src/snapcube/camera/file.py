"""Reading a camera file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.camera.masks import repeated, transmissions
from snapcube.camera.sensor import Sensor, read_mean_frame
from snapcube.camera.side import SideCamera
from snapcube.camera.validation import band_count, checked_array, checked_word, filter_map
from snapcube.curves import read_filters, read_numbers, read_per_band, read_responses, read_wavelengths
from snapcube.errors import SnapcubeError
from snapcube.files import read_frame, read_mask, split_key
from snapcube.files.frames import white_of
from snapcube.files.wavelengths import nanometres
from snapcube.physics.kinds import KINDS
from snapcube.physics.noise import Noise
from snapcube.settings import configured, plain, read_toml

FORMAT = 1


@dataclass(frozen=True)
class _SensorKeys:
    crop: list | None = None
    dark: float | str | None = None
    saturation: float | None = None
    bad_pixels: str | None = None
    gain: str | None = None
    resolution: list | None = None
    region: list | None = None
    bit_depth: int | None = None


@dataclass(frozen=True)
class _SideKeys:
    responses: list | str | None = None
    transform: list | None = None


@dataclass(frozen=True)
class _Keys:
    """docs/camera.md describes each."""

    format: int = FORMAT
    kind: str = ""
    mask: list | str = ""
    full_scale: float | None = None
    size: list | None = None
    filters: list | str | None = None
    beyond: str | None = None
    step: float | None = None
    shifts: list | str | None = None
    direction: str = ""
    bands: int | None = None
    wavelengths: list | str | None = None
    sensitivity: list | str | None = None
    noise: Noise | None = None
    sensor: _SensorKeys = field(default_factory=_SensorKeys)
    side: _SideKeys | None = None


def filter_layout(layout: np.ndarray, count: int, size: tuple[int, ...] | None) -> np.ndarray:
    """A map of `count` filters' numbers, or one cell of it with `size`. As in MATLAB, they may count from 1."""
    numbers = filter_map(layout - (layout.min() >= 1 and layout.max() == count), count)
    return numbers if size is None else repeated(numbers, size)


class CameraFile:
    def __init__(self, path: Path) -> None:
        typed = read_toml(path)
        version = next((value for key, value in typed.items() if key.lower() == "format"), FORMAT)
        if version != FORMAT:
            raise SnapcubeError(f"has format = {version!r}, but this version of snapcube reads format {FORMAT}")
        self.path, self.keys = path, configured(_Keys, typed)
        for key, example in (("kind", " or ".join(f'"{kind}"' for kind in KINDS)), ("mask", '"mask.png"')):
            if getattr(self.keys, key) == "":
                raise SnapcubeError(f"has no {key}; add a line such as {key} = {example}")

    def optics(self) -> dict[str, Any]:
        """The arguments of `Camera.of`."""
        keys = self.keys
        kind = checked_word("kind", plain(keys.kind, "-"), KINDS)
        disperses = KINDS[kind].disperses
        for key in ("filters",) if disperses else ("step", "shifts", "direction"):
            if getattr(keys, key):
                raise SnapcubeError(f"a {kind} camera has no {key}")
        wavelengths, bands, size = self._wavelengths(), keys.bands, self._size()
        if bands is not None or wavelengths is not None:
            bands = band_count(bands, wavelengths=wavelengths)
        if keys.filters is not None:
            mask, filters, wavelengths = self._filters(wavelengths, bands, size)
        else:
            mask, filters = self._mask(bands), None
            if size is not None and not disperses and mask.ndim == 3:  # as a table, it takes a byte a pixel
                filters = mask.reshape(-1, mask.shape[2])
                mask = filter_layout(np.arange(len(filters)).reshape(mask.shape[:2]), len(filters), size)
            elif size is not None:
                mask = repeated(mask, size)
        return {
            "kind": kind,
            "mask": mask,
            "wavelengths": wavelengths,
            "bands": bands,
            "filters": filters,
            "step": keys.step,
            "shifts": self._per_band(keys.shifts or None, wavelengths),
            "direction": plain(keys.direction or "right", "-"),
        }

    def others(self, wavelengths: np.ndarray | None, bands: int, snapshot_shape: tuple[int, ...]) -> dict[str, Any]:
        """The rest of a camera's fields."""
        values = vars(self.keys) | vars(self.keys.sensor) | vars(self.keys.side or _SideKeys())
        names = [name for key, name in values.items() if isinstance(name, str) and key not in ("kind", "direction")]
        return {
            "sensitivity": self._per_band(self.keys.sensitivity, wavelengths),
            "noise": self.keys.noise,
            "sensor": self._sensor(snapshot_shape),
            "beyond": self.keys.beyond and read_numbers(self.path.parent / self.keys.beyond).values,
            "side": self._side(wavelengths, bands),
            "files": (self.path, *(split_key(self.path.parent / name)[0] for name in names)),
        }

    def _filters(
        self, wavelengths: np.ndarray | None, bands: int | None, size: tuple[int, ...] | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The map, the table and its wavelengths."""
        table: Any = self.keys.filters
        if isinstance(table, str):
            table, wavelengths = read_filters(self.path.parent / table, wavelengths, bands)
        filters = transmissions("the table of filters", checked_array("filters", table, (2,)), self.keys.full_scale)
        source = self.keys.mask
        layout = read_numbers(self.path.parent / source).values if isinstance(source, str) else source
        numbers = checked_array("with a table of filters, the mask", layout, (2,))
        return filter_layout(numbers, len(filters), size), filters, wavelengths

    def _mask(self, bands: int | None) -> np.ndarray:
        source = self.keys.mask
        if isinstance(source, str):
            path, scale = self.path.parent / source, self.keys.full_scale
            return transmissions(source, read_mask(path, bands), white_of(path) if scale is None else scale)
        return transmissions("the mask", checked_array("the mask", source, (2, 3)), self.keys.full_scale)

    def _size(self) -> tuple[int, ...] | None:
        size = self.keys.size
        if size is not None and any(type(length) is not int for length in size):
            raise SnapcubeError(f"size must be two whole numbers, rows and columns, not {size!r:.40}")
        return None if size is None else tuple(size)

    def _wavelengths(self) -> np.ndarray | None:
        source = self.keys.wavelengths
        if isinstance(source, str):
            return read_wavelengths(self.path.parent / source)
        return None if source is None else nanometres(checked_array("wavelengths", source, (1,), float))

    def _per_band(self, source: list | str | None, wavelengths: np.ndarray | None) -> np.ndarray | list | None:
        return read_per_band(self.path.parent / source, wavelengths) if isinstance(source, str) else source

    def _side(self, wavelengths: np.ndarray | None, bands: int) -> SideCamera | None:
        if self.keys.side is None:
            return None
        responses: Any = self.keys.side.responses
        if isinstance(responses, str):
            responses = read_responses(self.path.parent / responses, wavelengths, bands)
        return SideCamera(responses, self.keys.side.transform)  # type: ignore[arg-type]

    def _sensor(self, snapshot_shape: tuple[int, ...]) -> Sensor:
        fields = vars(self.keys.sensor)
        files = {key: self.path.parent / name for key, name in fields.items() if isinstance(name, str)}
        sensor = Sensor(**{key: value for key, value in fields.items() if key not in files})
        shapes = sensor.frame_shapes(snapshot_shape)
        maps = {key: (read_mean_frame if key == "dark" else read_frame)(file, shapes) for key, file in files.items()}
        return replace(sensor, **maps)  # type: ignore[arg-type]
