from dataclasses import replace

import numpy as np
import pytest
import torch

from snapcube import Reconstructor
from snapcube.camera.sensor import Sensor
from snapcube.metrics import psnr

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("dead_share", [0, 0.05])
def test_plain_and_replayed_calls_agree_with_the_cpu(small_camera, photograph, dead_share):
    dead = np.random.default_rng(0).random(small_camera.snapshot_shape) < dead_share
    camera, truth = replace(small_camera, sensor=Sensor(bad_pixels=dead)), photograph(small_camera)
    snapshot, reconstruct = camera.capture(truth), Reconstructor(camera, device="cuda")
    expected = psnr(Reconstructor(camera, device="cpu")(snapshot).data, truth.data)
    cubes = {gain: reconstruct(gain * snapshot) for gain in (1, 2, 3)}
    for gain, cube in cubes.items():
        assert psnr(cube.data / gain, truth.data) == pytest.approx(expected, abs=0.05)
