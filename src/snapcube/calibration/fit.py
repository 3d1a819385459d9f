"""Fitting a mask's placement to a small part of a pixel."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from snapcube.calibration.evidence import Evidence, misfit, surely_better, unexplained
from snapcube.calibration.placement import MovableMask, Placement, mean_step

_ROUNDS = 12
_PROBE, _SETTLED = 0.02, 0.003  # pixels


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
        """The best placement near `start`, with every field free."""
        free = [name for name in Placement._fields if self.mask.camera.spread or name != "stretch"]
        found = self.refined(start, free)
        if not self.mask.camera.spread:
            return found
        # Along the dispersion, offsets of 0.2 and -0.2 print nearly the same pattern.
        twins = [found._replace(right=2 * whole(found.right) - found.right) for whole in (math.floor, math.ceil)]
        twin = self._least([found, *twins])
        return found if twin == found else self.refined(twin, free)

    def is_smeared(self, placement: Placement) -> bool:
        """Whether the frames fit as well with each band spread over its step, as behind a real prism."""
        camera = placement.stretched(self.mask.camera)
        if not camera.spread:
            return False
        left, right = (
            self.mask.sampler(_moved(placement, {"right": side * mean_step(camera)})) for side in (-0.25, 0.25)
        )
        smeared = self.evidence.patterns(camera, lambda rows, columns: left(rows, columns) + right(rows, columns))
        return not surely_better(self.shares(placement), unexplained(self.evidence.residuals(smeared)), 0.97)

    def refined(self, start: Placement, free: Sequence[str]) -> Placement:
        """The best placement near `start`, by Gauss-Newton steps on the `free` fields."""
        for _ in range(_ROUNDS):
            here, weights = self.residuals(start), self.shares(start)[:, None] ** -0.5
            probes = (self.residuals(_moved(start, {name: _PROBE})) for name in free)
            slopes = np.stack([((probe - here) * weights).ravel() / _PROBE for probe in probes])
            step = -np.linalg.lstsq(slopes @ slopes.T, slopes @ (here * weights).ravel(), rcond=1e-6)[0].clip(-0.4, 0.4)
            tries = [_moved(start, dict(zip(free, step * length, strict=True))) for length in (0.3, 1, 2)]
            start, last = self._least([start, *tries]), start
            if np.abs(np.subtract(start, last)).max() < _SETTLED:
                break
        return start

    def simplified(self, best: Placement) -> Placement:
        """The plainest placement that is as good: 0 wherever that will do, and else whole pixels if they will."""
        for name in reversed(Placement._fields):
            for value in (0,) if name in ("turn", "growth") else (0, round(getattr(best, name))):
                plainer = best._replace(**{name: value})
                if not surely_better(self.shares(best), self.shares(plainer), 0.995):
                    best = plainer
                    break
        free = [name for name, value in best._asdict().items() if value % 1]
        return self.refined(best, free) if free else best

    def _least(self, placements: list[Placement]) -> Placement:
        return min(placements, key=lambda placement: misfit(self.shares(placement)))

    def _patterns(self, placement: Placement) -> np.ndarray:
        return self.evidence.patterns(placement.stretched(self.mask.camera), self.mask.sampler(placement))


def _moved(placement: Placement, changes: dict[str, float]) -> Placement:
    return placement._replace(**{name: getattr(placement, name) + float(change) for name, change in changes.items()})
