"""The fit for an ordinary frame: the regressors are the method's own maps, so X only changes the basis."""

import torch
from torch import Tensor

from snapcube.methods.spectral_fit.patterns import JITTER, Cells, Patterns
from snapcube.physics.maps import solve
from snapcube.physics.spectra import RANK

_FALL_OFF = 2.4  # the power of its order by which less is expected of a finer spectrum
_LEAKAGE = 7e-5  # the share of the strongest direction's errors that reaches the faintest


class BasisFit:
    """The prior is fixed and small. There is no branch and no solver, so it can be exported."""

    def __init__(self, patterns: Patterns) -> None:
        self.patterns, tuning, device = patterns, patterns.tuning, patterns.gram.device
        self.map_sizes = torch.arange(1.0, RANK + 1, device=device) ** tuning.growth
        sizes = tuning.fine * (torch.arange(len(patterns.gram), device=device) / RANK).clamp(min=1) ** -_FALL_OFF
        sizes[0], sizes[1 : RANK - 1] = tuning.stray, tuning.coarse
        self.prior = patterns.prior(sizes.diag().double()).leaky(_LEAKAGE)

    def __call__(self, cells: Cells) -> Tensor:
        """B + X^T: bands x RANK."""
        patterns, (directions, strengths), (colours, weights, residuals, _) = self.patterns, self.prior, cells.flat()
        regressors, identity = colours * self.map_sizes[:, None], torch.eye(RANK, device=colours.device)
        gram, right_side = (regressors * weights) @ regressors.T, directions.T @ (residuals @ regressors.T)
        gram = gram + JITTER * gram.diagonal().sum() * identity
        shares = solve(strengths[:, None, None] * gram + identity, right_side[..., None])[..., 0]
        change = directions @ shares * self.map_sizes
        # Brightness is known already, so a change to it only tells how far the mask is from its file.
        misfit = patterns.misfit(cells) if patterns.checkable else change[0, :2]
        damping = (misfit / patterns.tuning.halving_misfit).pow(4).sum()
        return patterns.spectra[:, :RANK] + patterns.spectra[:, 1:] @ change[1:] / (1 + damping)
