import json
from pathlib import Path

import numpy as np
import pytest
import torch

from snapcube import Camera, Cube, Reconstructor, SnapcubeError, read_cubes
from snapcube.benchmarks.ablation import VARIATIONS
from snapcube.camera.generated import example_camera
from snapcube.methods.catalogue import build_network
from snapcube.methods.weights import SHIPPED as SHIPPED_WEIGHTS
from snapcube.methods.weights import Weights, read_tensors, shipped_path
from snapcube.metrics import psnr
from snapcube.physics.measurement import Measurement
from snapcube.training.crops import Scenes
from snapcube.training.examples import Examples, Setup
from snapcube.training.held_out import read_split
from snapcube.training.recipe import SHIPPED, Recipe
from snapcube.training.run import train
from snapcube.training.sampler import Sampler
from snapcube.training.trainer import Trainer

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
        Weights.load("b.safetensors").network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=1e-7
    )
    with pytest.raises(SnapcubeError, match=r"b\.checkpoint: is from a run with another recipe"):
        train(cubes, lab, TINY.changed(batch=1), "b.safetensors")


@one_camera
def test_two_processes_step_along_the_mean_of_their_gradients(lab, torchrun):
    Path("one.toml").write_text(TINY_FILE.replace("steps = 6", 'steps = 1\noptimiser = "adam"'))
    out = torchrun("train", "scenes", "--camera", "rig.toml", "--recipe", "one.toml", "-o", "two.safetensors")
    assert out.count("wrote two.safetensors") == 1
    assert Weights.load("two.safetensors").training["processes"] == 2

    recipe = Recipe.load("one.toml")
    torch.manual_seed(recipe.seed)
    network = build_network("fast", "cassi", lab.bands, recipe.network).place(torch.device("cpu"))
    trainer = Trainer(network, dict(read_cubes("scenes")), lab, recipe, torch.device("cpu"))

    def gradient(process):
        network.zero_grad(set_to_none=False)
        trainer.differentiate(trainer.seeded(0, process))
        return torch.cat([part.flatten() for part in trainer.gradients])

    first, second = gradient(0), gradient(1)
    state, count = read_tensors("two.checkpoint", "checkpoint")[0], len(list(network.parameters()))
    taken = torch.cat([state[f"optimiser 0/{index}/exp_avg"].flatten() for index in range(count)]) / (1 - 0.9)
    assert (taken - (first + second) / 2).norm() < 0.05 * (first - second).norm()


@one_camera
def test_starting_weights_must_have_the_recipes_network(lab, command):
    Path("tiny.toml").write_text(TINY_FILE + "fine = 8\n")
    code, _, error = command("train", "scenes", "--camera", "rig.toml", "--recipe", "tiny.toml", "--init", "default")
    assert code == 1
    assert "[network] has fine = 8, but the starting weights have 24" in error


@one_camera
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
def test_a_resumed_checkpoint_is_not_kept_mapped(lab):
    cubes, mapped = dict(read_cubes("scenes")), []

    def look(trainer, entry):
        mapped.append("w.checkpoint" in Path("/proc/self/maps").read_text())

    for steps in (1, 2):
        train(cubes, lab, TINY.changed(steps=steps), "w.safetensors", report=look)
    assert mapped == [False, False]


@one_camera
def test_adapting_the_shipped_weights_needs_no_data_and_keeps_to_its_time(lab, command, monkeypatch):
    monkeypatch.setattr("snapcube.training.examples._GENERATED_SCENES", 2)
    assert command("train", "--camera", "rig.toml", "--init", "default", "--minutes", 0.01)[0] == 0
    adapted, shipped = Weights.load("weights.safetensors"), Weights.load(shipped_path("fast", "cassi"))
    assert adapted.training["seconds"] >= 0.6
    assert adapted.training["start"] == shipped.training
    assert (
        0
        < (adapted.network.stages[0].denoiser.down.weight - shipped.network.stages[0].denoiser.down.weight).abs().max()
        < 0.01
    )


def test_a_grown_network_starts_about_as_good_and_trains_its_new_stages(lab):
    cubes, start = dict(read_cubes("scenes")), Weights.load(shipped_path("fast", lab.kind))
    stages = len(start.network.stages) + 2
    recipe = TINY.changed(network={"stages": stages}, steps=2, learning_rate=1e-4)
    grown = train(cubes, lab, recipe, "w.safetensors", start=start, validation=cubes)
    truth = cubes["truth"]
    before = psnr(Reconstructor(lab, "fast")(lab.capture(truth)).data, truth.data)
    assert grown.training["validation_psnr"] > before - 0.3
    assert len(Weights.load("w.safetensors").network.stages) == stages
    assert grown.network.stages[-1].denoiser.write.weight.any()


@one_camera
def test_a_teacher_changes_the_target_and_the_result_is_a_mean_of_its_weights(lab, monkeypatch):
    def trained(name, teacher):
        path = []

        def report(trainer, entry):
            path.append(trainer.network.stages[0].denoiser.write.weight.detach().clone())

        start = Weights.load(shipped_path("fast", "cassi"))
        weights = train(cubes, lab, TINY.changed(network={}), name, start=start, teacher=teacher, report=report)
        return weights, path

    monkeypatch.setattr("snapcube.training.trainer._MEMORY", 1)  # which makes it the mean of all steps
    cubes, teacher = dict(read_cubes("scenes")), Weights.load(shipped_path("fast", "cassi"))
    monkeypatch.setattr(teacher.network, "forward", lambda plan, measurement: torch.zeros(()))
    (alone, path), (taught, _) = trained("a.safetensors", None), trained("b.safetensors", teacher)
    torch.testing.assert_close(alone.network.stages[0].denoiser.write.weight, torch.stack(path).mean(0))
    assert taught.training["loss"] > 1.3 * alone.training["loss"]  # no cube that fits the frame is that dark


@pytest.mark.parametrize("path", sorted(SHIPPED_WEIGHTS.glob("*.safetensors")), ids=lambda path: path.stem)
def test_shipped_weights_have_a_recipe_that_builds_their_network(path):
    weights = Weights.load(path)
    recipe = Recipe.load(f"{path.stem.removesuffix('-filter-array') if weights.method == 's2mlp' else path.stem}-gpu")
    built = build_network(recipe.method, weights.kind, len(weights.shifts), recipe.network)
    assert built.settings() == weights.network.settings()


def test_the_largest_networks_leave_checkpoints_under_16_mib(lab):
    recipe = Recipe.load(f"best-{lab.kind}-gpu").changed(steps=1, batch=1, rows=16, columns=32, procedural=0)
    train(dict(read_cubes("scenes")), lab, recipe, "w.safetensors")
    assert 2**22 < Path("w.safetensors").stat().st_size < Path("w.checkpoint").stat().st_size < 2**24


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
        ('method = "slow"', "method must be one of fast, mosaic, s2mlp, or a class"),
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
    network, cpu = build_network("fast", "cassi", 3, {}), torch.device("cpu")
    batch = Examples({"ramp": ramp}, camera, network, Recipe(augment=False), cpu).draw(Setup(0, 0, False, 1))
    np.testing.assert_allclose(batch.truth[0, :, 3, 3], camera.wavelengths / 700, rtol=1e-3)
    with pytest.raises(SnapcubeError, match="ramp: the cube covers 400 to 700 nm"):
        Examples({"ramp": ramp}, Camera.cassi(np.ones((8, 8)), 1, [800, 900]), network, Recipe(), cpu)


def test_crops_are_whole_windows_of_one_scene_and_small_scenes_are_mirrored():
    down, across = np.indices((40, 50))
    ramps = np.dstack([down / 64, across / 64, np.zeros((40, 50))])
    cubes = [Cube(ramps, [1, 2, 3]), Cube(ramps[:5, :7] + np.array([0, 0, 1]), [1, 2, 3])]
    scenes = Scenes(cubes * 2, torch.device("cpu"))
    torch.manual_seed(0)
    sampler = Sampler(np.random.default_rng(0), torch.device("cpu"))
    crops = scenes.crops(200, (12, 20), lambda: np.array([1.0, 2, 3]), sampler, augment=False).movedim(3, 1)
    small = crops[:, 2].mean((1, 2))
    assert set(small.tolist()) == {0, 1}
    for axis in (2, 3):
        steps = 64 * crops.diff(dim=axis).abs().sum(1)
        assert set(steps[small == 0].unique().tolist()) == {1}
        assert set(steps[small == 1].unique().tolist()) == {0, 1}


def test_each_crop_of_a_batch_is_reconstructed_as_it_would_be_alone(small_camera, photograph):
    recipe = TINY.changed(batch=3, other_cameras=1, imperfect=1)
    network = Weights.load(shipped_path("fast", small_camera.kind)).network
    examples = Examples({"leaves": photograph(small_camera)}, small_camera, network, recipe, torch.device("cpu"))
    for seed in range(4):
        torch.manual_seed(seed)
        optics, measurement, _ = examples.draw(Setup(0, seed, True, 1))
        last = optics.with_mask(optics.mask[2:])
        alone = network(network.prepare(last, last), Measurement(*(p if p is None else p[2:] for p in measurement)))
        together = network(network.prepare(optics, optics), measurement)
        torch.testing.assert_close(together[2:], alone, atol=1e-3, rtol=0)


@one_camera
def test_validation_cubes_are_never_trained_on(lab, photograph):
    photograph(lab, seed=2).save("scenes/held_out/other.mat")
    cubes, held_out = read_split(Path("scenes"), Path("scenes/held_out"), lab)
    assert (list(cubes), list(held_out)) == (["truth"], ["other"])
