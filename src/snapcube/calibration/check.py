"""The camera check: what is wrong with a camera, judged by its own frames, and the camera without it.

A correction is fitted to one half of the patches, and kept only if it surely predicts the other half better than
the camera file does. Each patch may have any spectrum, so no lamp can pass for a mistake.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from snapcube.calibration.conditions import saturated, with_rig
from snapcube.calibration.dispersion import fit_dispersion
from snapcube.calibration.findings import misplacements, wrong_step
from snapcube.calibration.fit import Fit
from snapcube.calibration.mosaic import check_mosaic
from snapcube.calibration.orientation import Variant, variants
from snapcube.calibration.placement import MovableMask, Placement
from snapcube.calibration.regression import LARGE_GAIN, Sample, surely_better
from snapcube.calibration.search import MAX_OFFSET, locate
from snapcube.camera import Camera
from snapcube.camera.masks import repeating_cell
from snapcube.camera.recording import as_recorded
from snapcube.errors import SnapcubeError
from snapcube.files.record import record_of
from snapcube.reconstruction.agreement import Agreement

_PREFERENCE = 1.15  # a variant must explain this many times as much as a plainer one
_TOLERANCE = Placement(down=0.5, right=0.5, rotation=2, magnification=2)  # pixels, for errors that gain little


@dataclass(frozen=True)
class Report:
    mistakes: list[str]
    notes: list[str]  # errors within the tolerance
    camera: Camera | None  # with both corrected; None if the mask was not found
    score: float  # the share of what is `scored` that the corrected mask predicts
    undecided: list[str] = field(default_factory=list)  # what these frames cannot tell, and why
    scored: str = "the fine detail"


def check_camera(camera: Camera, frames: Sequence[np.ndarray]) -> Report:
    """Look for a flipped, offset, rotated or magnified mask, a wrong step or direction, saturation and blur."""
    if not len(frames):
        raise SnapcubeError("the check needs at least one frame")
    if len({record_of(frame).region for frame in frames}) > 1:
        raise SnapcubeError("the frames are of different regions of the sensor")
    camera = as_recorded(camera, record_of(frames[0]))
    mistakes: list[str] = []
    notes: list[str] = []
    if (clipped := saturated(camera.sensor, frames)) is not None:
        level, share = clipped
        mistakes.append(f"{share:.1%} of the pixels are saturated at {level:g}, and the camera file does not say so")
        camera = replace(camera, sensor=replace(camera.sensor, saturation=level))
    developed = [camera.sensor.develop(np.asarray(frame)) for frame in frames]
    if len({snapshot.shape for snapshot, _ in developed}) > 1:
        raise SnapcubeError("the frames differ in size")
    candidates = variants(replace(camera, sensitivity=None), developed[0][0].shape)  # the fitted spectra take it in
    plainest = candidates[0].camera
    if not plainest.spread and (cell := repeating_cell(plainest.mask)) is not None and len(cell) * len(cell[0]) > 2:
        found = check_mosaic(replace(plainest, sensitivity=camera.sensitivity), cell, developed)
        mistakes += [*candidates[0].mistakes, *found.mistakes]
        return Report(mistakes, notes, found.camera, found.score, found.undecided, "the contrast between its filters")
    given = Fit(*Sample.halves(plainest, developed), MovableMask(plainest), continuous=True)

    variant, fit, placement, undecided = _find_mask(given, candidates)
    if not fit.is_shown(placement):
        agreement = Agreement(plainest)
        if not any(agreement(*frame).wrong for frame in developed):
            raise SnapcubeError("the frame shows too little of any mask to tell; check with a well-lit scene")
        absent = f"the frame does not show this mask, either way up or within {MAX_OFFSET} pixels of its place"
        return Report([*mistakes, absent], notes, None, 0.0)
    if plainest.spread:
        variant, fit, placement, undecided = _find_dispersion(variant, fit, placement)

    mistakes += variant.mistakes
    for names, finding in misplacements(variant.camera, placement).items():
        beyond = any(abs(getattr(placement, name)) > getattr(_TOLERANCE, name) for name in names)
        without = placement._replace(**dict.fromkeys(names, 0))
        costly = surely_better(fit.errors(placement), fit.errors(without), LARGE_GAIN)
        (mistakes if beyond or costly else notes).append(finding)
    corrected = fit.mask.placed(placement) if any(placement) else variant.camera
    if not np.isclose(max(corrected.shifts), max(camera.shifts)):
        mistakes.append(wrong_step(camera, corrected))
    score = max(1 - float(fit.errors(placement).mean()), 0)
    corrected = replace(corrected, sensitivity=camera.sensitivity)
    corrected, departures = with_rig(corrected, frames)
    return Report(mistakes, notes + departures, corrected, score, [undecided] if undecided else [])


Found = tuple[Variant, Fit, Placement, str]  # and what the frames cannot tell


def _find_mask(given: Fit, candidates: list[Variant]) -> Found:
    """The mask's way round and its placement, but for what lies along a dispersion."""
    variant, fit, start = _located(given, candidates)
    moves, blurs = ["magnification", "rotation", "right", "down"], ["blur_down", "blur_right"]
    if variant.camera.spread:
        moves, blurs = ["magnification", "rotation", "down"], ["blur_down"]
    best = fit.simplified(fit.refined(start, moves + blurs), moves, blurs)
    unmoved = Placement(right=start.right if variant.camera.spread and fit is given else 0)
    if fit is given and best.unblurred() == unmoved:
        return variant, fit, unmoved, ""
    # The blur is not stored, so the correction must hold both with it and without.
    pairs = (best, given.refined(unmoved, blurs)), (best.unblurred(), unmoved)
    if all(surely_better(fit.errors(moved), given.errors(other)) for moved, other in pairs):
        return variant, fit, best.unblurred(), ""
    return candidates[0], given, unmoved, ""


def _find_dispersion(variant: Variant, fit: Fit, across: Placement) -> Found:
    """Uneven shifts also show which way the prism turns."""
    ways = [variant] if variant.camera.step else [variant, variant.reversed()]
    fits = [Fit(fit.training, fit.test, MovableMask(way.camera)) for way in ways]
    chosen, placement, undecided = fit_dispersion(fits, across)
    return ways[fits.index(chosen)], chosen, placement, undecided


def _located(given: Fit, candidates: list[Variant]) -> tuple[Variant, Fit, Placement]:
    """The variant that explains most, and its placement in whole pixels."""
    most, start = locate(given)
    found = candidates[0], given, start
    for candidate in candidates[1:]:
        fit = replace(given, mask=MovableMask(candidate.camera))
        explained, start = locate(fit)
        if explained > _PREFERENCE * most:
            most, found = explained, (candidate, fit, start)
    return found
