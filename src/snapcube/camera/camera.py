"""One model for both kinds of camera."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from snapcube.camera.sensor import Sensor
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, naming, shape_text
from snapcube.physics.noise import Noise
from snapcube.physics.optics import Optics

Kind = Literal["cassi", "filter-array"]
DIRECTIONS = ("right", "left", "down", "up")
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

    @staticmethod
    def load(path: str | Path) -> "Camera":
        from snapcube.camera.file import read_camera

        return read_camera(path)

    @staticmethod
    def cassi(mask: ArrayLike, step: float, wavelengths: ArrayLike | None = None, bands: int | None = None) -> "Camera":
        """One rows x columns mask, and a prism that moves band i right by `step * i` pixels."""
        known = None if wavelengths is None else np.asarray(wavelengths, float)
        shifts = tuple(step * band for band in range(bands or (0 if known is None else len(known))))
        return Camera("cassi", np.atleast_3d(np.asarray(mask, np.float32)), shifts, known)

    @staticmethod
    def filter_array(
        mask: ArrayLike, wavelengths: ArrayLike | None = None, filters: ArrayLike | None = None
    ) -> "Camera":
        """A rows x columns x bands mask, or a filters x bands table with the map of which one each pixel has."""
        known = None if wavelengths is None else np.asarray(wavelengths, float)
        table = None if filters is None else np.asarray(filters, np.float32)
        array = np.asarray(mask, np.float32 if table is None else None)
        return Camera("filter-array", array, (0,) * (array if table is None else table).shape[-1], known, filters=table)

    @property
    def bands(self) -> int:
        return len(self.shifts)

    @property
    def spread(self) -> int:
        """How many pixels longer than the scene a snapshot is, along `direction`."""
        return math.ceil(max(self.shifts))

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        return self.mask.shape[0], self.mask.shape[1], self.bands

    @property
    def snapshot_shape(self) -> tuple[int, int]:
        rows, columns, _ = self.cube_shape
        return (rows + self.spread, columns) if self.direction in ("down", "up") else (rows, columns + self.spread)

    def turned(self, array: np.ndarray) -> np.ndarray:
        """A view of a snapshot, cube or mask in which light is dispersed to the right."""
        array = array.swapaxes(0, 1) if self.direction in ("down", "up") else array
        return array[:, ::-1] if self.direction in ("left", "up") else array

    def optics(self, rows: slice = _ALL, columns: slice = _ALL) -> Optics:
        """The optics of the turned scene, or of one tile of it."""
        mask = self.turned(self.mask)[rows, columns]
        mask = mask if self.filters is None else self.filters[mask]
        return Optics(as_batch(mask if self.sensitivity is None else mask * self.sensitivity), self.shifts)

    def capture(self, cube: Cube, noise: Noise | None = None, seed: int | None = None) -> np.ndarray:
        """The snapshot of a scene: the plain sum of its masked and shifted bands, plus `noise` if given."""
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
        return snapshot

    def develop(self, raw: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Check a raw frame and correct it: the float32 snapshot, and weights of 0 or 1 unless all pixels are good."""
        return self.sensor.develop(np.asarray(raw), self.snapshot_shape)


def as_batch(array: np.ndarray) -> torch.Tensor:
    """Rows x columns, with or without bands, as a 1 x bands x rows x columns tensor."""
    return torch.from_numpy(np.require(np.atleast_3d(array), np.float32, ["C", "W"])).permute(2, 0, 1)[None]


def _strips(shape: Sequence[int]) -> list[slice]:
    """Rows never mix, so a large cube goes through in strips of about 16 MB."""
    height = max(2**22 // (shape[1] * shape[2]), 1)
    return [slice(top, top + height) for top in range(0, shape[0], height)]
