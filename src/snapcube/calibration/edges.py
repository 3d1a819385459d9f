"""What a moved mask shows beyond the edges of its file."""

from collections.abc import Sequence

import numpy as np

from snapcube.calibration.evidence import Developed, misfit, residuals_of, unexplained
from snapcube.calibration.placement import Edge, MovableMask, Placement
from snapcube.camera import Camera
from snapcube.reconstruction.patches import SIDE, Patches, detail, flat, orthonormal, smooth_spectra

_EDGES: tuple[Edge, ...] = ("wrap", "repeat", "mirror", "dark", "cut")
_SPECTRA = 6
_SURE = 5  # standard errors
_IN_FULL = 0.75  # of the pattern that an edge would print


def continued(camera: Camera, placement: Placement, frames: Sequence[Developed]) -> MovableMask:
    """The mask with the edge that the frames show surely and in full, or else with an unknown one."""
    shape = camera.turned(frames[0][0]).shape
    grid = Patches.grid(shape, 128**2)
    border = grid[(grid.tops % (shape[0] - SIDE or 1) == 0) | (grid.lefts % (shape[1] - SIDE or 1) == 0)]
    seen = _detail_to_the_rim(border.cut(camera.turned(np.mean([snapshot for snapshot, _ in frames], 0))))
    seen /= np.linalg.norm(seen, axis=1, keepdims=True) + 1e-30

    def residuals(mask: MovableMask) -> np.ndarray:
        spectra = smooth_spectra(camera.bands, _SPECTRA)
        patterns = border.patterns(placement.stretched(camera), spectra, mask.sampler(placement))
        return residuals_of(seen, orthonormal(_detail_to_the_rim(patterns)))

    best, least = MovableMask(camera), np.inf
    blank = residuals(best)
    for mask in (MovableMask(camera, edge) for edge in _EDGES):
        left = residuals(mask)
        change, weights = blank - left, 1 / (unexplained(left) + unexplained(blank))[:, None]
        shown, due = weights * change * blank, weights * change * change
        if shown.sum() > max(_SURE * np.linalg.norm(shown), _IN_FULL * due.sum()) and misfit(unexplained(left)) < least:
            best, least = mask, misfit(unexplained(left))
    return best


def _detail_to_the_rim(squares: np.ndarray) -> np.ndarray:
    return flat(detail(np.pad(squares, [(0, 0)] * (squares.ndim - 2) + [(1, 1)] * 2, "edge")))
