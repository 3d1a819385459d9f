"""The part of a moved mask that comes in from beyond its edges, which no file describes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from snapcube.calibration.evidence import Developed
from snapcube.calibration.patches import SIDE, Patches, detail
from snapcube.calibration.placement import MovableMask, Placement
from snapcube.camera import Camera
from snapcube.physics.optics import Optics

_SURE = 5  # standard errors
_SCENE_BLUR, _NOISE_BLUR = (2, 4), (3, 10)  # pixels, across and along the dispersion


def wraps_round(camera: Camera, placement: Placement, frames: Sequence[Developed]) -> bool:
    """Whether it is what left by the other edge, as when a mask is tiled or its file was shifted circularly."""
    shape = camera.turned(frames[0][0]).shape
    grid = Patches.grid(shape, 128**2)
    border = grid[(grid.tops % (shape[0] - SIDE or 1) == 0) | (grid.lefts % (shape[1] - SIDE or 1) == 0)]
    wrapped, blank = (
        border.patterns(
            placement.stretched(camera), np.ones((1, camera.bands)), MovableMask(camera, wraps).sampler(placement)
        )
        for wraps in (True, False)
    )
    seen = np.stack([_detail_to_the_rim(border.cut(camera.turned(snapshot))) for snapshot, _ in frames])
    seen /= seen.std((2, 3), keepdims=True) + 1e-30
    products = seen.sum(0) * _detail_to_the_rim((wrapped - blank)[:, 0])
    return bool(products.sum() > _SURE * np.linalg.norm(products))


def with_estimated_edges(camera: Camera, unknown: np.ndarray, frames: Sequence[Developed]) -> Camera:
    """A CASSI camera whose turned mask is fitted to the frames, as far as it is `unknown`.

    Each pixel of the mask shows once per band, so a Wiener estimate under a smooth, grey scene recovers much of it.
    """
    from scipy.ndimage import gaussian_filter

    if not camera.spread or not unknown.any():
        return camera
    mask = camera.turned(camera.mask).copy()
    dots = torch.eye(mask.shape[1]).expand(1, camera.bands, -1, -1)
    streaks = Optics(dots, camera.shifts).disperse(dots)[0, 0].numpy()  # of each column of the mask
    even, frame = mask.mean(2) @ streaks, camera.turned(np.mean([snapshot for snapshot, _ in frames], 0))
    known = np.square(1 - unknown @ streaks / (streaks.sum(0) + 1e-9)) + 1e-3

    def around(values: np.ndarray, blur: tuple[float, float]) -> np.ndarray:
        return gaussian_filter(values * known, blur) / gaussian_filter(known, blur)

    frame = frame / np.abs(frame).max()
    light = around(frame, _SCENE_BLUR) / (around(even, _SCENE_BLUR) + 1e-9)
    surplus = frame - light * even
    precision = 0.2 / (around(np.square(surplus), _NOISE_BLUR) + 1e-9)  # about five pixels share each error
    variance = mask.var()
    for row in np.flatnonzero(unknown.any(1)):
        columns = np.flatnonzero(unknown[row])
        effects = unknown[row, columns, None] * streaks[columns] * light[row]
        weighted = variance * effects * precision[row]
        found = np.linalg.solve(weighted @ effects.T + np.eye(len(columns)), weighted @ surplus[row])
        mask[row, columns] += (found * unknown[row, columns])[:, None]
    return replace(camera, mask=camera.unturned(mask.clip(0, camera.mask.max())))


def _detail_to_the_rim(squares: np.ndarray) -> np.ndarray:
    return detail(np.pad(squares.astype(np.float64), ((0, 0), (1, 1), (1, 1)), "edge"))
