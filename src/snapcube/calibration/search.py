"""Finding roughly where a mask lies, by correlation. `fit` takes it from there."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.calibration.evidence import Evidence
from snapcube.calibration.placement import MovableMask, Placement
from snapcube.reconstruction.patches import SIDE, Patches, detail, flat, orthonormal

MAX_OFFSET = 9  # pixels
MAX_WARP = 5  # pixels of turn or growth
MAX_STRETCH = 56  # pixels
_SPECTRA = 4


def locate(evidence: Evidence, mask: MovableMask) -> tuple[float, Placement]:
    """The best placement in whole pixels, and its vote: about the share of detail that it explains."""
    camera, patches = mask.camera, evidence.patches
    reach = MAX_OFFSET + 2 * MAX_WARP
    explained = _explained_by_offset(evidence, mask, reach)
    windows = sliding_window_view(explained, (2 * MAX_OFFSET + 1,) * 2, (1, 2))
    middles = patches.tops + SIDE / 2, patches.lefts + (SIDE - camera.spread) / 2
    offsets = np.arange(-MAX_OFFSET, MAX_OFFSET + 1)
    modesty = 1 - 0.002 * np.hypot(offsets[:, None], offsets)  # settles ties, as in a mosaic, for the least move

    def best(turn: int, growth: int) -> tuple[float, Placement]:
        moves = Placement(turn=turn, growth=growth).moves(camera, *middles)
        down, right = (np.rint(move).astype(int).clip(-2 * MAX_WARP, 2 * MAX_WARP) + 2 * MAX_WARP for move in moves)
        votes = windows[np.arange(len(patches)), down, right].mean(0) * modesty
        row, column = np.unravel_index(votes.argmax(), votes.shape)
        return float(votes.max()), Placement(float(offsets[row]), float(offsets[column]), turn, growth)

    return max(best(turn, growth) for turn, growth in product(range(-MAX_WARP, MAX_WARP + 1), repeat=2))


def locate_bands(evidence: Evidence, mask: MovableMask, placement: Placement) -> tuple[float, Placement]:
    """The offset along a CASSI camera's dispersion, and its stretch, to half a pixel. Also a vote, as in `locate`.

    A frame holds one copy of the mask per band. Moving the mask by a step only renumbers them,
    so what tells is where the row of copies begins and ends.
    """
    camera, patches = mask.camera, evidence.patches
    shifts = np.array(camera.shifts)
    stretches = np.arange(-int(min(MAX_STRETCH, 0.6 * shifts.max())), min(MAX_STRETCH, shifts.max()) + 0.1, 0.5)
    lags = np.arange(-MAX_OFFSET, camera.spread + MAX_OFFSET + stretches.max() + 1)
    ahead = Patches(patches.tops, patches.lefts + MAX_OFFSET)
    strips = ahead.mask_behind(camera, len(lags) - 1, mask.sampler(placement._replace(right=0))).mean(3)
    copies = sliding_window_view(detail(strips), SIDE - 2, 2)[:, :, ::-1].swapaxes(1, 2)
    copies = (flat(copies) * evidence.trusted[:, None]).swapaxes(0, 1).reshape(len(lags), -1)
    gram, products = (copies @ copies.T).astype(np.float64), copies @ evidence.details.ravel()
    offsets = np.arange(-MAX_OFFSET, MAX_OFFSET + 0.1, 0.5)

    def best(stretch: float) -> tuple[float, Placement]:
        landings = offsets[:, None] + shifts * (1 + stretch / shifts.max())
        mixes = evidence.spectra @ (1 - np.abs(landings[..., None] - lags)).clip(0)
        normal = mixes @ gram @ mixes.mT + 1e-6 * gram.max() * np.eye(len(evidence.spectra))
        matches = (mixes @ products)[..., None]
        votes = (matches * np.linalg.solve(normal, matches)).sum((1, 2)) / len(patches)
        return float(votes.max()), placement._replace(right=float(offsets[votes.argmax()]), stretch=stretch)

    return max(map(best, stretches.tolist()))


def _explained_by_offset(evidence: Evidence, mask: MovableMask, reach: int) -> np.ndarray:
    """For each patch, the share of its detail explained with the mask moved by -reach to reach, down and right."""
    spectra = evidence.spectra[:_SPECTRA]
    patterns = detail(evidence.patches.widened(reach).patterns(mask.camera, spectra, mask.sampler(Placement())))
    side, size = SIDE - 2, patterns.shape[2:]
    patterns = orthonormal(flat(patterns)).reshape(patterns.shape) * (size[0] / side)
    details = evidence.details.reshape(-1, 1, side, side)
    products = np.fft.irfft2(np.fft.rfft2(patterns) * np.fft.rfft2(details, size).conj(), size)
    return np.square(products[..., 2 * reach :: -1, 2 * reach :: -1]).sum(1)
