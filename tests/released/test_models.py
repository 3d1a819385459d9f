"""Cameras, weights and checkpoints written by release 0.1.0, and what that release made of them, in expected.npz."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from snapcube import Camera, Noise, Reconstructor, read_cubes
from snapcube.methods.weights import read_tensors
from snapcube.training.recipe import Recipe
from snapcube.training.run import starting_weights, train
from snapcube.training.trainer import Trainer

HERE = Path(__file__).parent
EXPECTED = dict(np.load(HERE / "expected.npz"))
KINDS = ["cassi", "filter-array"]


@pytest.fixture(autouse=True)
def float32_layers(monkeypatch):
    monkeypatch.setattr("snapcube.methods.network.fastest_precision", lambda device: torch.float32)


def camera_of(kind):
    return Camera.load(HERE / "cameras" / f"{kind}.toml")


def departure(kind, weights, name):
    """From the release's cube, relative to its size."""
    cube = Reconstructor(camera_of(kind), weights=weights)(EXPECTED[f"{kind} snapshot"]).data[::2, ::2]
    return np.linalg.norm(cube - EXPECTED[name]) / np.linalg.norm(EXPECTED[name])


@pytest.mark.parametrize("kind", KINDS)
def test_a_camera_takes_the_same_snapshot(kind):
    camera, scene = camera_of(kind), np.load(HERE / "training/scene.npz")["cube"]
    snapshot = camera.capture(scene[: camera.cube_shape[0], : camera.cube_shape[1]])
    np.testing.assert_allclose(snapshot, EXPECTED[f"{kind} snapshot"], atol=1e-5)
    np.testing.assert_allclose(camera.wavelengths, np.linspace(450, 650, 8), atol=0.05)


def test_a_camera_keeps_its_sensor_and_noise():
    camera = camera_of("cassi")
    assert (camera.noise, camera.sensor.crop, camera.sensor.saturation) == (Noise(12, 0.002, 12), (1, 2, 35, 16), 40)
    np.testing.assert_array_equal(camera.sensor.bad_pixels, np.eye(37, 20))


@pytest.mark.parametrize(("method", "kind"), [("fast", "cassi"), ("fast", "filter-array"), ("s2mlp", "filter-array")])
def test_weights_give_the_same_cube(method, kind):
    assert departure(kind, HERE / f"training/{method}-{kind}.safetensors", f"{method}-{kind}") < 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_opens_whole_and_goes_on(kind, tmp_path, monkeypatch):
    def step_after_saving(trainer, step=Trainer.step):
        trainer.save(tmp_path / f"{trainer.progress.step}.checkpoint", {})
        step(trainer)

    monkeypatch.setattr(Trainer, "step", step_after_saving)
    shutil.copy(released := HERE / f"training/tuned-{kind}.checkpoint", tmp_path / "w.checkpoint")
    camera, start = camera_of(kind), HERE / f"training/fast-{kind}.safetensors"
    scenes, recipe = dict(read_cubes(HERE / "training/scene.npz")), Recipe.load(HERE / "training/fast.toml")
    train(scenes, camera, recipe, tmp_path / "w.safetensors", start=starting_weights(start, camera), device="cpu")
    assert sorted(path.stem for path in tmp_path.glob("*.checkpoint")) == ["3", "4", "5", "w"]
    stored, opened = (read_tensors(path, "checkpoint")[0] for path in (released, tmp_path / "3.checkpoint"))
    assert all(torch.equal(tensor, opened[name]) for name, tensor in stored.items())
    finished, resumed, first = (
        torch.cat([tensor.flatten() for tensor in read_tensors(path, "weights")[0].values()])
        for path in (HERE / f"training/finished-{kind}.safetensors", tmp_path / "w.safetensors", start)
    )
    assert (resumed - finished).norm() < 0.5 * (first - finished).norm()  # its crops are not that release's
