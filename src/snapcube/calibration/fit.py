"""Fitting a mask's placement to one half of the patches, and testing it on the other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from snapcube.calibration.placement import MovableMask, Placement
from snapcube.calibration.regression import Sample, gain, likely_better, surely_better, unexplained
from snapcube.reconstruction.patches import Patches

_PROBE, _NEGLIGIBLE = 0.02, 0.05  # pixels
_TOLERANCE, _MOST_STEPS, _REWEIGHTINGS = 1e-3, 8, 2


@dataclass(frozen=True, eq=False)
class Fit:
    """A mask against the frames. Each patch's spectrum is free in every band, unless `spectra` confines it.

    With `continuous` light may also lie between the bands, at every pixel of a prism's dispersion.
    """

    training: Sample
    test: Sample
    mask: MovableMask
    continuous: bool = False
    spectra: np.ndarray | None = None  # K x bands
    _errors: dict[Placement, np.ndarray] = field(default_factory=dict, init=False)

    def patterns(self, patches: Patches, placement: Placement) -> np.ndarray:
        """Patches x K x height x width: what each of the K unknowns of a spectrum prints."""
        camera, behind = self.mask.camera, partial(self.mask.behind, placement)
        shifts = placement.shifts(camera)
        if self.continuous and shifts.max() >= camera.bands:
            lags = np.arange(camera.spread + 1)
            nearest = np.abs(lags[:, None] - shifts).argmin(1)
            return patches.patterns(lambda part: _bands(behind(part), nearest), lags)
        patterns = patches.patterns(behind, shifts)
        return patterns if self.spectra is None else np.einsum("kb,nbyx->nkyx", self.spectra, patterns)

    def errors(self, placement: Placement) -> np.ndarray:
        """Each test patch's squared error, over its detail, when every pixel is predicted from the others."""
        if placement not in self._errors:
            self._errors[placement] = unexplained(self._residuals(self.test, placement, leave_one_out=True))
        return self._errors[placement]

    def beats(self, placement: Placement, other: Placement) -> bool:
        return surely_better(self.errors(placement), self.errors(other))

    def likelihood(self, placement: Placement) -> float:
        """Of the training patches, as a logarithm."""
        return gain(unexplained(self._residuals(self.training, placement)), 1)

    def refined(self, start: Placement, free: Sequence[str]) -> Placement:
        """The likeliest placement near `start`, by iteratively reweighted least squares."""

        def moved(steps: np.ndarray) -> Placement:
            changes = zip(free, steps.tolist(), strict=True)
            return start._replace(**{name: getattr(start, name) + step for name, step in changes})

        def residuals(steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return (self._residuals(self.training, moved(steps)) * weights).ravel()

        def jacobian(steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return approx_fprime(steps, residuals, _PROBE, weights)

        for _ in range(_REWEIGHTINGS if free else 0):
            weights = unexplained(self._residuals(self.training, start))[:, None] ** -0.5
            zero = np.zeros(len(free))
            steps = least_squares(residuals, zero, jacobian, ftol=_TOLERANCE, max_nfev=_MOST_STEPS, args=[weights]).x
            start = moved(steps)
            if np.abs(steps).max() < _NEGLIGIBLE:
                break
        return start

    def simplified(self, best: Placement, names: Sequence[str], nuisances: Sequence[str] = ()) -> Placement:
        """Backward elimination: each field becomes 0, or else a whole number, unless the test patches object."""
        free = [*names, *nuisances]
        for name in names:
            value, others = getattr(best, name), [other for other in free if other != name]
            zero, whole = best._replace(**{name: 0}), best._replace(**{name: round(value)})
            if (
                abs(value) < _NEGLIGIBLE
                or not self.beats(best, zero)
                or (abs(value) < 1 and not self.beats(best, zero := self.refined(zero, others)))
            ):
                best, free = zero, others
            elif abs(value - round(value)) < _NEGLIGIBLE or (
                name in ("down", "right") and not likely_better(self.errors(best), self.errors(whole))
            ):
                best, free = whole, others
        return best

    def _residuals(self, sample: Sample, placement: Placement, leave_one_out: bool = False) -> np.ndarray:
        return sample.residuals(sample.regressors(self.patterns(sample.patches, placement)), leave_one_out)


def _bands(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Some bands of a mask, unless it has one for all."""
    return values if values.shape[-1] == 1 else values[..., numbers]
