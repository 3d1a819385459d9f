"""Which resampling of a mask the frames show."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from snapcube.calibration.descent import descend
from snapcube.calibration.evidence import Developed, Evidence, misfit, surely_better, unexplained
from snapcube.calibration.placement import MovableMask, Placement
from snapcube.calibration.resampling import Resampling, resampled
from snapcube.camera import Camera
from snapcube.camera.validation import MAX_TRANSMISSION

_WINDOW = 320  # pixels of a larger mask that the fit looks at
_PROBES = {"down": 0.004, "right": 0.004, "sharpness": 0.03}
_DEPTHS = (0.5, 1, 3, 4)
_SLIGHT_WARP = 0.3  # pixels of turn or growth, which may only make up for the wrong interpolation
_NEARLY = {"sharpness": 0.4, "down": 0.015, "right": 0.015}  # a round number
_SCAN = np.arange(-5, 6) / 8  # pixels


def fit_resampling(mask: MovableMask, placement: Placement, frames: Sequence[Developed]) -> Resampling | None:
    """None unless some resampling by a plain offset does surely better than the usual averaging at this placement."""
    if placement.stretch or max(abs(placement.turn), abs(placement.growth)) > _SLIGHT_WARP:
        return None
    cut = _brightest_window(mask.camera, frames)
    camera, placed = replace(mask.camera, mask=cut(mask.camera.mask)), mask.placed(placement)[0]
    mask = mask if camera.cube_shape == mask.camera.cube_shape else MovableMask(camera)
    evidence = Evidence(camera, [(cut(frame), None if weight is None else cut(weight)) for frame, weight in frames])
    averaged = unexplained(evidence.residuals(evidence.patterns(replace(placed, mask=cut(placed.mask)))))

    @cache
    def residuals(how: Resampling) -> np.ndarray:
        moved = camera.unturned(resampled(mask, how)[0])
        return evidence.residuals(evidence.patterns(replace(camera, mask=moved, filters=None)))

    def shares(how: Resampling) -> np.ndarray:
        return unexplained(residuals(how))

    def least(how: Resampling, **choices: Sequence[Any]) -> Resampling:
        tries = (how._replace(**dict(zip(choices, values, strict=True))) for values in product(*choices.values()))
        return min([how, *tries], key=lambda each: misfit(shares(each)))

    def fitted(how: Resampling) -> Resampling:
        how = least(how, sharpness=(0, 1, 2), bounds=bounds)
        return descend(residuals, least(how, depth=_DEPTHS) if how.undoes else how, _PROBES)

    bounds = [(0, MAX_TRANSMISSION), (0, 1), (-float(camera.transmission(camera.mask).max()) / 5, MAX_TRANSMISSION)]
    moved = fitted(Resampling(placement.down, placement.right))
    undone = least(moved._replace(undoes=True), sharpness=(0, 1), bounds=bounds[:2])
    for name in ("down", "right"):  # moving a blurred file fits best at the wrong offset
        undone = least(undone, **{name: (round(2 * getattr(moved, name)) / 2 + _SCAN).tolist()})
    best = min(moved, fitted(undone), key=lambda how: misfit(shares(how)))
    if not surely_better(shares(best), averaged, 0.95 if best.undoes else 0.99):
        return None
    free = dict(_PROBES)
    for name, unit in (("sharpness", 1), ("down", 0.5), ("right", 0.5)):
        value = round(getattr(best, name) / unit) * unit
        plainer = best._replace(**{name: value})
        if abs(value - getattr(best, name)) < _NEARLY[name] and not surely_better(shares(best), shares(plainer), 0.995):
            best = plainer
            del free[name]
    best = descend(residuals, best, free) if free else best
    return least(best, thorough=[True], depth=[best.depth, 1]) if best.undoes else best


def _brightest_window(camera: Camera, frames: Sequence[Developed]) -> Callable[[np.ndarray], np.ndarray]:
    """What cuts a large mask or frame to size. Dispersion ties a row's pixels together, so CASSI keeps whole rows."""
    light = np.sum([camera.turned(frame if weight is None else frame * weight) for frame, weight in frames], 0)
    rows = _brightest(light.sum(1))
    columns = slice(None) if camera.spread else _brightest(light[rows].sum(0))
    return lambda array: camera.unturned(camera.turned(array)[rows, columns])


def _brightest(light: np.ndarray) -> slice:
    start = int(np.convolve(light, np.ones(min(_WINDOW, len(light))), "valid").argmax())
    return slice(start, start + _WINDOW)
