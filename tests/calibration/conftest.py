from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from snapcube import Camera, Cube, read_frame
from snapcube.physics import masks
from snapcube.physics.scenes import dead_leaves

SIDE, WAVELENGTHS = 112, np.linspace(450, 650, 10)


@pytest.fixture(scope="session")
def scene():
    return dead_leaves(2 * SIDE, 2 * SIDE, WAVELENGTHS, np.random.default_rng(1))


@pytest.fixture(scope="session")
def cameras():
    rng = np.random.default_rng(0)
    cavities = masks.fabry_perot(WAVELENGTHS, np.linspace(400, 1500, 64), 0.3)
    pass_bands = masks.narrow_band(WAVELENGTHS, np.linspace(450, 650, 16), 30)
    return {
        "cassi": Camera.cassi(masks.aperture(SIDE, SIDE, rng, feature=2, blur=0.5), 2, WAVELENGTHS),
        "array": Camera.filter_array(masks.layout(SIDE, SIDE, 8, rng), WAVELENGTHS, cavities),
        "mosaic": Camera.filter_array(masks.layout(SIDE, SIDE, 4, rng, periodic=True), WAVELENGTHS, pass_bands),
    }


@pytest.fixture(scope="session")
def capture(scene):
    """A camera's frame of the scene, which is enlarged as if by a lens."""

    def capture(camera, noise=None):
        rows, columns, _ = camera.cube_shape
        data = ndimage.zoom(scene.data[: rows // 2 + 1, : columns // 2 + 1], (2, 2, 1), order=1)
        return camera.capture(Cube(data[:rows, :columns], WAVELENGTHS), noise, seed=0)

    return capture


@pytest.fixture(scope="session")
def moved():
    """The camera with its mask moved on the sensor by SciPy: down and right, clockwise, and outwards."""

    def moved(camera, offset=(0, 0), degrees=0, zoom=1, order=1):
        cos, sin, middle = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), (SIDE - 1) / 2
        matrix = np.array([[cos, -sin], [sin, cos]]) / zoom
        start = middle - matrix @ np.add(offset, middle)
        bands = np.moveaxis(camera.transmission(camera.mask), 2, 0)
        mask = [ndimage.affine_transform(band, matrix, start, order=order, mode="grid-wrap") for band in bands]
        return replace(camera, mask=np.dstack(mask).clip(0), filters=None)

    return moved


@pytest.fixture(params=["tsa/scene1", "tsa/scene2", "tsa/scene3", "endoscope/fern_root"])
def real_rig(request, real_data):
    """A real camera and one of its frames."""
    name = "cassi_660" if "tsa" in request.param else "endoscope"
    return Camera.load(real_data / f"cameras/{name}.toml"), read_frame(real_data / f"captures/{request.param}.mat")
