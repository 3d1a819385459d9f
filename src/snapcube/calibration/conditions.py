"""What every reconstruction would find anew in a camera's frames, for its file to keep."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from snapcube.camera import Camera
from snapcube.camera.sensor import Sensor
from snapcube.camera.side import SideCamera
from snapcube.reconstruction.clipping import clipping_level
from snapcube.reconstruction.defects import Defects
from snapcube.reconstruction.reconstructor import Reconstructor
from snapcube.reconstruction.rig import Rig, RigFit

_TOLERATED, _FEWEST = 0.001, 16  # of the pixels, and pixels, that may clip


def saturated(sensor: Sensor, frames: Sequence[np.ndarray]) -> tuple[float, float] | None:
    """The level and the share of pixels at it, if a frame clips where the sensor does not say so."""
    found = []
    for frame in map(np.asarray, frames):
        snapshot, weight = sensor.develop(frame)
        raw, known = sensor.cut(frame, "the frame"), np.zeros(snapshot.shape, bool) if weight is None else weight == 0
        count = np.count_nonzero((raw == (level := clipping_level(raw, known))) & ~known)
        if count > max(_TOLERATED * raw.size, _FEWEST):
            found.append((level, count / raw.size))
    return min(found, default=None)


def with_rig(camera: Camera, frames: Sequence[np.ndarray]) -> tuple[Camera, list[str]]:
    """The camera with the blur and the dark level that most of its frames show, and what those are."""
    fit, rigs, notes = RigFit(camera), [], []
    for frame in map(np.asarray, frames):
        snapshot, _ = camera.develop(frame)
        rigs.append(fit(snapshot, Defects.of(camera, frame, snapshot).weight()))
    broad = [rig.kernel for rig in rigs if not rig.peaky]
    kernels = [kernel for kernel in broad if kernel is not None]
    rig = Rig(np.mean(kernels, 0) if 2 * len(kernels) > len(broad) else None, float(np.median([r.dark for r in rigs])))
    if rig.kernel is not None:
        notes.append(f"the mask is softer than its file, and keeps {rig.kernel.sum():.0%} of its contrast")
    if rig.dark:
        notes.append(f"the frames lie on a dark level of {rig.dark:.3g}, which the camera file lacks")
    return rig.applied(camera), notes


def with_side(camera: Camera, frame: np.ndarray, picture: np.ndarray) -> tuple[Camera, str]:
    """The camera with the transform to its side camera, found anew from one pair, and what that is."""
    side = replace(camera.side or SideCamera(), transform=None)
    reconstruct = Reconstructor(replace(camera, side=side), check=False)
    reconstruct(frame, side=picture)
    assert reconstruct.side
    transform = reconstruct.side.transform.round(7) + 0.0
    (across, down), area = transform[:, 0], np.linalg.det(transform[:, :2])
    way = -1 if area < 0 else 1
    turn = np.degrees(np.arctan2(way * down, way * across)).round(1) % 360
    place = (
        f"the side picture shows the scene {'mirrored, ' if area < 0 else ''}turned {turn:g} degrees clockwise and "
        f"{abs(area) ** 0.5:.3f} times as large, with its first pixel at row {transform[1, 2]:z.2f}, "
        f"column {transform[0, 2]:z.2f}; it has a say in {reconstruct.side.used:.0%} of the pixels"
    )
    return replace(camera, side=replace(side, transform=transform)), place
