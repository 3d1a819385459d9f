"""A filter array under a white frame's light, so that its cubes are reflectance from the start.

With w the white and L the lamp's spectrum, each pixel is multiplied by (M L) / w. Vignetting and the pixel's own gain
cancel before any neighbours are mixed, and the frame becomes that of the filters M L looking at the reflectance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.physics.spectra import band_positions
from snapcube.reconstruction.clipping import clipping_level

_WIDE, _NARROW = 20, 5  # pixels over which shading is averaged: across cells, and once the filters are levelled
_DARK_SHARE = 0.02  # of the mean; below it, a ratio is mostly noise
_DEAD = 0.2  # times the pixels around
_ODD, _SURE = 0.25, 9  # how far from those a pixel is dropped: as a share, and in median deviations
_MOST_CLIPPED = 0.02
_MOST_EQUATIONS = 4096
_ROUGHNESS = 2  # of log L, as a random walk over the camera's range
_MISFITS = (0.1, 0.03, 0.01, 0.003, 0.001)  # of the filters' table, among which the white chooses
_FLOOR = 0.1  # of the mean: dimmer filters are no more exact for it
_TINY = 1e-20


class FlatField(NamedTuple):
    camera: Camera  # whose sensor levels each frame, and drops the pixels that the white shows to be bad
    lamp: np.ndarray  # L, with which that camera makes the levelled white
    unlit: np.ndarray  # where the white is dark
    counts: float  # of a raw frame, for 1 in a levelled one


def flat_field(camera: Camera, raw: np.ndarray) -> FlatField:
    """`raw` is the white frame."""
    sensor = camera.sensor
    white, _ = camera.develop(raw)
    bad = np.zeros(white.shape, bool) if sensor.bad_pixels is None else sensor.cut(sensor.bad_pixels, "the map")
    clipped = _clipped(sensor.cut(raw, "the frame"), bad, sensor.saturation)
    good = ~bad & ~clipped
    if white.mean(where=good) <= _TINY + _DARK_SHARE * np.mean(0 if sensor.dark is None else sensor.dark):
        raise SnapcubeError("is dark everywhere")
    counts = float(white.mean(where=good, dtype=np.float64))
    white = white / np.float32(counts)

    lamp, expected = _lamp(camera, white, good)
    ideal = _coverage(camera, lamp)
    shading = _shading(white, expected, good, _NARROW)
    ratio = np.divide(white, expected, out=shading.copy(), where=expected > _DARK_SHARE)
    ratio = np.where(clipped, np.maximum(ratio, shading), ratio)
    unlit = shading < _DARK_SHARE
    bad = bad | (~unlit & (_odd(ratio, shading, expected) | (ratio < _DEAD * shading)))
    if bad.mean() > 0.5:
        raise SnapcubeError("does not look like a white target: most of its pixels are far from their neighbours")
    recorded = np.where(bad, shading, ratio) * expected.clip(_TINY)
    gain = np.divide(ideal, recorded, out=np.zeros_like(white), where=~unlit & (expected > 0))

    peak = float(lamp.max())  # transmissions stay within 0..1
    gain *= (1 if sensor.gain is None else sensor.cut(sensor.gain, "the map")) / np.float32(counts * peak)
    sensor = replace(sensor, gain=gain, bad_pixels=bad if bad.any() else None)
    return FlatField(replace(camera, sensor=sensor), lamp / peak, unlit, counts * peak)


def _clipped(raw: np.ndarray, bad: np.ndarray, saturation: float | None) -> np.ndarray:
    clipped = (raw >= min(clipping_level(raw, bad), np.inf if saturation is None else saturation)) & ~bad
    if clipped.mean() > _MOST_CLIPPED:
        raise SnapcubeError(f"{clipped.mean():.0%} of its pixels are saturated; take it again with a shorter exposure")
    return clipped


def _coverage(camera: Camera, lamp: np.ndarray) -> np.ndarray:
    """M L at each pixel."""
    gains = np.float32(lamp if camera.sensitivity is None else lamp * camera.sensitivity)
    return (camera.mask @ gains if camera.filters is None else (camera.filters @ gains)[camera.mask]).clip(0)


def _shading(white: np.ndarray, expected: np.ndarray, good: np.ndarray, side: int) -> np.ndarray:
    """The local ratio of the two over good pixels. Where there are none, it is the nearest one's."""
    from scipy.ndimage import distance_transform_edt, uniform_filter

    seen, wanted = (uniform_filter(part * good, side, mode="constant") for part in (white, expected))
    shading = seen / wanted.clip(_TINY)
    if (holes := wanted < _DARK_SHARE**2 * wanted.max()).any():
        return shading[tuple(distance_transform_edt(holes, return_distances=False, return_indices=True))]
    return shading


def _odd(ratio: np.ndarray, shading: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Pixels far from the median of those around, which the edge of a shadow is not."""
    deviation = np.abs(ratio - shading)
    shot = np.sqrt(shading.clip(_TINY) / expected.clip(_DARK_SHARE))
    limit = np.maximum(_ODD * shading, _SURE * np.median((deviation / shot)[shading > _DARK_SHARE]) * shot)
    odd = deviation > limit
    around = sliding_window_view(np.pad(ratio, _NARROW // 2, "symmetric"), (_NARROW, _NARROW))[odd]
    odd[odd.copy()] = np.abs(ratio[odd] - np.median(around.reshape(-1, _NARROW**2), 1)) > limit[odd]
    return odd


def _lamp(camera: Camera, white: np.ndarray, good: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """L, and the white without its shading and its pixels' gains: in a table's camera, each filter's own mean."""
    shading = _shading(white, (flat := _coverage(camera, np.ones(camera.bands))) / flat.mean(), good, _WIDE)
    lit = good & (shading > shading.mean() / 2)
    positions = band_positions(camera.wavelengths, camera.bands)
    if camera.filters is None:
        places = np.random.default_rng(0).permutation(np.flatnonzero(lit))[:_MOST_EQUATIONS]
        chosen = np.unravel_index(places, white.shape)
        lamp = _fitted_lamp(camera.transmission(camera.mask[chosen]), white[chosen] / shading[chosen], positions)
        return lamp, _coverage(camera, lamp)
    seen, wanted = (np.bincount(camera.mask[lit], part[lit], len(camera.filters)) for part in (white, shading))
    means, present = seen / wanted.clip(_TINY), np.flatnonzero(wanted)[:_MOST_EQUATIONS]
    lamp = _fitted_lamp(camera.transmission(present), means[present], positions)
    return lamp, np.where((wanted > 0)[camera.mask], means.astype(np.float32)[camera.mask], _coverage(camera, lamp))


def _fitted_lamp(responses: np.ndarray, readings: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The likeliest L for readings = responses L, if log L is a random walk. The misfit has the greatest evidence."""
    from scipy.optimize import least_squares

    order = np.argsort(positions)
    steps = np.diff(np.eye(len(order))[order], axis=0) / (_ROUGHNESS * np.sqrt(np.diff(positions[order]))[:, None])
    errors = np.abs(readings) + _FLOOR * readings.mean()
    logs, fits = np.full(len(order), np.log(readings.sum() / responses.sum())), []
    for misfit in _MISFITS:
        rows, targets = responses / (misfit * errors[:, None]), readings / (misfit * errors)
        fit = least_squares(
            lambda u, rows, targets: np.r_[rows @ np.exp(u) - targets, steps @ u],
            logs,
            lambda u, rows, _: np.vstack([rows * np.exp(u), steps]),
            args=(rows, targets),
            ftol=1e-4,
        )
        logs, occam = fit.x, np.linalg.slogdet(fit.jac.T @ fit.jac)[1] / 2
        fits.append((fit.cost + occam + len(readings) * np.log(misfit), logs))
    return np.exp(min(fits, key=lambda fit: fit[0])[1])
