from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift

from snapcube import Camera, Noise, Reconstructor, read_frame
from snapcube.camera.generated import example_camera, generated_camera
from snapcube.metrics import psnr
from snapcube.reconstruction.rig import RigFit

NOISE = Noise(read=0.003)


def softened(camera, offset=(0.4, -0.2)):
    mask = shift(gaussian_filter(camera.mask, (0.6, 0.6, 0)), (*offset, 0), order=1, mode="nearest")
    return replace(camera, mask=0.85 * mask + 0.15 * mask.mean())


@pytest.mark.parametrize("direction", ["right", "up"])
def test_a_soft_shifted_mask_on_a_dark_level_costs_little(direction, photograph):
    camera = replace(example_camera("cassi", 192, 192), direction=direction)
    real, truth, unaware = softened(camera), photograph(camera), Reconstructor(camera)
    snapshot = real.capture(truth, NOISE, seed=0)
    dark = 0.03 * snapshot.max()
    cube = unaware(snapshot + dark)
    assert psnr(cube.data, truth.data) > psnr(Reconstructor(real)(snapshot).data, truth.data) - 1
    assert unaware.rig.dark == pytest.approx(dark, rel=0.1)
    stored = unaware.rig.applied(camera)
    assert np.std(stored.mask - real.mask) < 0.3 * np.std(camera.mask - real.mask)
    assert RigFit(stored)(*stored.develop(snapshot + dark)).kernel is None


@pytest.mark.parametrize("step", [1, 2, 1.4])
@pytest.mark.parametrize("noise", [None, Noise(shot_bits=8)])
def test_a_right_camera_is_left_alone_under_any_light(step, noise, photograph):
    camera = generated_camera("aperture", (192, 192), np.linspace(450, 650, 28), step)
    scene, fit = photograph(camera).data, RigFit(camera)
    for lamp in (np.ones(28), np.eye(28)[0], np.eye(28)[13], np.eye(28)[[4, 12, 22]].sum(0) + 0.05, np.zeros(28)):
        rig = fit(camera.capture(scene * lamp, noise, seed=0), None)
        assert (rig.kernel is None, rig.dark) == (True, 0), (lamp, rig)


def test_light_from_beyond_a_cropped_mask_is_no_dark_level():
    wide = example_camera("cassi", 128, 320)
    camera = replace(wide, mask=wide.mask[:, 64:-64])
    assert RigFit(camera)(wide.capture(np.ones(wide.cube_shape))[:, 64:-64], None).dark == 0


def test_a_real_rigs_captures_agree_on_its_kernel_and_get_a_black_background(real_data):
    camera = Camera.load(real_data / "cameras/cassi_660.toml")
    reconstruct, centres = Reconstructor(camera), []
    for name in ("scene2", "scene3"):
        cube = reconstruct(read_frame(real_data / f"captures/tsa/{name}.mat")).data
        kernel = reconstruct.rig.kernel
        centres.append((kernel * np.indices(kernel.shape)).sum((1, 2)) / kernel.sum())
        assert abs(cube[600:, :60].mean()) < 0.003 * cube.mean(2).max()
    np.testing.assert_allclose(*centres, atol=0.2)
