"""Separating the light that passed an unknown pixel into the scene's brightness and the mask's share of it."""

import numpy as np

from snapcube.calibration.brightness import predicted

_DAMPING = 0.6


class Separation:
    """Expectation propagation, a round to each call.

    Each unknown pixel stands in the scene as a Gaussian. Its neighbours predict it, which picks out the likely shares,
    and those refit the Gaussian.
    """

    def __init__(self, pixels: np.ndarray, brightness: np.ndarray) -> None:
        self.pixels, self.brightness = pixels, brightness
        self._gaussians: np.ndarray | None = None  # their precisions, and those times their means

    def __call__(
        self, scene: np.ndarray, scene_doubt: np.ndarray, light: np.ndarray, doubt: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """The expected share, given the grey scene, the light, their variances, and pixels x equally likely shares."""
        usual = shares.mean(1) + 1e-3
        plain = usual**2 / (shares.var(1) * self.brightness**2 + doubt)
        if self._gaussians is None:
            self._gaussians = np.stack([plain, plain * light / usual])
        scene, scene_doubt = scene.copy(), scene_doubt.copy()
        scene[self.pixels] = self._gaussians[1] / self._gaussians[0]
        scene_doubt[self.pixels] += 1 / self._gaussians[0]
        mean, prior = predicted(scene, scene_doubt, self.pixels)
        share, self.brightness, posterior = _posterior(light, doubt, shares, mean, prior)
        precision = np.maximum(1 / posterior - 1 / prior, plain / 2)
        refitted = np.stack([precision, self.brightness * (precision + 1 / prior) - mean / prior])
        self._gaussians += _DAMPING * (refitted - self._gaussians)
        return share


def _posterior(
    light: np.ndarray, doubt: np.ndarray, shares: np.ndarray, mean: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Given `light = share * brightness`, the expected share and brightness, and the latter's variance.

    The share is one of `shares`. The brightness has this `mean` and the variance `prior`, and light has `doubt`.
    """
    light, doubt, mean, prior = (column[:, None] for column in (light, doubt, mean, prior))
    error, variance = light - shares * mean, shares**2 * prior + doubt
    costs = error**2 / variance + np.log(variance)
    odds = np.exp((costs.min(1, keepdims=True) - costs) / 2)
    odds /= odds.sum(1, keepdims=True)
    each = mean + shares * prior * error / variance
    brightness = (odds * each).sum(1)
    posterior = (odds * ((each - brightness[:, None]) ** 2 + prior * doubt / variance)).sum(1)
    return (odds * shares).sum(1), brightness.clip(1e-5), posterior
