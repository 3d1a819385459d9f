from dataclasses import replace

import numpy as np
import pytest
import torch

from snapcube import Camera, Cube, Noise, Reconstructor
from snapcube.benchmarks.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.methods.networks.weights import Weights, build_network
from snapcube.reconstruction.recording import record

RNG = np.random.default_rng(0)
CAMERAS = {
    "filter array": example_camera("filter-array", 37, 50),
    "cassi": replace(example_camera("cassi", 40, 53), sensitivity=np.linspace(0.5, 1, 28), noise=Noise(read=0.01)),
    "a mask per band": Camera.cassi(RNG.random((24, 30, 9)), 1.3, direction="up"),
    "one row": Camera.cassi(RNG.random((1, 30)), 2, bands=4),
}


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("name", "method"), [*((name, "fast") for name in CAMERAS), ("cassi", "s2mlp")])
def test_later_frames_get_what_a_first_frame_would(name, method, precision):
    camera = replace(CAMERAS[name], sensor=Sensor(saturation=1000))
    network = build_network(method, camera.kind, camera.bands, {"stages": 2} if method == "fast" else {"channels": 8})
    reconstruct = Reconstructor(
        camera, weights=Weights(network, method, camera.kind, camera.shifts, None, {}), device="cpu", check=False
    )
    network.precision, replay = precision, reconstruct.pipeline.whole
    snapshots = [camera.capture(Cube(gain * RNG.random(camera.cube_shape))) for gain in range(1, 7)]
    for snapshot in snapshots[1::2]:
        snapshot.flat[RNG.integers(snapshot.size, size=3)] = 1000
    cubes = [reconstruct(snapshot).data for snapshot in snapshots]
    assert [recording is not None for recording in replay._recordings.values()] == [True, True]
    assert not torch.is_autocast_enabled("cpu")
    reconstruct.pipeline.whole = replay._run
    for snapshot, cube in zip(snapshots, cubes, strict=True):
        np.testing.assert_array_equal(cube, reconstruct(snapshot).data)


def test_a_recording_keeps_its_constants_and_follows_views_and_changes_in_place():
    scale = torch.arange(6.0)

    def run(values):
        doubled = values * (2 * scale).view(2, 3)
        doubled.T[1:].add_(values[:, 0])
        doubled[0, 0] = values.sum()
        return doubled[:, :2]

    replay, values = record(run, torch.zeros(2, 3)), torch.rand(3, 3).T[1:]
    expected = run(values)
    scale.zero_()
    assert torch.equal(replay(values), expected)


def test_adding_to_a_constant_cannot_be_recorded():
    with pytest.raises(AssertionError, match="constant"):
        record(lambda values: torch.zeros(3).add_(values), torch.ones(3))
