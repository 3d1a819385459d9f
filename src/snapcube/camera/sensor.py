"""From the sensor's raw frame to the snapshot that the physics describes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from snapcube.camera.validation import checked_array
from snapcube.cube import as_array
from snapcube.errors import SnapcubeError
from snapcube.files import count_frames, read_frames
from snapcube.files.stored import finite_float32, shape_text
from snapcube.physics.orientation import Array
from snapcube.physics.tensors import as_tensor


@dataclass(frozen=True, eq=False)
class Sensor:
    """Corrections to raw frames. There are none by default.

    A frame or a map may cover the whole sensor or, as a simulated snapshot does, just the crop.
    """

    crop: tuple[int, ...] | None = None  # top, left, rows, columns
    dark: np.ndarray | float | None = None  # raw counts without light: a frame, or one level
    saturation: float | None = None  # raw values from here up are not trusted
    bad_pixels: np.ndarray | None = None  # a map, not zero where a pixel is never trusted

    def __post_init__(self) -> None:
        if self.crop is not None:
            object.__setattr__(self, "crop", checked_window("crop", self.crop))
        if self.dark is not None:
            object.__setattr__(self, "dark", checked_array("dark", self.dark, (0, 2)))
        if self.bad_pixels is not None:
            bad = checked_array("bad_pixels", self.bad_pixels, (2,)) != 0
            if self.cut(bad, "the map of bad pixels").mean() > 0.5:
                raise SnapcubeError("bad_pixels marks most pixels as bad; it must be 0 where a pixel is good")
            object.__setattr__(self, "bad_pixels", bad)
        floor = 0.0 if self.dark is None else float(np.mean(self.dark))
        if self.saturation is not None and not checked_array("saturation", self.saturation, (0,)) > floor:
            raise SnapcubeError(f"saturation must be above the dark level of {floor:g}, not {self.saturation:g}")

    def develop(self, raw: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Check, crop and correct a frame: the float32 snapshot, and its weights unless all pixels are good."""
        raw = as_array(raw)
        if raw.ndim != 2 or not raw.size:
            raise SnapcubeError(f"a snapshot is one grey frame of rows x columns, not {shape_text(raw.shape)}")
        snapshot, weight = self.correct(as_tensor(finite_float32(self.cut(raw, "the frame"))))
        if weight is not None and not weight.any():
            raise SnapcubeError(f"every pixel is saturated: the frame is nowhere below {self.saturation:g}")
        return snapshot.numpy(), None if weight is None or weight.all() else weight.numpy()

    def correct(self, frame: Tensor) -> tuple[Tensor, Tensor | None]:
        """A cropped frame less the dark level, and each pixel's weight of 0 or 1 if any can be bad."""
        good = None if self.bad_pixels is None else ~self._like(frame, self.bad_pixels, "the map of bad pixels")
        if self.saturation is not None:
            good = frame < self.saturation if good is None else good & (frame < self.saturation)
        snapshot = frame if self.dark is None else frame - self._like(frame, self.dark, "the dark frame")
        return snapshot, None if good is None else good.float()

    def clipped(self, frame: Tensor) -> Tensor | None:
        """Where a cropped frame is saturated, and would otherwise be good."""
        if self.saturation is None:
            return None
        clipped = frame >= self.saturation
        return clipped if self.bad_pixels is None else clipped & ~self._like(frame, self.bad_pixels, "the map")

    def with_dark(self, snapshot: Tensor) -> Tensor:
        """The frame that `correct` turns into this snapshot."""
        return snapshot if self.dark is None else snapshot + self._like(snapshot, self.dark, "the dark frame")

    def cut(self, frame: Array, name: str) -> Array:
        """The part of a frame that lies in the crop."""
        if self.crop is None or frame.shape[:2] == self.crop[2:]:
            return frame
        top, left, rows, columns = self.crop
        if top + rows > frame.shape[0] or left + columns > frame.shape[1]:
            raise SnapcubeError(
                f"{name} is {shape_text(frame.shape)}, too small for "
                f"the crop of {rows} x {columns} at row {top}, column {left}"
            )
        return frame[top : top + rows, left : left + columns]

    def _like(self, frame: Tensor, values: np.ndarray | float, name: str) -> Tensor:
        """A level or a map, as it applies to a cropped frame."""
        array = np.asarray(values)
        if array.ndim and (array := self.cut(array, name)).shape != frame.shape:
            raise SnapcubeError(f"the snapshot is {shape_text(frame.shape)}, but {name} is {shape_text(array.shape)}")
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(frame.device)


def checked_window(name: str, values: object) -> tuple[int, ...]:
    """Top, left, rows and columns of a rectangle of pixels."""
    numbers = checked_array(name, values, (1,), float)
    if len(numbers) != 4 or (numbers % 1).any() or numbers.min() < 0 or numbers[2:].min() < 1:
        raise SnapcubeError(f"{name} must be four whole numbers: top and left, counted from 0, then rows and columns")
    return tuple(map(int, numbers))


def read_mean_frame(path: str | Path) -> np.ndarray:
    """The mean of a file's frames, which has less noise than any one of them."""
    return np.asarray(sum(read_frames(path)) / count_frames(path))
