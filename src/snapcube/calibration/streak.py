"""The streak into which a prism draws each point of the mask, averaged over a sample's patches."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.ndimage import map_coordinates
from scipy.optimize import nnls

from snapcube.calibration.regression import Sample

_RIDGE = 1e-4  # of the Gram matrix's greatest value


class Streak:
    """The normal equations `G s = c` for the light s at each lag along the dispersion.

    `patterns` are the mask's copies, a pixel apart from the lag `first` on.
    """

    def __init__(self, sample: Sample, patterns: np.ndarray, first: float) -> None:
        self.sample, self._first = sample, first
        self.copies = sample.regressors(patterns)  # patches x lags x pixels
        pooled = np.hstack(list(self.copies))
        self._gram, self._products = (pooled @ pooled.T).astype(float), pooled @ sample.details.ravel()
        self._ridge = _RIDGE * self._gram.max()

    def profile(self) -> np.ndarray:
        """The light at each lag, which is never negative."""
        root = cholesky(self._gram + self._ridge * np.eye(len(self._gram)))
        return nnls(root, solve_triangular(root, self._products, trans="T"))[0]

    def explained(self, lags: np.ndarray) -> np.ndarray:
        """The energy that bands of any strengths explain, if they land at these ... x bands lags."""
        places = lags - self._first
        gram = map_coordinates(self._gram, np.broadcast_arrays(places[..., None], places[..., None, :]), order=1)
        products = map_coordinates(self._products, [places], order=1)
        spectrum = np.linalg.solve(gram + self._ridge * np.eye(lags.shape[-1]), products[..., None])[..., 0]
        return (spectrum * products).sum(-1)

    def errors(self, lags: np.ndarray) -> np.ndarray:
        """The sample's, if bands land at these lags and each patch has its own spectrum."""
        shares = 1 - np.abs(lags[:, None] - self._first - np.arange(len(self._gram)))
        return self.sample.errors(shares.clip(0).astype(np.float32) @ self.copies)
