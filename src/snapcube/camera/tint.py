"""A CASSI camera's own colour, which methods see as part of the scene."""

from dataclasses import replace

import numpy as np

from snapcube.camera.camera import Camera

_FAINTEST = 0.02  # of the brightest band's mask


def untinted(camera: Camera) -> tuple[Camera, np.ndarray | None]:
    """A camera that passes all bands alike, and the tint that a scene needs to give the same frame through it.

    One mask for all bands then stays a convolution, and masks for each band have one mean.
    """
    if camera.kind != "cassi" or (camera.mask.shape[2] == 1 and camera.sensitivity is None):
        return camera, None
    if camera.mask.shape[2] == 1:
        return replace(camera, sensitivity=None), camera.sensitivity
    means = camera.mask.mean(1).mean(0, dtype=np.float64) + 1e-30
    means = (means / means.max()).clip(_FAINTEST)
    tint = means / means.min() * (1 if camera.sensitivity is None else camera.sensitivity)
    return replace(camera, sensitivity=means.min() / means), tint.astype(np.float32)
