"""Cameras of any size, for the demo and for timing."""

import numpy as np

from snapcube.camera import Camera
from snapcube.physics import masks


def example_camera(kind: str, rows: int, columns: int) -> Camera:
    """28 bands from 450 to 650 nm: a grey aperture and a step of 2, or 64 Fabry-Perot filters."""
    rng, wavelengths = np.random.default_rng(0), np.linspace(450, 650, 28).round(1)
    if kind == "cassi":
        return Camera.cassi(masks.aperture(rows, columns, rng, feature=2, blur=0.5), 2, wavelengths)
    filters = masks.fabry_perot(wavelengths, np.linspace(300, 1500, 64), reflectance=0.3)
    return Camera.filter_array(masks.layout(rows, columns, 8, rng), wavelengths, filters)
