"""How much light passed some pixels of a mask, given the frame and an estimate of the scene."""

import numpy as np
import torch

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.physics.optics import Optics
from snapcube.physics.subspace import streaks
from snapcube.reconstruction.patches import smooth_spectra

_SPECTRA = 8
_COLOUR_ERROR, _COLOUR_REACH = 0.03, 8  # of the estimate: relative to its brightness, and alike over so many pixels
_MODEL_ERROR = 0.001  # of the frame


def passed_light(
    camera: Camera, cube: np.ndarray, pixels: np.ndarray, variances: np.ndarray, frame: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The light beyond what the camera passes of the turned cube, as a mean over bands, and that estimate's variance.

    It is Wiener's estimate for these turned `pixels`, whose light is expected to be off by `variances`.
    `noise` is the variance of each pixel of the frame.
    Behind a prism, each leaves a streak that must be told from errors in the colours of its whole row.
    """
    residual = camera.turned(frame - camera.capture(Cube(camera.unturned(cube), camera.wavelengths)))
    floor = camera.turned(noise + (_MODEL_ERROR * frame) ** 2 + 1e-10)
    if not camera.spread:
        gain = variances / (variances + floor[pixels] / camera.bands**2)
        return gain * residual[pixels] / camera.bands, (1 - gain) * variances

    passed = (cube * camera.turned(camera.mask)).clip(0) + 1e-7
    tints = _streaks(camera, smooth_spectra(camera.bands, _SPECTRA))
    tints = tints[1:] * _COLOUR_ERROR / np.arange(1, len(tints), dtype=np.float32)[:, None]
    rows, columns = np.nonzero(pixels)
    own = _streaks(camera, passed[pixels] / passed[pixels].mean(1, keepdims=True))
    surplus, doubt = np.zeros((2, len(rows)))
    apart = (np.diff(rows) > 0) | (np.diff(columns) > camera.spread)
    for run in np.split(np.arange(len(rows)), np.flatnonzero(apart) + 1):
        row, first, last = rows[run[0]], columns[run[0]], columns[run[-1]] + camera.spread
        seen = np.arange(max(first - _COLOUR_REACH, 0), min(last + _COLOUR_REACH + 1, residual.shape[1]))
        near = np.arange(max(seen[0] - camera.spread, 0), min(seen[-1] + 1, cube.shape[1]))
        errors = _landed(tints[:, None], near, seen) * (passed[row, near].mean(1, keepdims=True) + 1e-4)
        alike = np.exp(-np.abs(near[:, None] - near) / _COLOUR_REACH, dtype=np.float32)
        effects = _landed(own[run], columns[run], seen)
        expected = effects * variances[run, None]
        covariance = (errors.mT.astype(np.float64) @ alike @ errors).sum(0) + effects.T @ expected
        gain = np.linalg.solve(covariance + np.diag(floor[row, seen]), expected.T).T
        surplus[run], doubt[run] = gain @ residual[row, seen], variances[run] - (gain * expected).sum(1)
    return surplus, doubt.clip(0)


def _streaks(camera: Camera, spectra: np.ndarray) -> np.ndarray:
    return streaks(Optics(torch.ones(1, 1, 1, 1), camera.shifts), torch.from_numpy(spectra.T).float()).numpy()


def _landed(streaks: np.ndarray, starts: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """... x starts x seen: what streaks from these columns of the scene leave in those of the frame."""
    padded = np.pad(streaks, [(0, 0)] * (streaks.ndim - 1) + [(0, 1)])
    lags = (seen - starts[:, None]).clip(-1, streaks.shape[-1])
    return np.take_along_axis(padded, np.expand_dims(lags, tuple(range(streaks.ndim - 2))), -1)
