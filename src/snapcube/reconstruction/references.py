"""Dark and white frames, and the camera that they make of a user's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from snapcube.camera import Camera
from snapcube.camera.recording import as_recorded, covered, with_dark
from snapcube.camera.sensor import mean_frame
from snapcube.camera.validation import checked_array
from snapcube.cube import as_array
from snapcube.curves import read_per_band
from snapcube.errors import SnapcubeError
from snapcube.files import read_frames
from snapcube.files.record import Record, record_of, recorded
from snapcube.files.stored import naming
from snapcube.physics.tensors import as_tensor
from snapcube.reconstruction.flat_field import flat_field
from snapcube.reconstruction.jobs import find_sources
from snapcube.reconstruction.reflectance import Reflectance

Frames = ArrayLike | str | Path  # one or several: as arrays, or a file, folder or glob
_MOST_REFLECTANCE = 1.1


@dataclass(frozen=True, eq=False)
class White:
    """Frames of a target that fills the view, under the scenes' light. Several are averaged.

    `reflectance` is the target's, from 0 to 1: one number, one for each band, or a table over wavelength.
    `exposure` is needed if it differs from the scenes' and the files do not record it, and so is `dark`.
    """

    frames: Frames
    reflectance: ArrayLike | str | Path = 1.0
    exposure: float | None = None
    dark: Frames | None = None


def darkened(camera: Camera, dark: Frames | None) -> Camera:
    """The camera with this dark level, or the mean of these frames, in place of its own."""
    if dark is None:
        return camera
    if not isinstance(dark, str | Path | list | tuple) and as_array(dark).ndim == 0:
        return with_dark(camera, float(as_array(dark)), Record())
    frame = _mean(camera, dark, "the dark frame")
    with naming(_label(dark, "the dark frame")):
        return with_dark(camera, frame, record_of(frame))


class Lighting:
    """What a white makes of a camera, and what is left to do to each of that camera's cubes.

    A filter array is flat-fielded pixel by pixel. With a method for `any_lamp` the lamp becomes part of the filters,
    and nothing is left. Otherwise cubes are divided by the white's, which `solve` makes from a camera and its frame.
    """

    def __init__(
        self,
        camera: Camera,
        white: White,
        exposure: float | None,
        bands: slice,
        any_lamp: bool,
        solve: Callable[[Camera, np.ndarray], Tensor],
    ) -> None:
        own = darkened(camera, white.dark)
        raw = _mean(own, white.frames, "the white frame")
        self._white, self._exposure = record_of(raw), _checked_exposure(exposure)
        self._white = self._white._replace(exposure=_checked_exposure(white.exposure) or self._white.exposure)
        self._typed, self._peak = white.exposure is not None, float(raw.max())
        target = _reflectance(white.reflectance, camera, bands)
        self.counts, self.unlit, self.reflectance = 1.0, None, None
        with naming(_label(white.frames, "the white frame")):
            own = as_recorded(own, self._white)
            self.camera = covered(covered(camera, self._white.region), own.sensor.crop)
            if not camera.physics.disperses and camera.learned is None:
                own, lamp, unlit, self.counts = flat_field(own, raw)
                sensor = replace(self.camera.sensor, gain=own.sensor.gain, bad_pixels=own.sensor.bad_pixels)
                self.camera = replace(own, sensor=sensor)
                if any_lamp:
                    gains = lamp / target * (1 if own.sensitivity is None else own.sensitivity)
                    side = own.side and own.side.under(lamp / target)
                    self.camera = replace(self.camera, sensitivity=gains, side=side)
                    self.unlit = unlit if unlit.any() else None
                    return
            self.reflectance = Reflectance(solve(own, raw).div_(as_tensor(target)), camera.wavelengths)

    def scale(self, raw: np.ndarray, record: Record) -> float:
        """What brings a frame to the white's exposure. One that cannot be compared with the white is refused."""
        white, exposure = self._white, self._exposure or record.exposure
        if white.region and record.region and white.flat_fielded != record.flat_fielded:
            raise SnapcubeError("of the frame and the white, only one is white-balanced already")
        if white.eight_bit != record.eight_bit and (self._peak if record.eight_bit else raw.max()) > 255:
            raise SnapcubeError("of the frame and the white, only one has 8 bits; save both alike")
        if white.gain and record.gain and white.gain != record.gain and not self._typed:
            raise SnapcubeError(
                f"has an analogue gain of {record.gain:g}, and the white {white.gain:g}; "
                "give both exposures, each as its time multiplied by its gain"
            )
        if exposure and white.exposure:
            return white.exposure / exposure
        if self._typed or self._exposure:
            raise SnapcubeError(f"the {'white' if exposure else 'frame'}'s exposure is unknown; give both or neither")
        return 1.0

    def __call__(self, cube: Tensor, camera: Camera) -> Tensor:
        """The reflectance in a turned cube of this camera's, or of a region's. In place, but for a gradient."""
        start = np.subtract((camera.sensor.crop or (0, 0))[:2], (self.camera.sensor.crop or (0, 0))[:2])
        part = tuple(map(slice, start, start + cube.shape[:2]))
        if self.reflectance:
            return self.reflectance(cube, part)
        if self.unlit is not None:
            cube = cube.clone() if cube.requires_grad else cube
            cube[torch.from_numpy(self.unlit[part])] = 0
        return cube

    def identity(self) -> object:
        return self.camera, self._white, self._exposure, self._typed, self.reflectance and vars(self.reflectance)


def _mean(camera: Camera, frames: Frames, name: str) -> np.ndarray:
    if isinstance(frames, str | Path):
        each = (frame for file in find_sources([str(frames)]) for frame in read_frames(file, None, camera.frame_shapes))
        return mean_frame(each, frames)
    if isinstance(frames, list | tuple) and frames and as_array(frames[0]).ndim == 2:
        return mean_frame((recorded(checked_array(name, one, (2,)), record_of(one)) for one in frames), name)
    values = checked_array(name, frames, (2, 3))
    return recorded(values, record_of(frames)) if values.ndim == 2 else mean_frame(values, name)


def _label(frames: Frames, name: str) -> str | Path:
    return frames if isinstance(frames, str | Path) else name


def _checked_exposure(time: float | None) -> float | None:
    if time is not None and not 0 < time < np.inf:
        raise SnapcubeError(f"an exposure must be above 0, not {time:g}")
    return time


def _reflectance(given: ArrayLike | str | Path, camera: Camera, bands: slice) -> np.ndarray:
    """In each of the camera's bands, from values for those that are delivered. A table may be in percent."""
    wavelengths, numbers = camera.wavelengths, np.arange(camera.bands)
    if isinstance(given, str | Path):
        values = read_per_band(Path(given), None if wavelengths is None else wavelengths[bands])
        values = values / (100 if values.min() > _MOST_REFLECTANCE else 1)
    else:
        values = checked_array("the white's reflectance", given, (0, 1)).reshape(-1)
    if len(values) not in (1, len(numbers[bands])):
        raise SnapcubeError(f"the white has {len(values)} reflectances, but the camera {len(numbers[bands])} bands")
    if values.min() <= 0 or values.max() > _MOST_REFLECTANCE:
        wrong = values.min() if values.min() <= 0 else values.max()
        raise SnapcubeError(f"the white's reflectance must be above 0 and at most 1, as in 0.95, not {wrong:g}")
    return np.interp(numbers, numbers[bands], np.broadcast_to(values, len(numbers[bands]))).astype(np.float32)
