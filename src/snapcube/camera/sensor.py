"""From the sensor's raw frame to the snapshot that the physics describes."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from snapcube.camera.validation import checked_array
from snapcube.cube import as_array
from snapcube.errors import SnapcubeError
from snapcube.files import read_frames
from snapcube.files.raw import Shapes
from snapcube.files.record import record_of, recorded
from snapcube.files.stored import finite_float32, shape_text
from snapcube.physics.orientation import Array
from snapcube.physics.tensors import as_tensor

MAPS = {"dark": "the dark frame", "bad_pixels": "the map of bad pixels", "gain": "the map of gains"}
_PROBE = 7  # pixels between those that show a frame's scale
_STRAY = 0.02  # of them may be out of range
_LEAST_DARK = 16  # counts, from which noise takes no pixel down to half of the level


@dataclass(frozen=True, eq=False)
class Sensor:
    """Corrections to raw frames. There are none by default.

    A frame or a map may cover the whole sensor, its `region` or, as a simulated snapshot does, just the crop.
    """

    crop: tuple[int, ...] | None = None  # top, left, rows, columns
    dark: np.ndarray | float | None = None  # raw counts without light: a frame, or one level
    saturation: float | None = None  # raw values from here up are not trusted
    bad_pixels: np.ndarray | None = None  # a map, not zero where a pixel is never trusted
    _: KW_ONLY
    gain: np.ndarray | None = None  # a map, by which each pixel is multiplied after the dark is taken off
    resolution: tuple[int, ...] | None = None  # rows and columns of the whole sensor
    region: tuple[int, ...] | None = None  # the part of the sensor that is read out, if not all
    bit_depth: int | None = None

    def __post_init__(self) -> None:
        self._check_geometry()
        if self.bit_depth is not None and not 1 <= self.bit_depth <= 32:
            raise SnapcubeError(f"bit_depth must be from 1 to 32, not {self.bit_depth}")
        if self.gain is not None:
            object.__setattr__(self, "gain", checked_array("gain", self.gain, (2,)))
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

    def _check_geometry(self) -> None:
        if self.resolution is not None:
            lengths = checked_array("resolution", self.resolution, (1,), float)
            if len(lengths) != 2 or (lengths % 1).any() or lengths.min() < 1:
                raise SnapcubeError("resolution must be two whole numbers: the sensor's rows and columns")
            object.__setattr__(self, "resolution", tuple(map(int, lengths)))
        outer = self.area
        for key in "region", "crop":
            if getattr(self, key) is not None:
                object.__setattr__(self, key, window := checked_window(key, getattr(self, key)))
                if outer and not _holds(outer, window):
                    raise SnapcubeError(f"the {key}, {window_text(window)}, does not lie within {window_text(outer)}")
                outer = window
        if self.region and not self.crop:
            object.__setattr__(self, "crop", self.region)

    @property
    def area(self) -> tuple[int, ...] | None:
        """The whole sensor as a window."""
        return None if self.resolution is None else (0, 0, *self.resolution)

    @property
    def full_scale(self) -> int | None:
        """The converter's greatest count."""
        return self.bit_depth and 2**self.bit_depth - 1

    def with_bit_depth(self, bits: int) -> "Sensor":
        """Saturated at the converter's greatest count."""
        sensor = replace(self, bit_depth=bits)
        return replace(sensor, saturation=sensor.full_scale)

    def frame_shapes(self, snapshot_shape: tuple[int, ...]) -> Shapes:
        """Those that a raw frame is known to have."""
        shapes = self.resolution or np.asarray(self.dark).shape, self.region and self.region[2:], snapshot_shape
        return list(dict.fromkeys(filter(None, shapes)))

    def develop(self, raw: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Check, crop and correct a frame: the float32 snapshot, and its weights unless all pixels are good."""
        raw = as_array(raw)
        if raw.ndim != 2 or not raw.size:
            raise SnapcubeError(f"a snapshot is one grey frame of rows x columns, not {shape_text(raw.shape)}")
        frame = finite_float32(self.cut(raw, "the frame"))
        self._check_scale(frame[::_PROBE, ::_PROBE])
        snapshot, weight = self.correct(as_tensor(frame))
        if weight is not None and not weight.any():
            raise SnapcubeError(f"every pixel is saturated: the frame is nowhere below {self.saturation:g}")
        return snapshot.numpy(), None if weight is None or weight.all() else weight.numpy()

    def _check_scale(self, probes: np.ndarray) -> None:
        """Refuse counts that this sensor cannot have given: they were saved with more or fewer bits, or corrected."""
        if self.full_scale is None:
            return
        if (probes > 1.5 * self.full_scale).mean() > _STRAY:
            raise SnapcubeError(
                f"reaches {probes.max():g}, far beyond the sensor's {self.bit_depth} bits; "
                "make the camera with the --bit-depth that frames are saved with, or with --flat-fielded"
            )
        dark = 0 if self.dark is None else np.asarray(self.dark)
        level = float(np.median(dark[::_PROBE, ::_PROBE]) if np.ndim(dark) else dark)  # type: ignore[index]
        if level >= _LEAST_DARK and (probes < level / 2).mean() > _STRAY:
            raise SnapcubeError(
                f"falls to {probes.min():g}, far below the dark level of {level:g}; "
                "give the --dark of frames as they are saved, or 0 if they are dark-corrected"
            )

    def correct(self, frame: Tensor) -> tuple[Tensor, Tensor | None]:
        """A cropped frame less the dark level, and each pixel's weight of 0 or 1 if any can be bad."""
        good = None if self.bad_pixels is None else ~self._like(frame, self.bad_pixels, "the map of bad pixels")
        if self.saturation is not None:
            good = frame < self.saturation if good is None else good & (frame < self.saturation)
        snapshot = frame if self.dark is None else frame - self._like(frame, self.dark, "the dark frame")
        snapshot = snapshot if self.gain is None else snapshot * self._like(frame, self.gain, MAPS["gain"])
        return snapshot, None if good is None else good.float()

    def clipped(self, frame: Tensor) -> Tensor | None:
        """Where a cropped frame is saturated, and would otherwise be good."""
        if self.saturation is None:
            return None
        clipped = frame >= self.saturation
        return clipped if self.bad_pixels is None else clipped & ~self._like(frame, self.bad_pixels, "the map")

    def with_dark(self, snapshot: Tensor) -> Tensor:
        """The frame that `correct` turns into this snapshot."""
        if self.gain is not None:
            gain = self._like(snapshot, self.gain, MAPS["gain"])
            snapshot = snapshot / gain.where(gain != 0, torch.inf)
        return snapshot if self.dark is None else snapshot + self._like(snapshot, self.dark, "the dark frame")

    def cut(self, frame: Array, name: str) -> Array:
        """The part of a frame that lies in the crop."""
        shape, crop = tuple(frame.shape[:2]), self.crop or self.area
        if not crop or shape == crop[2:]:
            return frame
        top, left, rows, columns = crop
        if self.region and shape == self.region[2:]:
            top, left = top - self.region[0], left - self.region[1]
        elif self.resolution and shape != self.resolution:
            raise SnapcubeError(
                f"{name} is {shape_text(shape)}, but the camera takes "
                f"{' or '.join(map(shape_text, self.frame_shapes(crop[2:])))}; "
                "for a region of the sensor, make the camera with --region TOP,LEFT,ROWS,COLUMNS"
            )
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


def window_text(window: Sequence[int]) -> str:
    return f"{window[2]} x {window[3]} at row {window[0]}, column {window[1]}"


def _holds(outer: Sequence[int], inner: Sequence[int]) -> bool:
    return all(outer[i] <= inner[i] and inner[i] + inner[i + 2] <= outer[i] + outer[i + 2] for i in (0, 1))


def read_mean_frame(path: str | Path, shapes: Shapes = ()) -> np.ndarray:
    """The mean of a file's frames, which has less noise than any one of them."""
    return mean_frame(read_frames(path, shapes=shapes), path)


def mean_frame(frames: Iterable[np.ndarray], name: str | Path) -> np.ndarray:
    """Of frames that were all taken alike, with their record."""
    first, total, count = next(rest := iter(frames)), np.zeros(()), 0
    for frame in chain([first], rest):
        if frame.shape != first.shape or record_of(frame) != record_of(first):
            raise SnapcubeError(f"{name}: the frames differ in size, region or exposure, so they cannot be averaged")
        total, count = total + frame, count + 1
    return recorded(np.asarray(total / count, np.float32), record_of(first))
