"""Cameras of any size for simulations, the demo and timing."""

import numpy as np

from snapcube.camera.camera import Camera
from snapcube.files.stored import check_size
from snapcube.physics.kinds import KINDS

DEFAULT_STEP = 2.0
DEFAULT_SPAN, DEFAULT_BANDS = (450.0, 650.0), 28


def generated_camera(
    design: str,
    size: tuple[int, ...],
    wavelengths: np.ndarray,
    step: float = DEFAULT_STEP,
    direction: str = "right",
    seed: int = 0,
) -> Camera:
    """One of any kind's `designs`. A kind that does not disperse ignores `step` and `direction`."""
    check_size(size)
    kind = next(kind for kind in KINDS.values() if design in kind.designs)
    mask, filters = kind.designs[design](size[0], size[1], wavelengths, np.random.default_rng(seed))
    if kind.disperses:
        return Camera.of(kind.kind, mask, wavelengths, filters=filters, step=step, direction=direction)
    return Camera.of(kind.kind, mask, wavelengths, filters=filters)


def example_camera(kind: str, rows: int, columns: int) -> Camera:
    """The kind's first design, with the default bands."""
    wavelengths = np.linspace(*DEFAULT_SPAN, DEFAULT_BANDS).round(1)
    return generated_camera(next(iter(KINDS[kind].designs)), (rows, columns), wavelengths)
