"""Fitting the strips of a moved mask that its file does not describe.

A frame tells how much light passed each of their pixels: the mask times the scene. The scene continues its
surroundings, and the mask takes values like those elsewhere in it. That separates the two, a little better each round.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from snapcube.calibration.evidence import Developed
from snapcube.calibration.passed_light import passed_light
from snapcube.calibration.placement import LEAST_UNKNOWN
from snapcube.calibration.separation import Separation
from snapcube.camera import Camera
from snapcube.camera.sensor import Sensor
from snapcube.camera.validation import MAX_TRANSMISSION
from snapcube.cube import Cube

_ROUNDS = 4
_EXAMPLES = 256  # known pixels that stand for the mask
_COLOUR_BLUR, _STRIP_SAY = 4, 0.03  # pixels, and a strip's weight in its own colour
_CUBE_ERROR = {"filter-array": 0.01, "cassi": 0.06}  # of a reconstructed pixel's brightness
_TINT = 0.4  # the share of a filter's correction that changes its spectrum; the rest scales it


class Reconstructor(Protocol):
    noise: float | None

    def __call__(self, snapshot: np.ndarray) -> Cube: ...


Reconstructors = Callable[..., Reconstructor]  # called with a camera and `check=False`


def with_fitted_strips(
    camera: Camera, unknown: np.ndarray, frames: Sequence[Developed], reconstructors: Reconstructors
) -> Camera:
    """The camera with its turned mask fitted to the frames' mean, as far as it is `unknown`."""
    strips = unknown > LEAST_UNKNOWN
    frame = np.mean([snapshot for snapshot, _ in frames], 0)
    bad = sum((weight == 0 for _, weight in frames if weight is not None), np.zeros(frame.shape)) > 0
    if not 0 < strips.mean() < 0.5 or bad.mean() > 0.5:
        return camera
    frame /= np.abs(frame).max()
    given = replace(camera, noise=None, sensor=Sensor(bad_pixels=bad))
    mask = camera.turned(camera.mask)
    chosen = np.random.default_rng(0).choice(np.flatnonzero(~strips), _EXAMPLES)
    examples = camera.transmission(mask[np.unravel_index(chosen, strips.shape)])
    swings, blank = examples - examples.mean(0), camera.transmission(mask[strips])
    ceiling = max(examples.max(), blank.max()) if blank.shape[1] == 1 else MAX_TRANSMISSION

    values, separation = blank, None
    for _ in range(_ROUNDS):
        reconstruct = reconstructors(_with_values(given, strips, values), check=False)
        cube = camera.turned(reconstruct(frame).data)
        colours, grey = _colours(cube, strips), cube.mean(2).clip(1e-5)
        level = _smoothed(grey, camera)
        separation = separation or Separation(strips, level[strips])
        # From here on, a pixel of the mask is one number: the share that it passes of the scene's colour.
        weights = colours.reshape(len(colours), blank.shape[1], -1).sum(2) / camera.bands
        usual, changes = (blank * weights).sum(1), unknown[strips, None] * (weights @ swings.T)
        spread, brightness, error = changes.var(1) + 1e-9, separation.brightness, _CUBE_ERROR[camera.kind]
        cube[strips] = colours * brightness[:, None]
        noise = np.where(bad, 1e3, (reconstruct.noise or 0) ** 2)
        surplus, doubt = passed_light(given, cube, strips, spread * brightness**2, frame, noise)
        light, doubt = usual * brightness + surplus, doubt + (error * brightness) ** 2
        share = separation(grey, (error * level) ** 2, light, doubt, usual[:, None] + changes)
        tint = unknown[strips, None] * (changes @ swings) / (_EXAMPLES * spread[:, None])
        direction = _TINT * tint + (1 - _TINT) * (blank + 1e-6) / (usual[:, None] + 1e-6)
        values = (blank + direction * (share - usual)[:, None]).clip(0, ceiling)
    return _with_values(camera, strips, values)


def _smoothed(grey: np.ndarray, camera: Camera) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(grey, (0.7, 3) if camera.spread else 0.3).astype(np.float64)


def _colours(cube: np.ndarray, strips: np.ndarray) -> np.ndarray:
    """The spectra around each strip pixel, with a mean of 1."""
    from scipy.ndimage import gaussian_filter

    weighted = cube.clip(0) * np.where(strips, _STRIP_SAY, 1).astype(np.float32)[..., None]
    spectra = gaussian_filter(weighted, (_COLOUR_BLUR, _COLOUR_BLUR, 0))[strips] + 1e-7
    return spectra / spectra.mean(1, keepdims=True)


def _with_values(camera: Camera, strips: np.ndarray, values: np.ndarray) -> Camera:
    """The camera with these transmissions in the strips. A table of filters gains a row for each."""
    if camera.filters is None:
        mask = camera.mask.copy()
        camera.turned(mask)[strips] = values
        return replace(camera, mask=mask)
    numbers = camera.mask.astype(np.int32)
    camera.turned(numbers)[strips] = len(camera.filters) + np.arange(len(values))
    return replace(camera, mask=numbers, filters=np.vstack([camera.filters, values]))
