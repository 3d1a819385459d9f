"""The camera check: what is wrong with a camera, judged by its own frames, and the camera without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from snapcube.calibration.edges import continued
from snapcube.calibration.evidence import Evidence, surely_better
from snapcube.calibration.findings import misplacements, wrong_step
from snapcube.calibration.fit import Fit
from snapcube.calibration.interpolation import fit_resampling
from snapcube.calibration.orientation import Variant, variants
from snapcube.calibration.placement import MovableMask, Placement, mean_step
from snapcube.calibration.resampling import resampled
from snapcube.calibration.saturation import clipping_level
from snapcube.calibration.search import MAX_OFFSET, locate, locate_bands
from snapcube.calibration.strips import with_fitted_strips
from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.reconstruction.agreement import Agreement
from snapcube.reconstruction.reconstructor import Reconstructor

_PREFERENCE = 1.15  # a variant's vote must beat the plainer one's by this factor
_TIGHT = Placement(0.1, 0.1, 0.2, 0.2, 0.2)
_GRAVE = 0.55  # a correction that leaves only this much of the unexplained detail is never a small one
_LEAST_EVIDENCE = 3  # the gain over chance, in nats summed over patches, that no search finds in noise


@dataclass(frozen=True)
class Report:
    mistakes: list[str]
    notes: list[str]  # errors within the tolerance
    camera: Camera | None  # with both corrected; None if the mask was not found
    score: float  # the share of the frames' fine detail that the mask explains in its best place


def check_camera(camera: Camera, frames: Sequence[np.ndarray]) -> Report:
    """Look for a flipped, offset, rotated or magnified mask, a wrong step or direction, and saturation."""
    if not frames:
        raise SnapcubeError("the check needs at least one frame")
    mistakes: list[str] = []
    notes: list[str] = []
    if (clipped := clipping_level(camera.sensor, frames)) is not None:
        level, share = clipped
        mistakes.append(f"{share:.1%} of the pixels are saturated at {level:g}, and the camera file does not say so")
        camera = replace(camera, sensor=replace(camera.sensor, saturation=level))
    developed = [camera.sensor.develop(np.asarray(frame)) for frame in frames]
    if len({snapshot.shape for snapshot, _ in developed}) > 1:
        raise SnapcubeError("the frames differ in size")
    sensitivity, camera = camera.sensitivity, replace(camera, sensitivity=None)  # the fitted spectra take it in
    candidates = variants(camera, developed[0][0].shape)
    evidence = Evidence(candidates[0].camera, developed)

    variant, fit, best = _best_fit(evidence, candidates)
    shares = fit.shares(best)
    if not surely_better(shares, fit.chance, 0.85, _LEAST_EVIDENCE):
        agreement = Agreement(candidates[0].camera)
        if not any(agreement(*frame).wrong for frame in developed):
            raise SnapcubeError(
                "the frame shows too little of any mask to tell; check with an ordinary, well-lit scene"
            )
        absent = f"the frame does not show this mask, either way up or within {MAX_OFFSET} pixels of its place"
        return Report([*mistakes, absent], notes, None, 0.0)

    tolerance = _tolerance(fit, best)
    placement = fit.simplified(best, tolerance.stretch)
    given = Fit(evidence, MovableMask(candidates[0].camera))
    if not surely_better(fit.shares(placement), given.shares(Placement()), 0.99 if variant is candidates[0] else 0.9):
        variant, fit, placement = candidates[0], given, Placement()
    score = fit.score(fit.shares(placement))
    mask = continued(variant.camera, placement, developed) if any(placement) else fit.mask
    corrected = variant.camera
    if how := fit_resampling(mask, placement, developed):
        placement = Placement(how.down, how.right)
        moved, unknown = resampled(mask, how)
        corrected = replace(corrected, mask=corrected.unturned(moved), filters=None)
        if how.undoes:  # the frames are crisper than the mask, so no blur excuses an offset
            tolerance = tolerance._replace(down=_TIGHT.down)
    elif any(placement):
        corrected, unknown = mask.placed(placement)
    if any(placement):
        corrected = with_fitted_strips(corrected, unknown, developed, Reconstructor)
    mistakes += variant.mistakes
    for fields, finding in misplacements(variant.camera, placement).items():
        serious = any(abs(getattr(placement, name)) > getattr(tolerance, name) for name in fields)
        (mistakes if serious else notes).append(finding)
    if abs(max(corrected.shifts) - max(camera.shifts)) > 1e-3:
        mistakes.append(wrong_step(camera, corrected))
    return Report(mistakes, notes, replace(corrected, sensitivity=sensitivity), score)


def _tolerance(fit: Fit, best: Placement) -> Placement:
    """The largest errors that are no mistake. A real prism blurs the mask, and most along the dispersion."""
    camera = fit.mask.camera
    if not camera.spread or fit.shows_separate_bands(best):
        return _TIGHT
    step = max(mean_step(camera), 1)
    if surely_better(fit.shares(best), fit.smeared_shares(Placement()), _GRAVE):
        return _TIGHT._replace(right=step / 2, stretch=step)
    return Placement(0.5, step, 2, 2, step)


def _best_fit(evidence: Evidence, candidates: list[Variant]) -> tuple[Variant, Fit, Placement]:
    """The variant that the frames favour, and its best placement."""
    best_vote = -1.0
    for candidate in candidates:
        vote, found = locate(evidence, MovableMask(candidate.camera))
        if vote > _PREFERENCE * best_vote:
            best_vote, variant, start = vote, candidate, found
    if variant.camera.spread:
        vote, start = locate_bands(evidence, MovableMask(variant.camera), start)
        if variant.camera.step is None:
            backwards = variant.reversed()
            other_vote, other = locate_bands(evidence, MovableMask(backwards.camera), start)
            variant, start = (backwards, other) if other_vote > 1.03 * vote else (variant, start)
    fit = Fit(evidence, MovableMask(variant.camera))
    return variant, fit, fit.best(start)
