"""What the check finds, in words and as it looks on the sensor."""

import math

from snapcube.calibration.placement import Placement, radius
from snapcube.camera import Camera


def misplacements(camera: Camera, placement: Placement) -> dict[tuple[str, ...], str]:
    """A sentence for each way in which the mask has moved, under the fields that it speaks of."""
    found: dict[tuple[str, ...], str] = {}
    if placement.down or placement.right:
        found[("down", "right")] = (
            f"the mask lies {_offset(camera, placement.down, placement.right)} than the camera file has it"
        )
    if placement.rotation:
        mirrored = camera.direction in ("left", "down")  # the turned view is then a mirror image
        degrees = math.degrees(placement.rotation / radius(camera)) * (-1 if mirrored else 1)
        found[("rotation",)] = (
            f"the mask is rotated {abs(degrees):.2f} degrees {'clockwise' if degrees > 0 else 'anticlockwise'}"
        )
    if placement.magnification:
        growth = placement.magnification / radius(camera)
        found[("magnification",)] = f"the mask is {'magnified' if growth > 0 else 'shrunk'} by {abs(growth):.2%}"
    return found


def _offset(camera: Camera, down: float, right: float) -> str:
    """A move of the turned mask, as it looks on the sensor."""
    right = -right if camera.direction in ("left", "up") else right
    down, right = (right, down) if camera.vertical else (down, right)
    moves = (down, "lower" if down > 0 else "higher"), (right, "further right" if right > 0 else "further left")
    lengths = [(f"{round(abs(move), 2):g}", way) for move, way in moves if move]
    return " and ".join(f"{length} pixel{'' if length == '1' else 's'} {way}" for length, way in lengths)


def wrong_step(camera: Camera, corrected: Camera) -> str:
    if camera.step and corrected.step:
        return f"the step is {corrected.step:.4g} pixels, not {camera.step:.4g}"
    return f"the shifts span {max(corrected.shifts):.4g} pixels, not {max(camera.shifts):.4g}"
