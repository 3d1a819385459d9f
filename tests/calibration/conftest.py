from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage


@pytest.fixture(scope="session")
def moved():
    """The camera with its mask moved on the sensor by SciPy: down and right, clockwise, and outwards."""

    def moved(camera, offset=(0, 0), degrees=0, zoom=1, order=1):
        cos, sin, middle = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), (len(camera.mask) - 1) / 2
        matrix = np.array([[cos, -sin], [sin, cos]]) / zoom
        start = middle - matrix @ np.add(offset, middle)
        bands = np.moveaxis(camera.transmission(camera.mask), 2, 0)
        mask = [ndimage.affine_transform(band, matrix, start, order=order, mode="grid-wrap") for band in bands]
        return replace(camera, mask=np.dstack(mask).clip(0), filters=None)

    return moved
