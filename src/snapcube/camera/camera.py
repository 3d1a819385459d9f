"""One model for both kinds of camera."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from snapcube.camera.masks import unsheared
from snapcube.camera.mismatch import mismatch
from snapcube.camera.sensor import Sensor
from snapcube.camera.validation import OPPOSITE, band_count, checked_array, checked_fields
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files.stored import check_size, finite_float32, naming, shape_text
from snapcube.physics.noise import Noise
from snapcube.physics.optics import Optics

Kind = Literal["cassi", "filter-array"]
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Camera:
    """A mask, a shift per band and a sensor. Get one from `Camera.load`, `Camera.cassi` or `Camera.filter_array`.

    Arrays are as the sensor sees them. The physics always disperses to the right: `turned` views an array that way.
    """

    kind: Kind
    mask: np.ndarray  # rows x columns x (bands or 1), or with `filters` the rows x columns map of their numbers
    shifts: tuple[float, ...]  # pixels along `direction`; the least is 0
    wavelengths: np.ndarray | None = None
    direction: str = "right"
    filters: np.ndarray | None = None  # filters x bands
    sensitivity: np.ndarray | None = None  # per band
    noise: Noise | None = None  # None if unknown
    sensor: Sensor = field(default_factory=Sensor)
    files: tuple[Path, ...] = field(default=(), compare=False)  # that it was loaded from

    def __post_init__(self) -> None:
        for name, value in checked_fields(self).items():
            object.__setattr__(self, name, value)
        check_size(self.cube_shape)
        check_size(self.snapshot_shape)

    @staticmethod
    def load(path: str | Path) -> "Camera":
        from snapcube.camera.file import read_camera

        return read_camera(path)

    def save(self, path: str | Path, overwrite: bool = False) -> list[Path]:
        """Write a commented camera file with its arrays beside it, and return all their paths."""
        from snapcube.camera.writing import write_camera

        return write_camera(Path(path), self, overwrite)

    @staticmethod
    def cassi(
        mask: ArrayLike,
        step: float | None = None,
        wavelengths: ArrayLike | None = None,
        bands: int | None = None,
        *,
        shifts: ArrayLike | None = None,
        direction: str = "right",
    ) -> "Camera":
        """One mask or one per band, and a prism that moves band i by `step * i` or `shifts[i]` pixels.

        Negative shifts mean the opposite direction. A mask that is already sheared is straightened.

        >>> camera = Camera.cassi(np.eye(4), step=-1.5, bands=3)
        >>> camera.direction, camera.shifts, camera.snapshot_shape
        ('left', (0.0, 1.5, 3.0), (4, 7))
        """
        array = np.atleast_3d(checked_array("the mask", mask, (2, 3)))
        if (step is None) == (shifts is None):
            raise SnapcubeError("a CASSI camera needs either step, in pixels per band, or a list of shifts")
        known = None if wavelengths is None else checked_array("wavelengths", wavelengths, (1,), float)
        moves = None if shifts is None else checked_array("shifts", shifts, (1,), float)
        count = band_count(bands, wavelengths=known, shifts=moves, mask=array[0, 0] if array.shape[2] > 1 else None)
        if moves is None:
            moves = checked_array("step", step, (0,), float) * np.arange(count)
        if moves.min() < moves.max() <= 0:
            moves, direction = -moves, OPPOSITE.get(direction, direction)
        camera = Camera("cassi", array, tuple(moves - moves.min()), known, direction)
        straight = unsheared(camera.turned(camera.mask), camera.shifts)
        return camera if straight is None else replace(camera, mask=camera.unturned(straight))

    @staticmethod
    def filter_array(
        mask: ArrayLike, wavelengths: ArrayLike | None = None, filters: ArrayLike | None = None
    ) -> "Camera":
        """A rows x columns x bands mask, or a filters x bands table with the map of which one each pixel has."""
        known = None if wavelengths is None else checked_array("wavelengths", wavelengths, (1,), float)
        if filters is None:
            array = checked_array("a filter array's mask, without a table of filters,", mask, (3,))
            return Camera("filter-array", array, (0,) * array.shape[2], known)
        table = checked_array("filters", filters, (2,))
        return Camera("filter-array", np.asarray(mask), (0,) * table.shape[1], known, filters=table)

    @property
    def bands(self) -> int:
        return len(self.shifts)

    @property
    def spread(self) -> int:
        """How many pixels longer than the scene a snapshot is, along `direction`."""
        return math.ceil(max(self.shifts))

    @property
    def step(self) -> float | None:
        """Pixels from each band to the next, or None if that varies."""
        step = self.shifts[-1] / max(self.bands - 1, 1)
        return round(step, 9) if np.allclose(self.shifts, step * np.arange(self.bands), 0, 2e-6) else None

    @property
    def vertical(self) -> bool:
        """Whether light is dispersed along the sensor's columns."""
        return self.direction in ("down", "up")

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        return self.mask.shape[0], self.mask.shape[1], self.bands

    @property
    def snapshot_shape(self) -> tuple[int, int]:
        rows, columns, _ = self.cube_shape
        return (rows + self.spread, columns) if self.vertical else (rows, columns + self.spread)

    def turned(self, array: np.ndarray) -> np.ndarray:
        """A view of a snapshot, cube or mask in which light is dispersed to the right."""
        array = array.swapaxes(0, 1) if self.vertical else array
        return array[:, ::-1] if self.direction in ("left", "up") else array

    def unturned(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `turned`."""
        array = array[:, ::-1] if self.direction in ("left", "up") else array
        return array.swapaxes(0, 1) if self.vertical else array

    def transmission(self, entries: np.ndarray) -> np.ndarray:
        """For any pixels of `mask`, the share of each band (or of all bands alike) that is recorded."""
        shares = entries if self.filters is None else self.filters.take(entries, 0)
        return shares if self.sensitivity is None else shares * self.sensitivity

    def optics(self, rows: slice = _ALL, columns: slice = _ALL) -> Optics:
        """The optics of the turned scene, or of one tile of it."""
        return Optics(as_batch(self.transmission(self.turned(self.mask)[rows, columns])), self.shifts)

    def capture(self, cube: Cube, noise: Noise | None = None, seed: int | None = None) -> np.ndarray:
        """The snapshot of a scene: the plain sum of its masked and shifted bands, plus `noise` if given.

        If the sensor has a dark level, the snapshot includes it, as `develop` expects.
        """
        data = cube.resample(self.wavelengths).data
        if data.shape != self.cube_shape:
            raise SnapcubeError(
                f"the cube is {shape_text(data.shape)}, but the camera sees {shape_text(self.cube_shape)}"
            )
        with naming("the cube"):
            scene = self.turned(finite_float32(data))
        frame = torch.cat([self.optics(rows).forward(as_batch(scene[rows])) for rows in _strips(scene.shape)], 2)
        if noise:
            frame = noise.add(frame, None if seed is None else torch.Generator().manual_seed(seed))
        snapshot = np.empty(self.snapshot_shape, np.float32)
        self.turned(snapshot)[:] = frame[0, 0].numpy()
        return self.sensor.with_dark(snapshot)

    def develop(self, raw: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Check a raw frame and correct it: the float32 snapshot, and weights of 0 or 1 unless all pixels are good."""
        snapshot, weight = self.sensor.develop(np.asarray(raw))
        if snapshot.shape != self.snapshot_shape:
            raise SnapcubeError(mismatch(self, snapshot.shape))
        return snapshot, weight


def as_batch(array: np.ndarray) -> torch.Tensor:
    """Rows x columns, with or without bands, as a 1 x bands x rows x columns tensor."""
    array = np.require(np.atleast_3d(array), np.float32, ["C", "W"])
    return torch.from_numpy(array.ravel()).view(array.shape).permute(2, 0, 1)[None]  # ravel drops negative strides


def _strips(shape: Sequence[int]) -> list[slice]:
    """Rows never mix, so a large cube goes through in strips of about 16 MB."""
    height = max(2**22 // (shape[1] * shape[2]), 1)
    return [slice(top, top + height) for top in range(0, shape[0], height)]
