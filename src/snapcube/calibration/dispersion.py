"""A CASSI mask's offset along the dispersion, and the prism's step.

A frame holds a copy of the mask for each wavelength, so a moved mask looks like light of another colour. Only two
things tell them apart: where the row of copies begins and ends and, if the bands are separate, where the gaps fall.
A few lines would fit many a wrong step, so both take a lamp that lights many bands.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapcube.calibration.fit import Fit
from snapcube.calibration.placement import Placement
from snapcube.calibration.regression import LEAST_GAIN, Sample, likely_better, surely_better
from snapcube.calibration.search import MAX_OFFSET
from snapcube.calibration.streak import Streak
from snapcube.camera import Camera

_MAX_STRETCH, _MARGIN = 56, 4  # pixels
_LEAST_STEP = 1.25  # pixels; closer bands leave no gaps, and so fit any narrow spectrum
_GRID = 0.5  # pixels between the offsets, and the stretches, that are tried
_SHORTLIST, _SEARCHED_BANDS = 8, 48
_FEW_LAGS = 7  # hold three lines, which one number may align by chance; two numbers may align twice as many
_SMEAR = 0.25  # the `blur_right` that fills the gaps between bands
_MOST_MISSED = 0.25  # what light in the gaps may add, over what a correction gains
_CLEAR_GAPS = 0.9  # of what bands explain, the most that light between them may if they barely move
_SLIGHT_GAIN = 0.05  # that bands must make if they barely move
_FEWEST_BANDS = 10  # fewer can be laid on the peaks of a continuous spectrum
_OVERFLOW = 2  # steps of stretch; a real prism's end bands spill over by less


class Outcome(NamedTuple):
    fit: Fit
    placement: Placement
    undecided: str = ""  # what the frames cannot tell, and why


def fit_dispersion(fits: Sequence[Fit], across: Placement) -> Outcome:
    """`across`, completed along the dispersion. The first fit has the file's shifts, and any other has rival ones."""
    fit, given, camera = fits[0], across._replace(right=0), fits[0].mask.camera
    streak, test = (_streak(fit, sample, given) for sample in (fit.training, fit.test))
    narrow = Outcome(fit, given, "the step, or an offset along the dispersion: too few bands stand out")
    if not _is_broad(streak, test, _FEW_LAGS):
        return narrow
    offset, best = _likeliest(fit, streak, given)
    candidates = [(fit, best), (fit, offset)] if fit.beats(best, offset) else [(fit, offset)]
    for rival in fits[1:]:
        _, other = _likeliest(rival, streak, given)
        if surely_better(rival.errors(other), fit.errors(best)):
            candidates.insert(0, (rival, other))

    for chosen, found in candidates if camera.bands >= _FEWEST_BANDS else ():  # separate bands, as in a simulation
        found = chosen.simplified(_least_move(chosen, found, likely_better), ["stretch", "right"])
        if not (_beats_file(chosen, found, fit) and _has_gaps(chosen, found, test.explained(given.shifts(camera)))):
            continue
        few = int(np.clip(camera.bands // 2, _FEW_LAGS, 2 * _FEW_LAGS))
        if (found.stretch or chosen is not fit) and not _is_broad(streak, test, few):
            return narrow
        step = _step(chosen.mask.camera, found)
        sure = all(chosen.beats(found, found._replace(right=found.right + move)) for move in (-step, step))
        return Outcome(chosen, found, "" if sure else "an offset of whole steps: the end bands are too dark")

    step = _step(camera, given)  # a continuous spectrum, as behind a real prism
    offset = _least_move(fit, _smeared(offset), surely_better)
    if best.stretch > _OVERFLOW * step and fit.beats(_smeared(best), offset):
        return Outcome(fit, given, "whether the step is too small, or light beyond the wavelengths is not blocked")
    if abs(offset.right) > step and fit.beats(offset, _smeared(given)):
        return Outcome(fit, fit.simplified(fit.refined(offset, ["right"]), ["right"]).unblurred())
    return Outcome(fit, given)


def _streak(fit: Fit, sample: Sample, placement: Placement) -> Streak:
    """Over every lag that the search can reach from this placement."""
    camera, margin = fit.mask.camera, MAX_OFFSET + _MARGIN
    lags = np.arange(camera.spread + int(_stretches(camera).max()) + 2 * margin)
    ahead = replace(sample.patches, lefts=sample.patches.lefts + margin)
    copies = ahead.patterns(lambda part: fit.mask.behind(placement, part).mean(3, keepdims=True), lags)
    return Streak(sample, copies, placement.right - margin)


def _step(camera: Camera, placement: Placement) -> float:
    return placement.shifts(camera).max() / (camera.bands - 1)


def _stretches(camera: Camera) -> np.ndarray:
    """From the least step to twice the file's."""
    least = min(_LEAST_STEP * (camera.bands - 1) - max(camera.shifts), 0)
    return np.arange(int(max(least, -_MAX_STRETCH)), min(camera.spread, _MAX_STRETCH) + _GRID, _GRID)


def _likeliest(fit: Fit, streak: Streak, given: Placement) -> tuple[Placement, Placement]:
    """The best placement without a stretch, and with one. The streak shortlists, and each patch's spectrum chooses."""
    camera, offsets = fit.mask.camera, np.arange(-MAX_OFFSET, MAX_OFFSET + _GRID, _GRID)
    bands = np.linspace(0, camera.bands - 1, min(camera.bands, _SEARCHED_BANDS)).round().astype(int)

    def ranked(stretch: float) -> list[tuple[float, Placement]]:
        stretched = given._replace(stretch=stretch)
        energies = streak.explained(offsets[:, None] + stretched.shifts(camera)[bands])
        return [(energies[i], stretched._replace(right=float(offsets[i]))) for i in np.argsort(-energies)[:_SHORTLIST]]

    offset = min([given, *(placement for _, placement in ranked(0))], key=fit.misfit)
    stretched = sorted(ranked(stretch)[0] for stretch in _stretches(camera).tolist())[-_SHORTLIST:]
    start = min([offset, *(placement for _, placement in stretched)], key=fit.misfit)
    offset = fit.refined(offset, ["right"])
    mirrored = offset._replace(right=2 * round(offset.right) - offset.right)  # which shares out each band much alike
    return min(offset, mirrored, key=fit.misfit), fit.refined(start, ["right", "stretch"])


def _least_move(fit: Fit, best: Placement, better: Callable[[np.ndarray, np.ndarray], bool]) -> Placement:
    """Moved back by whole steps for as long as that predicts no worse, as it does where the end bands are dark."""
    step = _step(fit.mask.camera, best)
    while abs(best.right) > step / 2:
        nearer = best._replace(right=best.right - float(np.copysign(step, best.right)))
        if better(fit.errors(best), fit.errors(nearer)):
            break
        best = nearer
    return best


def _is_broad(training: Streak, test: Streak, lags: int) -> bool:
    """Whether the rest of the streak, beyond its brightest lags, helps to predict the test patches."""
    profile = training.profile()
    brightest = np.argsort(-profile)[:lags]
    profile[brightest] = 0
    few, rest = test.copies[:, brightest], profile[None].astype(np.float32) @ test.copies
    return surely_better(test.sample.errors(np.hstack([few, rest])), test.sample.errors(few))


def _beats_file(fit: Fit, placement: Placement, file: Fit) -> bool:
    """Even if the mask is softer than the file's, which looks much like an offset of part of a pixel."""
    given, errors = placement._replace(right=0, stretch=0), fit.errors(placement)
    if not surely_better(errors, file.errors(given)):
        return False
    soft = file.errors(file.refined(given, ["blur_right"]))
    return surely_better(errors, soft, _SLIGHT_GAIN if _is_slight(fit.mask.camera, placement) else LEAST_GAIN)


def _has_gaps(fit: Fit, placement: Placement, before: np.ndarray) -> bool:
    """Whether no light lies between the bands so placed, as in a simulation. Behind a real prism much does.

    `before` is the energy that the file's bands explain.
    """
    camera = fit.mask.camera
    streak, lags = _streak(fit, fit.test, placement), np.sort(placement.right + placement.shifts(camera))
    between = np.r_[lags[0], (lags[:-1] + lags[1:]) / 2, lags[-1]]
    after, anywhere = streak.explained(lags), streak.explained(np.arange(lags[0] - 1, lags[-1] + 2))
    return bool(
        (not placement.stretch or _step(camera, placement) >= _LEAST_STEP)
        and anywhere - after < _MOST_MISSED * (after - before)
        and (not _is_slight(camera, placement) or streak.explained(between) < _CLEAR_GAPS * after)
        and surely_better(streak.errors(lags), streak.errors(between))
        and likely_better(fit.errors(placement), fit.errors(_smeared(placement)))
    )


def _is_slight(camera: Camera, placement: Placement) -> bool:
    """Whether both end bands move by less than half a step, which is as far as a real band's light spills over."""
    moves = np.abs([placement.right, placement.right + placement.stretch])
    return bool(moves.any() and moves.max() < _step(camera, placement) / 2)


def _smeared(placement: Placement) -> Placement:
    return placement._replace(blur_right=_SMEAR)
