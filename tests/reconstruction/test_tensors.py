"""snapcube inside a researcher's PyTorch program."""

import pickle
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from snapcube import Camera, Cube, Noise, Reconstructor, SnapcubeError, evaluate
from snapcube.camera.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.reconstruction.devices import pick_device


@given(st.sampled_from(["right", "left", "down", "up", None]), st.sampled_from([1, 1.7, -2]), st.booleans())
def test_optics_equal_capture(direction, step, plain):
    rng = np.random.default_rng(0)
    if direction:
        camera = Camera.cassi(rng.uniform(0.1, 1, (5, 7, 1 if plain else 3)), step, bands=3, direction=direction)
    else:
        camera = Camera.filter_array(rng.integers(4, size=(5, 7)), filters=rng.random((4, 3)))
    camera = camera if plain else replace(camera, sensitivity=rng.uniform(0.2, 1, 3))
    cube, optics = torch.tensor(rng.random((1, 3, 5, 7)), dtype=torch.float32), camera.optics()
    frame = optics.forward(cube)
    np.testing.assert_allclose(frame[0, 0], camera.capture(cube[0].permute(1, 2, 0).numpy()), atol=1e-6)
    torch.testing.assert_close((optics.adjoint(frame) * cube).sum(), frame.square().sum())


@pytest.mark.parametrize("form", [np.array, torch.tensor, list], ids=["array", "tensor", "list"])
def test_a_batch_gives_what_its_members_give(small_camera, photograph, form):
    truths, reconstruct = [photograph(small_camera, seed) for seed in (1, 2)], Reconstructor(small_camera, "fast")
    batch = form(np.array([truth.data for truth in truths]))
    snapshots = small_camera.capture(batch)
    assert isinstance(snapshots, torch.Tensor if form is torch.tensor else np.ndarray)
    cubes = reconstruct(list(snapshots) if form is list else snapshots)
    alone = [evaluate(reconstruct(small_camera.capture(truth)), truth) for truth in truths]
    assert evaluate(cubes, batch) == alone
    assert evaluate(reconstruct(snapshots[:, None]), truths) == alone
    assert evaluate(reconstruct(snapshots[0]).data, batch[0]) == alone[0]
    with pytest.raises(SnapcubeError, match="2 cubes, but 1 truths"):
        evaluate(cubes, truths[0])


def test_a_colour_picture_is_not_taken_for_a_batch(small_camera):
    with pytest.raises(SnapcubeError, match="one grey frame"):
        Reconstructor(small_camera, "tv")(np.ones((*small_camera.snapshot_shape, 3)))


@pytest.mark.parametrize("direction", ["right", "up"])
def test_gradients_reach_the_mask_through_capture(direction):
    mask, cube = torch.full((5, 7), 0.5, requires_grad=True), np.random.default_rng(0).random((5, 7, 3))
    camera = Camera.cassi(mask, 1.5, bands=3, direction=direction)
    camera.capture(cube, Noise(shot_bits=10, bit_depth=8)).sum().backward()
    np.testing.assert_allclose(mask.grad, cube.sum(2), rtol=1e-5)
    (through_optics,) = torch.autograd.grad(camera.optics().forward(torch.ones(1, 3, 5, 7)).sum(), mask)
    np.testing.assert_allclose(through_optics, 3)


@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_a_mask_is_designed_through_the_reconstruction(kind, photograph):
    start = example_camera(kind, 32, 48)
    truth = torch.from_numpy(photograph(start).data)
    design = torch.tensor(start.mask if start.filters is None else start.filters, requires_grad=True)
    camera = replace(start, **{"mask" if start.filters is None else "filters": design})
    reconstruct, optimiser, losses = Reconstructor(camera, "fast"), torch.optim.Adam([design], 0.01), []
    with torch.no_grad():
        plain = reconstruct(camera.capture(truth))
    for step in range(6):
        cube = reconstruct(camera.capture(truth))
        if step == 0:
            np.testing.assert_allclose(cube.detach(), plain.data, atol=0.01)
        losses.append((cube - truth).square().mean())
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.8 * losses[0]
    with torch.no_grad():
        assert np.square(reconstruct(camera.capture(truth)).data - truth.numpy()).mean() < 0.8 * losses[0]
    with pytest.raises(SnapcubeError, match="gradients pass only through networks"):
        Reconstructor(camera, "tv")(camera.capture(truth))


@contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting", [float64_default, lambda: torch.autocast("cpu"), lambda: torch.device("meta"), torch.inference_mode]
)
def test_the_callers_settings_change_nothing_and_are_left_alone(small_camera, photograph, setting):
    truth = photograph(small_camera)
    expected, state = Reconstructor(small_camera)(small_camera.capture(truth)), torch.get_rng_state()
    with setting():
        cube = Reconstructor(small_camera)(small_camera.capture(truth))
    np.testing.assert_array_equal(cube.data, expected.data)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_callers_frame_is_not_changed(small_camera, photograph):
    camera = replace(small_camera, sensor=Sensor(saturation=5))
    snapshot = camera.capture(photograph(camera))
    Reconstructor(camera)(given := snapshot.copy())
    np.testing.assert_array_equal(given, snapshot)


def test_a_reconstructor_can_be_sent_to_another_process(small_camera):
    reconstruct, snapshot = Reconstructor(small_camera), small_camera.capture(Cube(np.ones(small_camera.cube_shape)))
    copy = pickle.loads(pickle.dumps(reconstruct))
    np.testing.assert_array_equal(copy(snapshot).data, reconstruct(snapshot).data)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose CUDA does not work")
def test_a_gpu_that_is_counted_but_cannot_be_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(SnapcubeError, match="the device cuda cannot be used"):
        pick_device("cuda")


def test_a_cube_left_on_the_device_is_the_same_and_can_feed_a_model(small_camera, photograph):
    camera = replace(small_camera, direction="up") if small_camera.physics.disperses else small_camera
    snapshot, reconstruct = camera.capture(photograph(camera)), Reconstructor(camera, device="cpu")
    (cube,) = reconstruct([snapshot], on_device=True)
    np.testing.assert_array_equal(cube, reconstruct(snapshot).data)
    model = torch.nn.Linear(camera.bands, 1)
    model(cube).sum().backward()
    assert model.weight.grad.all()
