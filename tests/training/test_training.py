import json
from pathlib import Path

import numpy as np
import pytest
import torch

from snapcube import Camera, Cube, SnapcubeError, read_cubes
from snapcube.benchmarks.ablation import VARIATIONS
from snapcube.benchmarks.generated import example_camera
from snapcube.methods.networks.weights import Weights, build_network, shipped_path
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.training.crops import Scenes
from snapcube.training.examples import Examples
from snapcube.training.held_out import read_split
from snapcube.training.recipe import SHIPPED, Recipe
from snapcube.training.run import train

TINY = Recipe(
    network={"stages": 2, "fine": 8, "coarse": 8},
    steps=12,
    batch=2,
    rows=16,
    columns=32,
    other_cameras=0.5,
    imperfect=0.8,
)
TINY_FILE = "steps = 6\nbatch = 1\nrows = 16\ncolumns = 32\n[network]\nstages = 1\n"
one_camera = pytest.mark.parametrize("small_camera", ["cassi"], indirect=True)


def test_training_improves_the_validation_score(lab, photograph):
    cubes, held_out = {str(seed): photograph(lab, seed) for seed in (2, 3, 4)}, dict(read_cubes("scenes"))
    recipe = TINY.changed(steps=60, learning_rate=0.02, clip=0.1, other_cameras=0, imperfect=0, columns=64)
    untrained = train(cubes, lab, recipe.changed(steps=1, learning_rate=0), "a.safetensors", validation=held_out)
    trained = train(cubes, lab, recipe, "b.safetensors", validation=held_out)
    log = [json.loads(line) for line in Path("b.log").read_text().splitlines()]
    assert [entry["step"] for entry in log] == list(range(6, 61, 6))
    assert log[-1]["psnr"] == trained.training["validation_psnr"] > untrained.training["validation_psnr"] + 0.5


def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(lab, monkeypatch):
    def die(trainer, entry):
        if trainer.progress.step == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr("snapcube.training.run._CHECKPOINT_SECONDS", 0)
    cubes, steps = dict(read_cubes("scenes")), []
    unbroken = train(cubes, lab, TINY, "a.safetensors")
    with pytest.raises(KeyboardInterrupt):
        train(cubes, lab, TINY, "b.safetensors", report=die)
    assert not Path("b.safetensors").exists()
    train(cubes, lab, TINY, "b.safetensors", report=lambda trainer, entry: steps.append(trainer.progress.step))
    assert steps == [8, 9, 10, 11, 12]
    torch.testing.assert_close(
        Weights.load("b.safetensors").network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0
    )
    with pytest.raises(SnapcubeError, match=r"b\.checkpoint: is from a run with another recipe"):
        train(cubes, lab, TINY.changed(batch=1), "b.safetensors")


@one_camera
def test_two_processes_train_one_network(lab, torchrun, command):
    Path("tiny.toml").write_text(TINY_FILE)
    arguments = ("train", "scenes", "--camera", "rig.toml", "--recipe", "tiny.toml", "-o")
    assert torchrun(*arguments, "two.safetensors").count("wrote two.safetensors") == 1
    command(*arguments, "one.safetensors")
    one, two = Weights.load("one.safetensors"), Weights.load("two.safetensors")
    assert (two.training["processes"], two.training["step"]) == (2, 6)
    assert not torch.allclose(
        one.network.stages[0].refiner.down.weight, two.network.stages[0].refiner.down.weight, atol=1e-4
    )
    assert (
        command("reconstruct", "frame.npy", "--camera", "rig.toml", "--weights", "two.safetensors", "-o", "c.npy")[0]
        == 0
    )


@one_camera
def test_adapting_the_shipped_weights_needs_no_data_and_keeps_to_its_time(lab, command, monkeypatch):
    monkeypatch.setattr("snapcube.training.examples._GENERATED_SCENES", 2)
    assert command("train", "--camera", "rig.toml", "--init", "default", "--minutes", 0.01)[0] == 0
    adapted, shipped = Weights.load("weights.safetensors"), Weights.load(shipped_path("fast", "cassi"))
    assert adapted.training["seconds"] >= 0.6
    assert adapted.training["start"] == shipped.training
    assert (
        0
        < (adapted.network.stages[0].refiner.down.weight - shipped.network.stages[0].refiner.down.weight).abs().max()
        < 0.01
    )


@pytest.mark.parametrize("variation", VARIATIONS)
def test_each_variation_of_the_paper_trains_all_its_weights(variation, photograph, tmp_path):
    camera, settings = example_camera("cassi", 12, 20), {"channels": 8} | VARIATIONS[variation]
    recipe = Recipe.load("s2mlp-paper-real").changed(network=settings, steps=3, rows=12, columns=12, learning_rate=0.01)
    trained = train({"leaves": photograph(camera)}, camera, recipe, tmp_path / "w.safetensors").network
    torch.manual_seed(recipe.seed)
    fresh = build_network("s2mlp", "cassi", 28, settings)
    assert not any(map(torch.equal, trained.parameters(), fresh.parameters()))


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_recipes_have_a_budget(path):
    recipe = Recipe.load(path.stem)
    assert recipe.steps or recipe.minutes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 3", "unknown key 'stepz'; did you mean 'steps'"),
        ("batch = 0", "batch must be a whole number from 1 to 1024"),
        ('learning_rate = "fast"', "learning_rate must be a number"),
        ('optimiser = "sgd"', "optimiser must be one of muon, adam"),
        ("[network]\nstages = 1e9", "stages must be a whole number"),
        ('method = "s2mlp"\nother_cameras = 0.5', "tied to one camera"),
    ],
)
def test_bad_recipes_are_refused(text, message, tmp_path):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(SnapcubeError, match=rf"r\.toml: .*{message}"):
        Recipe.load(tmp_path / "r.toml")


def test_cubes_are_resampled_and_brought_to_scale():
    wavelengths = np.linspace(400, 700, 31)
    ramp = Cube(np.broadcast_to(wavelengths * 90, (20, 20, 31)), wavelengths)  # in counts
    camera = Camera.cassi(np.ones((8, 8)), 1, [455, 525, 695])
    batch = Examples({"ramp": ramp}, camera, Recipe(augment=False), torch.device("cpu")).draw(np.random.default_rng(0))
    np.testing.assert_allclose(batch.truth[0, :, 3, 3], camera.wavelengths / 700, rtol=1e-3)
    with pytest.raises(SnapcubeError, match="ramp: the cube covers 400 to 700 nm"):
        Examples({"ramp": ramp}, Camera.cassi(np.ones((8, 8)), 1, [800, 900]), Recipe(), torch.device("cpu"))


def test_crops_are_whole_windows_of_one_scene_and_small_scenes_are_mirrored():
    down, across = np.indices((40, 50))
    ramps = np.dstack([down / 64, across / 64, np.zeros((40, 50))])
    cubes = [Cube(ramps, [1, 2, 3]), Cube(ramps[:5, :7] + np.array([0, 0, 1]), [1, 2, 3])]
    scenes = Scenes(cubes * 2, torch.device("cpu"))
    crops = scenes.crops(200, (12, 20), np.array([1.0, 2, 3]), np.random.default_rng(0), augment=False)
    small = crops[:, 2].mean((1, 2))
    assert set(small.tolist()) == {0, 1}
    for axis in (2, 3):
        steps = 64 * crops.diff(dim=axis).abs().sum(1)
        assert set(steps[small == 0].unique().tolist()) == {1}
        assert set(steps[small == 1].unique().tolist()) == {0, 1}


def test_each_crop_of_a_batch_is_reconstructed_as_it_would_be_alone(small_camera, photograph):
    recipe = TINY.changed(batch=3, other_cameras=1, imperfect=1)
    examples = Examples({"leaves": photograph(small_camera)}, small_camera, recipe, torch.device("cpu"))
    network = Weights.load(shipped_path("fast", small_camera.kind)).network
    for seed in range(4):
        optics, positions, measurement, _ = examples.draw(np.random.default_rng(seed))
        last = Optics(optics.mask[2:], optics.shifts)
        alone = network(
            network.rig(last, positions, last), Measurement(*(p if p is None else p[2:] for p in measurement))
        )
        together = network(network.rig(optics, positions, optics), measurement)
        torch.testing.assert_close(together[2:], alone, atol=1e-3, rtol=0)


@one_camera
def test_validation_cubes_are_never_trained_on(lab, photograph):
    photograph(lab, seed=2).save("scenes/held_out/other.mat")
    cubes, held_out = read_split(Path("scenes"), Path("scenes/held_out"), lab)
    assert (list(cubes), list(held_out)) == (["truth"], ["other"])
