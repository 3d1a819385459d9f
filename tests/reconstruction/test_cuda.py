from dataclasses import replace

import numpy as np
import pytest
import torch

from snapcube import Reconstructor
from snapcube.camera.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.methods.networks.fast.unfolding import Unfolding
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


@pytest.mark.parametrize("tiles", [False, True])
@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_clipped_reflectance_agrees_with_the_cpu_wherever_it_is_left(kind, tiles, photograph, monkeypatch):
    camera = example_camera(kind, 300, 96)
    snapshot, white = camera.capture(photograph(camera)), camera.capture(np.ones(camera.cube_shape))
    snapshot = snapshot.clip(max=np.quantile(snapshot, 0.995))
    if tiles:
        monkeypatch.setattr(Unfolding, "tile_pixels", 500)
    expected = Reconstructor(camera, "fast", device="cpu", white=white)(snapshot).data
    reconstruct = Reconstructor(camera, "fast", device="cuda", white=white)
    assert (len(reconstruct.pipeline.tiling.tiles) > 1) == tiles
    left, copied = reconstruct(snapshot, on_device=True), reconstruct(snapshot).data
    assert left.is_cuda
    assert reconstruct.defects.clipped.any()
    assert psnr(left.cpu().numpy(), copied) > 60
    assert psnr(copied, expected) > 40
