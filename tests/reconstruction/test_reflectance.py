from dataclasses import replace

import numpy as np
import pytest
import torch

from snapcube import Noise, Reconstructor, SnapcubeError, read_cubes
from snapcube.camera import Camera
from snapcube.camera.generated import example_camera
from snapcube.metrics import psnr
from snapcube.reconstruction.reflectance import Reflectance

NOISE = Noise(read=0.003)


def test_a_smooth_lamp_is_divided_out_exactly_and_dark_pixels_are_zero():
    rng = np.random.default_rng(0)
    white = torch.tensor(
        np.linspace(100, 1000, 28) * rng.uniform(0.5, 1, (40, 30, 1)) * rng.uniform(0.99, 1, (40, 30, 28))
    )
    white[0, 0], white[0, 1], narrow = 1e-3, -2, torch.tensor(rng.random((40, 30, 28)))
    found = Reflectance(white.float(), None)((white * narrow).float())
    narrow[0, :2] = 0
    torch.testing.assert_close(found, narrow.float(), atol=0.002, rtol=0)


def test_a_useless_white_is_refused(small_camera):
    for white, message in ((np.zeros(small_camera.snapshot_shape), "is dark everywhere"), (np.ones((3, 4)), "3 x 4")):
        with pytest.raises(SnapcubeError, match=f"the white frame: .*{message}"):
            Reconstructor(small_camera, "fast", white=white)


def under_a_tube(camera, truths):
    """The PSNR of reflectance, and its share of exact zeros."""
    import colour

    tube, fine = colour.SDS_ILLUMINANTS["FL11"], np.arange(camera.wavelengths[0], camera.wavelengths[-1], 0.5)
    shares = np.array([np.interp(fine, camera.wavelengths, band) for band in np.eye(camera.bands)])
    lamp = shares @ np.interp(fine, tube.wavelengths, tube.values) / shares.sum(1)
    reconstruct = Reconstructor(camera, white=camera.capture(np.ones(camera.cube_shape) * lamp, NOISE, seed=0))
    cubes = [reconstruct(camera.capture(truth * lamp, NOISE, seed=1)).data for truth in truths]
    return np.mean(list(map(psnr, cubes, truths))), np.mean(np.equal(cubes, 0))


@pytest.mark.parametrize("name", ["cassi_256", "filter_array"])
def test_reflectance_under_a_tube_reaches_25_db(real_data, name):
    camera = Camera.load(real_data / "cameras" / f"{name}.toml")
    truths = [cube.resample(camera.wavelengths).data for _, cube in read_cubes(real_data / "cave" / "val")]
    score, zeros = under_a_tube(camera, truths)
    assert (score > 25, zeros) == (True, 0), score


@pytest.mark.parametrize(("kind", "floor"), [("cassi", 18.3), ("filter-array", 30)])
def test_reflectance_of_a_generated_scene_under_a_tube(kind, floor, photograph):
    camera = example_camera(kind, 160, 192)
    camera = replace(camera, direction="left") if kind == "cassi" else camera
    score, zeros = under_a_tube(camera, [photograph(camera).data])
    assert (score > floor, zeros) == (True, 0), score
