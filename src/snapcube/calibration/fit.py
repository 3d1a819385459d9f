"""Fitting a mask's placement to one half of the patches, and testing it on the other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.optimize import minimize

from snapcube.calibration.placement import MovableMask, Placement
from snapcube.calibration.regression import (
    LARGE_GAIN,
    LEAST_GAIN,
    Sample,
    likely_better,
    surely_above,
    surely_better,
    unexplained,
)
from snapcube.reconstruction.patches import Patches

BLURS = ("blur_down", "blur_right")
_COUNTED = ("down", "right", "stretch")  # fields that are often whole numbers
_BLURS = (-0.1, 0.35)  # their range; a sharper mask would mostly fit noise
_NEGLIGIBLE = 0.05  # pixels
_FAR = 2.5  # pixels that a field may be refined by
_LEAST_CORRELATION = 0.05
_LBFGS = {"eps": 0.005, "ftol": 2e-4, "maxiter": 20, "maxls": 5}


@dataclass(frozen=True, eq=False)
class Fit:
    """A mask against the frames. Each patch's spectrum is free in every band.

    With `continuous` light may also lie between the bands, at every pixel of a prism's dispersion.
    """

    training: Sample
    test: Sample
    mask: MovableMask
    continuous: bool = False
    _errors: dict[Placement, np.ndarray] = field(default_factory=dict, init=False)

    def patterns(self, patches: Patches, placement: Placement) -> np.ndarray:
        """Patches x K x height x width: what each of the K unknowns of a spectrum prints."""
        camera, behind = self.mask.camera, partial(self.mask.behind, placement)
        shifts = placement.shifts(camera)
        if self.continuous and shifts.max() >= camera.bands:
            lags = np.arange(camera.spread + 1)
            nearest = np.abs(lags[:, None] - shifts).argmin(1)
            return patches.patterns(lambda part: _bands(behind(part), nearest), lags)
        return patches.patterns(behind, shifts)

    def errors(self, placement: Placement) -> np.ndarray:
        """Of the test patches, which no placement is fitted to."""
        if placement not in self._errors:
            self._errors[placement] = self.test.errors(
                self.test.regressors(self.patterns(self.test.patches, placement))
            )
        return self._errors[placement]

    def is_shown(self, placement: Placement) -> bool:
        """Whether the frames show this mask at all: one spectrum, fitted to all training patches, fits the others too.

        Small `errors` would not do, as coarse features let any mask of their size predict a pixel from its neighbours.
        """
        training, test = (
            each.regressors(self.patterns(each.patches, placement)) for each in (self.training, self.test)
        )
        predicted = self.training.mean_spectrum(training) @ test
        lengths = np.linalg.norm(predicted, axis=1).clip(np.finfo(np.float32).tiny)
        return surely_above((predicted * self.test.details).sum(1) / lengths, _LEAST_CORRELATION)

    def beats(self, placement: Placement, other: Placement, least: float = LEAST_GAIN) -> bool:
        return surely_better(self.errors(placement), self.errors(other), least)

    def misfit(self, placement: Placement) -> float:
        """The negative log-likelihood of the training patches, if each has its own noise: smooth ones count most."""
        residuals = self.training.residuals(self.training.regressors(self.patterns(self.training.patches, placement)))
        return float(np.log(unexplained(residuals)).mean())

    def refined(self, start: Placement, free: Sequence[str]) -> Placement:
        """The likeliest placement near `start`."""
        if not free:
            return start

        def placed(values: np.ndarray) -> Placement:
            return start._replace(**dict(zip(free, values.tolist(), strict=True)))

        values = np.array([getattr(start, name) for name in free], float)
        bounds = [
            _BLURS if name in BLURS else (value - _FAR, value + _FAR) for name, value in zip(free, values, strict=True)
        ]
        return placed(minimize(lambda x: self.misfit(placed(x)), values, bounds=bounds, options=_LBFGS).x)

    def simplified(self, best: Placement, names: Sequence[str], nuisances: Sequence[str] = ()) -> Placement:
        """Backward elimination: each field becomes 0, or else a whole number, unless the test patches object."""
        free = [*names, *nuisances]
        for name in names:
            value, others = getattr(best, name), [other for other in free if other != name]
            zero, whole = best._replace(**{name: 0}), best._replace(**{name: round(value)})
            if abs(value) > _NEGLIGIBLE and self.beats(best, zero) and not self.beats(best, zero, LARGE_GAIN):
                zero = self.refined(zero, others)  # which may make up for it
            if abs(value) <= _NEGLIGIBLE or not self.beats(best, zero):
                best, free = zero, others
            elif name in _COUNTED and (
                abs(value - round(value)) < _NEGLIGIBLE or not likely_better(self.errors(best), self.errors(whole))
            ):
                best, free = whole, others
        return best


def _bands(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Some bands of a mask, unless it has one for all."""
    return values if values.shape[-1] == 1 else values[..., numbers]
