"""Why a snapshot does not fit a camera, and what would."""

from snapcube.camera.model import CameraModel
from snapcube.files.stored import shape_text


def mismatch(camera: CameraModel, shape: tuple[int, ...]) -> str:
    """One line that names both shapes, and the change to the camera or the frame that would reconcile them."""
    subject = "the cropped snapshot" if camera.sensor.crop else "the snapshot"
    shapes = f"{subject} is {shape_text(shape)}, but the camera's are {shape_text(camera.snapshot_shape)}"
    remedy = _remedy(camera, shape)
    return f"{shapes}; {remedy}" if remedy else shapes


def _remedy(camera: CameraModel, shape: tuple[int, ...]) -> str:
    down, across = shape[0] - camera.mask.shape[0], shape[1] - camera.mask.shape[1]
    spread, sideways = (down, across) if camera.vertical else (across, down)
    other_axis = 'direction = "right" or "left"' if camera.vertical else 'direction = "down" or "up"'
    if shape[::-1] == camera.snapshot_shape:
        return "it would fit transposed" + (f", or with {other_axis}" if not spread and sideways > 0 else "")
    if camera.physics.disperses and camera.bands > 1:
        if spread > 0 and not sideways:
            return f"{_dispersions(camera, spread)} would fit"
        if sideways > 0 and not spread:
            return (
                other_axis
                + ("" if sideways == camera.spread else f" with {_dispersions(camera, sideways)}")
                + " would fit"
            )
    if spread >= camera.spread and sideways >= 0:
        return f"crop = [top, left, {', '.join(map(str, camera.snapshot_shape))}] under [sensor] would cut it to size"
    return ""


def _dispersions(camera: CameraModel, spread: int) -> str:
    step = spread * 10_000 // (camera.bands - 1) / 10_000  # rounded down, or the spread would gain a pixel
    if not camera.step:
        return f"shifts that end at {spread}"
    bands = int(spread / camera.step + 1e-6) + 1
    fits = (bands - 1) * camera.step > spread - 1
    return f"step = {step:.10g}" + (f" or {bands} bands" if fits else "")
