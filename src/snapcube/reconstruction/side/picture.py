"""A side camera's picture, and how it looks on another grid of pixels.

A transform is a 3 x 3 matrix from (column, row, 1) on that grid to the picture's.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from snapcube.camera.side import MOST_CHANNELS
from snapcube.cube import as_array
from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, naming, shape_text

LEAST_SIDE = 32  # pixels, of the picture and of the cube
_PILE = 4  # pixels at a channel's greatest value, which show that it clips there
_NEARLY = 0.98  # of that value: compression and demosaicing scatter clipped pixels a little
_REACH = 6  # pixels that interpolation needs beyond its edge
_FINER = 1.3  # a picture with this many pixels to one of the grid's is averaged, not sampled
_FLAW, _TOLERATED = 50, 0.3  # a clipped pixel counts as this many outside; the share outside that a pixel may have
_STRIP = 256  # rows
_NYQUIST = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1]) / 256  # taps with a response of sin^8(pi f)
_NYQUIST_LOSS = 0.75  # of that detail, half way between two pixels


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # rows x columns x channels
    clipped: np.ndarray | None  # rows x columns, 1 where any channel is
    white: float  # the value that stands for 1
    gamma: float | None = 1  # the power that makes it linear, or None for sRGB

    @staticmethod
    def of(values: Any) -> "Picture":
        """From rows x columns, with channels last or first."""
        pixels = np.atleast_3d(array := as_array(values))
        pixels = np.moveaxis(pixels, 0, 2) if len(pixels) <= MOST_CHANNELS else pixels
        if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= MOST_CHANNELS or min(pixels.shape[:2]) < LEAST_SIDE:
            raise SnapcubeError(
                f"the side picture is {shape_text(array.shape)}, but must be at least {LEAST_SIDE} x {LEAST_SIDE}, "
                f"with 1 to {MOST_CHANNELS} channels"
            )
        with naming("the side picture"):
            pixels = pixels if pixels.dtype in (np.uint8, np.uint16) else finite_float32(pixels)
        planes = [plane for plane in cv2.split(np.ascontiguousarray(pixels)) if plane.min() < plane.max()]  # no alpha
        if not planes:
            raise SnapcubeError("the side picture is blank")
        if all(np.array_equal(planes[0], plane) for plane in planes[1:]):  # grey, saved as RGB
            planes = planes[:1]
        tops = [float(plane.max()) for plane in planes]
        flags = [p >= _NEARLY * top for p, top in zip(planes, tops, strict=True) if np.count_nonzero(p == top) >= _PILE]
        white = (
            255 if pixels.dtype == np.uint8 else next((top for top in (1, 255, 65535) if max(tops) <= top), max(tops))
        )
        pixels = pixels if len(planes) == pixels.shape[2] else np.dstack(planes)
        return Picture(pixels, np.any(flags, 0).view(np.uint8) if flags else None, white)

    def seen(self, transform: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """In linear shares of white on a grid of this shape, and which pixels lie inside it and are not clipped."""
        values, valid = np.empty((*shape[:2], self.pixels.shape[2]), np.float32), np.empty(shape[:2], bool)
        for top in range(0, shape[0], _STRIP):
            rows = slice(top, top + _STRIP)
            values[rows], valid[rows] = self._strip(transform @ moved(0, top), *valid[rows].shape)
        return values, valid

    def _strip(self, transform: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
        corners = (transform @ [[-1, columns, -1, columns], [-1, -1, rows, rows], [1, 1, 1, 1]])[:2]
        ends = np.array(self.pixels.shape[1::-1])
        left, top = start = (corners.min(1) - _REACH).clip(0, ends - 1).astype(int)
        right, bottom = (corners.max(1) + _REACH).clip(start + 1, ends).astype(int)
        window, transform = np.s_[top:bottom, left:right], moved(-left, -top) @ transform
        values, flaws = self._linear(self.pixels[window]), np.zeros((bottom - top, right - left), np.float32)
        if self.clipped is not None:
            np.multiply(self.clipped[window], _FLAW, out=flaws)

        pitch = abs(np.linalg.det(transform)) ** 0.5
        samples = 2 if pitch > _FINER else 1  # along each side of a pixel
        if 1 < (excess := int(pitch / samples)) <= min(flaws.shape):
            values, flaws = binned(values, excess), binned(flaws, excess)
            transform = np.linalg.inv(scaled(excess)) @ transform
        matrix, size = (transform @ scaled(1 / samples))[:2], (samples * columns, samples * rows)
        quick, sharp = (cv2.WARP_INVERSE_MAP | kernel for kernel in (cv2.INTER_LINEAR, cv2.INTER_LANCZOS4))
        flags = sharp if samples == 1 and (matrix % 1).any() else quick
        values = cv2.warpAffine(values, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
        flaws = cv2.warpAffine(flaws, matrix, size, flags=quick, borderValue=1)
        return np.atleast_3d(binned(values, samples)), binned(flaws, samples) < _TOLERATED

    def _linear(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8:
            return cv2.LUT(values, decoded(np.arange(256, dtype=np.float32) / 255, self.gamma))
        return decoded(np.multiply(values, 1 / self.white, dtype=np.float32), self.gamma)


def softening(transform: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Taps across and down that take from the grid's finest detail what a picture sampled between its pixels lacks."""
    places = transform[:2] @ np.vstack([np.linspace(0, shape[1::-1], 97).round().T, np.ones(97)])
    pitches = np.square(transform[:2, :2])
    losses = _NYQUIST_LOSS * np.square(np.sin(np.pi * places)).mean(1) @ pitches / pitches.sum(0).clip(1) ** 2
    across, down = (np.eye(len(_NYQUIST))[len(_NYQUIST) // 2] - loss * _NYQUIST for loss in losses)
    return across, down


def decoded(values: np.ndarray, gamma: float | None) -> np.ndarray:
    """By a power, or else by IEC 61966-2-1."""
    if gamma is None:
        return np.where(values > 0.04045, ((values.clip(0) + 0.055) / 1.055) ** 2.4, values / 12.92)
    return values if gamma == 1 else values.clip(0) ** gamma


def encoded(values: np.ndarray, gamma: float | None) -> np.ndarray:
    if gamma is None:
        return np.where(values > 0.0031308, 1.055 * values.clip(0) ** (1 / 2.4) - 0.055, 12.92 * values)
    return decoded(values, 1 / gamma)


def binned(image: np.ndarray, side: int) -> np.ndarray:
    """The means of whole squares of this side. `scaled(side)` takes their places to the image's."""
    if side == 1:
        return image
    rows, columns = (length // side for length in image.shape[:2])
    means = cv2.resize(image[: rows * side, : columns * side], (columns, rows), interpolation=cv2.INTER_AREA)
    return means.reshape(rows, columns, *image.shape[2:])


def blurred(image: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), deviation).reshape(image.shape)


def moved(right: float, down: float) -> np.ndarray:
    return np.array([[1.0, 0, right], [0, 1, down], [0, 0, 1]])


def scaled(across: float, down: float | None = None) -> np.ndarray:
    """About the outer corner of the first pixel."""
    return moved(-0.5, -0.5) @ np.diag([across, down or across, 1]) @ moved(0.5, 0.5)
