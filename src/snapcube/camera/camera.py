"""The camera that users hold: building, loading and saving one, and taking and developing its snapshots."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from snapcube.camera.file import CameraFile
from snapcube.camera.masks import unsheared
from snapcube.camera.mismatch import mismatch
from snapcube.camera.model import CameraModel
from snapcube.camera.side import SideCamera
from snapcube.camera.validation import band_count, checked_array, checked_word
from snapcube.camera.writing import write_camera
from snapcube.cube import Cube, as_cube, is_batch
from snapcube.errors import SnapcubeError
from snapcube.files import read_frame
from snapcube.files.stored import finite_float32, naming, shape_text
from snapcube.physics.kinds import KINDS
from snapcube.physics.noise import Noise
from snapcube.physics.orientation import OPPOSITE
from snapcube.physics.tensors import as_batch, needs_gradient, torch_defaults

_STRIP = 2**22  # values of a cube that `capture` handles at once


class Camera(CameraModel):
    """Get one from `Camera.load`, `Camera.cassi` or `Camera.filter_array`."""

    @staticmethod
    def load(path: str | Path) -> "Camera":
        """The camera that a TOML file describes. The files that it names are relative to it."""
        with naming(path):
            file = CameraFile(Path(path))
            camera = Camera.of(**file.optics())
            return replace(camera, **file.others(camera.wavelengths, camera.bands, camera.snapshot_shape))

    def save(self, path: str | Path, overwrite: bool = False) -> list[Path]:
        """Write a commented camera file with its arrays beside it, and return all their paths."""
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
        return Camera.of("cassi", mask, wavelengths, bands, step=step, shifts=shifts, direction=direction)

    @staticmethod
    def filter_array(
        mask: ArrayLike, wavelengths: ArrayLike | None = None, filters: ArrayLike | None = None
    ) -> "Camera":
        """A rows x columns x bands mask, or a filters x bands table with the map of which one each pixel has."""
        return Camera.of("filter-array", mask, wavelengths, filters=filters)

    @staticmethod
    def of(
        kind: str,
        mask: Any,
        wavelengths: ArrayLike | None = None,
        bands: int | None = None,
        *,
        filters: Any = None,
        step: float | None = None,
        shifts: ArrayLike | None = None,
        direction: str = "right",
    ) -> "Camera":
        """A camera of any kind, from the values of a camera file's keys."""
        disperses = KINDS[checked_word("kind", kind, KINDS)].disperses
        if disperses and (step is None) == (shifts is None):
            raise SnapcubeError(f"a {kind} camera needs either step, in pixels per band, or a list of shifts")
        if filters is None:
            array = np.atleast_3d(checked_array("the mask", mask, (2, 3) if disperses else (3,)))
            mask = torch.atleast_3d(mask) if needs_gradient(mask) else array
            per_band = {"mask": array[0, 0] if array.shape[2] > 1 or not disperses else None}
        else:
            per_band = {"filters": checked_array("filters", filters, (2,))[0]}
        known = None if wavelengths is None else checked_array("wavelengths", wavelengths, (1,), float)
        moves = None if shifts is None else checked_array("shifts", shifts, (1,), float)
        count = band_count(bands, **per_band, wavelengths=known, shifts=moves)
        if moves is None:
            moves = checked_array("step", step or 0, (0,), float) * np.arange(count)
        if moves.min() < moves.max() <= 0:
            moves, direction = -moves, OPPOSITE.get(direction, direction)
        camera = Camera(kind, mask, tuple(moves - moves.min()), known, direction, filters)
        if not disperses or filters is not None or camera.learned is not None:
            return camera
        straight = unsheared(camera.turned(camera.mask), camera.shifts)
        return camera if straight is None else replace(camera, mask=camera.unturned(straight))

    @torch_defaults()
    def capture(
        self, cube: Cube | ArrayLike | Sequence[Cube], noise: Noise | None = None, seed: int | None = None
    ) -> Any:
        """The snapshot of a scene, or of each of a batch: the sum of its masked and shifted bands, plus any `noise`.

        If the sensor has a dark level, the snapshot includes it, as `develop` expects. It is a tensor if the scene is
        one or a gradient is wanted, and otherwise a NumPy array.
        """
        batch = is_batch(cube)
        scenes: Any = cube if batch else [cube]
        frames = torch.cat([self._frame(scene) for scene in scenes])
        if noise:
            frames = noise.add(frames, None if seed is None else torch.Generator(frames.device).manual_seed(seed))
        snapshots = torch.stack([self.sensor.with_dark(self.unturned(frame[0])) for frame in frames])
        snapshots = snapshots if batch else snapshots[0]
        return snapshots if isinstance(scenes[0], Tensor) or snapshots.requires_grad else snapshots.numpy()

    @torch_defaults()
    def capture_side(self, cube: Cube | ArrayLike, noise: Noise | None = None, seed: int | None = None) -> np.ndarray:
        """The side camera's linear picture of a scene, rows x columns x channels. Without responses it is in colour."""
        picture = as_batch((self.side or SideCamera()).picture(self._scene(cube), self.wavelengths))
        if noise:  # which must not repeat the snapshot's
            picture = noise.add(picture, None if seed is None else torch.Generator().manual_seed(seed + 2**31))
        return picture[0].permute(1, 2, 0).numpy()

    def read_frame(self, path: str | Path) -> np.ndarray:
        """One of this camera's frames, in any format. The camera knows the size of one that has no header."""
        return read_frame(path, self.frame_shapes)

    def develop(self, raw: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Check a raw frame and correct it: the float32 snapshot, and weights of 0 or 1 unless all pixels are good."""
        snapshot, weight = self.sensor.develop(raw)
        if snapshot.shape != self.snapshot_shape:
            raise SnapcubeError(mismatch(self, snapshot.shape))
        return snapshot, weight

    def _scene(self, scene: Any) -> np.ndarray:
        data = as_cube(scene).resample(self.wavelengths).data
        if data.shape != self.cube_shape:
            raise SnapcubeError(
                f"the cube is {shape_text(data.shape)}, but the camera sees {shape_text(self.cube_shape)}"
            )
        with naming("the cube"):
            return finite_float32(data)

    def _frame(self, scene: Any) -> Tensor:
        """Turned, and 1 x 1 x rows x columns. Rows never mix, so a large cube goes through in strips."""
        data = self._scene(scene)
        turned = self.turned(scene) if isinstance(scene, Tensor) else self.turned(data)
        height, strips = max(_STRIP // (turned.shape[1] * self.bands), 1), []
        for top in range(0, len(turned), height):
            rows = slice(top, top + height)
            strip, optics = as_batch(turned[rows]), self.strip(rows)
            strips.append(optics.to(strip.device).forward(strip))
        return torch.cat(strips, 2)
