from dataclasses import replace

import numpy as np
import pytest
import torch

from snapcube import Camera, Reconstructor
from snapcube.camera.generated import example_camera
from snapcube.methods.subspace import lit_part
from snapcube.metrics import psnr

RADIUS = np.hypot(*np.mgrid[-1:1:160j, -1:1:160j])[..., None]


def behind(stop, kind):
    camera = example_camera(kind, 160, 160)
    return replace(camera, mask=(camera.transmission(camera.mask) * stop).astype(np.float32), filters=None)


def corner(optics):
    return optics.mask[..., :40, :40].mean() / optics.mask[..., 60:100, 60:100].mean()


@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_an_even_mask_is_left_as_it_is(kind):
    optics = behind(1, kind).optics()
    assert optics.flat_fielded(optics) == (optics, None)
    assert lit_part(optics) is optics


def test_evened_optics_give_the_same_frame_of_the_shaded_scene():
    optics, cube = behind(np.exp(-(RADIUS**2)), "cassi").optics(), torch.rand(1, 28, 160, 160)
    even, shading = optics.flat_fielded(optics)
    torch.testing.assert_close(even.forward(cube * shading), optics.forward(cube), rtol=1e-4, atol=1e-4)
    assert corner(optics) < 0.4 < 0.6 < corner(even) < 1.1


@pytest.mark.parametrize("stop", [RADIUS < 0.7, np.exp(-0.8 * RADIUS**2)], ids=["field stop", "vignetting"])
@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_an_uneven_mask_costs_little_where_it_passes_light(kind, stop, photograph):
    truth, lit = photograph(behind(1, kind)), stop[..., 0] > 0
    even, uneven = (
        psnr(Reconstructor(camera)(camera.capture(truth)).data[None, lit], truth.data[None, lit])
        for camera in (behind(1, kind), behind(stop, kind))
    )
    assert uneven > even - 1.5


def test_vignetting_is_evened_out_with_few_bands_too(photograph):
    mask = np.random.default_rng(0).integers(2, size=(160, 160))
    cameras = [Camera.cassi(mask * stop, step=3, bands=6) for stop in (1, np.exp(-1.5 * RADIUS[..., 0] ** 2))]
    truth = photograph(cameras[0])
    even, uneven = (psnr(Reconstructor(camera)(camera.capture(truth)).data, truth.data) for camera in cameras)
    assert uneven > even - 1.5
