"""A CASSI mask's offset along the dispersion, and the prism's step.

A frame holds a copy of the mask for each wavelength, so a moved mask looks like light of another colour. Only two
things tell them apart: where the row of copies begins and ends and, if the bands are separate, where the gaps fall.
A few lines would fit many a wrong step, so both take a lamp that lights many bands.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from snapcube.calibration.fit import Fit
from snapcube.calibration.placement import Placement
from snapcube.calibration.regression import Sample, likely_better, surely_better
from snapcube.calibration.search import MAX_OFFSET
from snapcube.camera import Camera

_MAX_STRETCH = 56  # pixels
_LEAST_STEP = 1.25  # pixels; closer bands leave no gaps, and so fit any narrow spectrum
_GRID = 0.5  # pixels between the offsets, and the stretches, that are tried
_SHORTLIST, _SEARCHED_BANDS = 8, 48
_RIDGE = 1e-4  # of a Gram matrix's greatest value
_FEW_BANDS = 6  # which hold three lines, wherever they fall
_SMEAR = 0.25  # the `blur_right` that fills the gaps between bands
_MOST_MISSED = 0.25  # what light in the gaps may add, over what a correction gains
_OVERFLOW = 2  # steps of stretch; a real prism's end bands spill over by less


class Outcome(NamedTuple):
    fit: Fit
    placement: Placement
    undecided: str = ""  # what the frames cannot tell, and why


@dataclass(frozen=True)
class Streak:
    """The normal equations `G s = c` for the light s at each lag along the dispersion, as all patches have it alike."""

    first: int  # lag
    gram: np.ndarray
    products: np.ndarray

    @staticmethod
    def of(fit: Fit, sample: Sample, placement: Placement) -> "Streak":
        reach, camera = MAX_OFFSET + 2, fit.mask.camera
        lags = np.arange(camera.spread + _stretches(camera).max() + 2 * reach)
        behind = partial(fit.mask.behind, placement._replace(right=-reach))
        patterns = sample.patches.patterns(lambda part: behind(part).mean(3, keepdims=True), lags)
        copies = sample.regressors(patterns).swapaxes(0, 1).reshape(len(lags), -1)
        return Streak(-reach, (copies @ copies.T).astype(float), copies @ sample.details.ravel())

    def solve(self, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spectrum of bands that land at these ... x bands lags, and the energy that it explains."""
        places = lags - self.first
        gram = map_coordinates(self.gram, np.broadcast_arrays(places[..., None], places[..., None, :]), order=1)
        products = map_coordinates(self.products, [places], order=1)
        ridge = _RIDGE * self.gram.max() * np.eye(lags.shape[-1])
        spectrum = np.linalg.solve(gram + ridge, products[..., None])[..., 0]
        return spectrum, (spectrum * products).sum(-1)


def fit_dispersion(fits: Sequence[Fit], across: Placement) -> Outcome:
    """`across`, completed along the dispersion. The first fit has the file's shifts, and any other has rival ones."""
    fit, given = fits[0], across._replace(right=0)
    streak = Streak.of(fit, fit.training, given)
    offset, best = _likeliest(fit, streak, given)
    if _is_narrow(fit, streak, best):
        return Outcome(fit, given, "the step, or an offset along the dispersion: too few bands stand out")
    chosen = fit
    for rival in fits[1:]:
        _, other = _likeliest(rival, streak, given)
        if surely_better(rival.errors(other), chosen.errors(best)):
            chosen, best = rival, other
    plain = chosen.simplified(_least_move(chosen, best, likely_better), ["stretch", "right"])
    if surely_better(chosen.errors(plain), fit.errors(given)) and _has_gaps(chosen, plain, fit, given):
        step = mean_step(chosen.mask.camera, plain)
        sure = all(chosen.beats(plain, plain._replace(right=plain.right + move)) for move in (-step, step))
        return Outcome(chosen, plain, "" if sure else "an offset of whole steps: the end bands are too dark")

    step = mean_step(fit.mask.camera, given)
    offset = _least_move(fit, _smeared(offset), surely_better)
    if chosen is fit and best.stretch > _OVERFLOW * step and fit.beats(_smeared(best), offset):
        return Outcome(fit, given, "whether the step is too small, or light beyond the wavelengths is not blocked")
    if abs(offset.right) > step and fit.beats(offset, _smeared(given)):
        return Outcome(fit, fit.simplified(fit.refined(offset, ["right"]), ["right"]).unblurred())
    return Outcome(fit, given)


def mean_step(camera: Camera, placement: Placement) -> float:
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
        _, energies = streak.solve(offsets[:, None] + stretched.shifts(camera)[bands])
        return [(energies[i], stretched._replace(right=float(offsets[i]))) for i in np.argsort(-energies)[:_SHORTLIST]]

    offset = max([given, *(placement for _, placement in ranked(0))], key=fit.likelihood)
    stretched = sorted(ranked(stretch)[0] for stretch in _stretches(camera).tolist())[-_SHORTLIST:]
    start = max([offset, *(placement for _, placement in stretched)], key=fit.likelihood)
    return offset, fit.refined(start, ["right", "stretch"])


def _least_move(fit: Fit, best: Placement, better: Callable[[np.ndarray, np.ndarray], bool]) -> Placement:
    """Moved back by whole steps for as long as that predicts no worse, as it does where the end bands are dark."""
    step = mean_step(fit.mask.camera, best)
    while abs(best.right) > step / 2:
        nearer = best._replace(right=best.right - float(np.copysign(step, best.right)))
        if better(fit.errors(best), fit.errors(nearer)):
            break
        best = nearer
    return best


def _is_narrow(fit: Fit, streak: Streak, placement: Placement) -> bool:
    """Whether the few brightest bands predict the frames as well as all do."""
    camera = fit.mask.camera
    spectrum, _ = streak.solve(placement.right + placement.shifts(camera))
    brightest = np.argsort(-spectrum)[: min(_FEW_BANDS, camera.bands // 2)]
    few = replace(fit, spectra=np.eye(camera.bands, dtype=np.float32)[brightest])
    return not surely_better(fit.errors(placement), few.errors(placement))


def _has_gaps(fit: Fit, placement: Placement, first: Fit, given: Placement) -> bool:
    """Whether no light lies between the bands so placed, as in a simulation. Behind a real prism much does."""
    streak = Streak.of(fit, fit.test, given)
    lags = placement.right + placement.shifts(fit.mask.camera)
    every_lag = np.arange(np.floor(lags.min()), np.ceil(lags.max()) + 1)
    before, after, most = (streak.solve(each)[1] for each in (given.shifts(first.mask.camera), lags, every_lag))
    sharper = likely_better(fit.errors(placement), fit.errors(_smeared(placement)))
    return sharper and most - after < _MOST_MISSED * (after - before)


def _smeared(placement: Placement) -> Placement:
    return placement._replace(blur_right=_SMEAR)
