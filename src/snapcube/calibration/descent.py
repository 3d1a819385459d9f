"""Fitting a few named numbers to the evidence."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from snapcube.calibration.evidence import misfit, unexplained

_ROUNDS = 8
_LONGEST, _SETTLED = 20, 0.25  # probes

Numbers = TypeVar("Numbers", bound=NamedTuple)


def descend(residuals: Callable[[Numbers], np.ndarray], start: Numbers, probes: Mapping[str, float]) -> Numbers:
    """The best numbers near `start`, by Gauss-Newton steps. `probes` gives a small change of each free field."""

    def moved(steps: np.ndarray) -> Numbers:
        changes = zip(probes.items(), steps.tolist(), strict=True)
        return start._replace(**{name: getattr(start, name) + probe * step for (name, probe), step in changes})

    for _ in range(_ROUNDS):
        here = residuals(start)
        weights = unexplained(here)[:, None] ** -0.5
        slopes = np.stack([((residuals(moved(probe)) - here) * weights).ravel() for probe in np.eye(len(probes))])
        steps = -np.linalg.lstsq(slopes @ slopes.T, slopes @ (here * weights).ravel(), rcond=1e-6)[0]
        tries = [steps.clip(-_LONGEST, _LONGEST) * length for length in (0, 0.4, 1, 2)]
        steps = min(tries, key=lambda steps: misfit(unexplained(residuals(moved(steps)))))
        start = moved(steps)
        if np.abs(steps).max() < _SETTLED:
            break
    return start
