"""Fitting a mask's placement to a small part of a pixel."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from snapcube.calibration.descent import descend
from snapcube.calibration.evidence import Evidence, misfit, surely_better, unexplained
from snapcube.calibration.placement import MovableMask, Placement, mean_step

_PROBE, _NEGLIGIBLE, _RIVALRY = 0.02, 0.03, 2.5  # pixels


class Fit:
    """One way up of a mask, against the evidence."""

    def __init__(self, evidence: Evidence, mask: MovableMask) -> None:
        self.evidence, self.mask = evidence, mask
        self.residuals = cache(lambda placement: evidence.residuals(self._patterns(placement)))
        self.chance = evidence.chance(self._patterns(Placement()))

    def shares(self, placement: Placement) -> np.ndarray:
        return unexplained(self.residuals(placement))

    def score(self, shares: np.ndarray) -> float:
        """The share of the detail that is explained, beyond chance."""
        return max(1 - shares.mean() / self.chance.mean(), 0.0)

    def best(self, start: Placement) -> Placement:
        """The best placement near `start`.

        A smear that ends short of the first or last band shows only that the scene has no light there.
        """
        found = self._best_of_all(start)
        slack = mean_step(self.mask.camera)
        inside = found.stretch < -slack and -slack < found.right < slack - found.stretch
        return (
            self._unstretched(found._replace(right=0, stretch=0))
            if inside and not self.shows_separate_bands(found)
            else found
        )

    def _unstretched(self, start: Placement) -> Placement:
        return self.refined(self._least(_along(start)), ["down", "right", "turn", "growth"])

    def _best_of_all(self, start: Placement) -> Placement:
        free = [name for name in Placement._fields if self.mask.camera.spread or name != "stretch"]
        found = self.refined(start, free)
        if not self.mask.camera.spread:
            return found
        # Along the dispersion, many offsets print nearly the same pattern, and so does a slight stretch.
        rival = self._least(_along(found if abs(found.stretch) > _RIVALRY else found._replace(stretch=0)))
        if np.abs(np.subtract(rival, found)).max() < 0.15:
            return found
        return self._least([found, self.refined(rival, free)])

    def shows_separate_bands(self, best: Placement) -> bool:
        """Whether the frames hold distinct copies of the mask, as simulated ones do, and not a real prism's smear."""
        sharp, smeared = self.shares(best), self.smeared_shares(best)
        return (smeared - sharp).mean() > 0.03 and surely_better(sharp, smeared, 0.97)

    def smeared_shares(self, near: Placement) -> np.ndarray:
        """The best `shares` close to a placement, with each band spread over its step as behind a real prism."""
        quarter = mean_step(self.mask.camera) / 4
        if abs(near.stretch) < 4 * quarter:
            near = near._replace(right=near.right + near.stretch / 2, stretch=0)

        def shares(right: float) -> np.ndarray:
            one, other = (self.mask.sampler(near._replace(right=right + side)) for side in (-quarter, quarter))
            camera = near.stretched(self.mask.camera)
            patterns = self.evidence.patterns(camera, lambda rows, columns: one(rows, columns) + other(rows, columns))
            return unexplained(self.evidence.residuals(patterns))

        return min(map(shares, {near.right, np.floor(near.right) + quarter, np.ceil(near.right) - quarter}), key=misfit)

    def refined(self, start: Placement, free: Sequence[str]) -> Placement:
        return descend(self.residuals, start, dict.fromkeys(free, _PROBE))

    def simplified(self, best: Placement, least_stretch: float) -> Placement:
        """The plainest placement that is as good: 0 wherever that will do, and else a round number if one will."""
        if abs(best.stretch) < 0.1:
            best = best._replace(stretch=0)
        else:  # it changes the cube's width, so it must earn its place
            rival = self._unstretched(best._replace(right=best.right + best.stretch / 2, stretch=0))
            if abs(best.stretch) < least_stretch or not surely_better(self.shares(best), self.shares(rival), 0.97):
                best = rival
        for name in reversed(Placement._fields):
            value = getattr(best, name)
            halves = (-0.5, 0.5) if name == "right" and self.mask.camera.spread and abs(value) > 1 else ()
            for rounder in (0, *halves, *(() if name in ("turn", "growth") else (round(value),))):
                plainer = best._replace(**{name: rounder})
                if abs(value - rounder) < _NEGLIGIBLE or not surely_better(
                    self.shares(best), self.shares(plainer), 0.995
                ):
                    best = plainer
                    break
        free = [name for name, value in best._asdict().items() if value % 1]
        best = self.refined(best, free) if free else best
        return Placement(*(round(value) if abs(value - round(value)) < _NEGLIGIBLE else value for value in best))

    def _least(self, placements: list[Placement]) -> Placement:
        return min(placements, key=lambda placement: misfit(self.shares(placement)))

    def _patterns(self, placement: Placement) -> np.ndarray:
        return self.evidence.patterns(placement.stretched(self.mask.camera), self.mask.sampler(placement))


def _along(placement: Placement) -> list[Placement]:
    """The placement and its neighbours along the dispersion."""
    offsets = round(placement.right) + np.arange(-_RIVALRY, _RIVALRY + 0.1, 0.25)
    return [placement, *(placement._replace(right=right) for right in offsets.tolist())]
