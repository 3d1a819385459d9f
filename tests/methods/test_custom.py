import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from snapcube import Reconstructor, SnapcubeError, read_cube, read_cubes
from snapcube.camera.generated import example_camera
from snapcube.methods.weights import Weights
from snapcube.metrics import psnr
from snapcube.training.recipe import Recipe
from snapcube.training.run import train

PAGE = (Path(__file__).parents[2] / "docs/your-network.md").read_text(encoding="utf-8")
NETWORK, DESIGN = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
AWKWARD = """
class Awkward(nn.Module):
    def __init__(self, Width):
        super().__init__()
        first, last = nn.Conv2d(28, Width, 1), nn.Conv2d(Width, 28, 1)
        self.layers = nn.Sequential(first, nn.BatchNorm2d(Width), nn.Dropout(), last)
        self.unused, self.tied = nn.Conv2d(2, 2, 3), self.layers[0]

    def forward(self, frame, optics):
        return self.layers(optics.adjoint(frame))
"""
one_camera = pytest.mark.parametrize("small_camera", ["cassi"], indirect=True)


@pytest.fixture
def mine(lab, monkeypatch):
    Path("mine.py").write_text(NETWORK + AWKWARD)
    monkeypatch.setattr("snapcube.training.examples._GENERATED_SCENES", 2)
    yield
    sys.modules.pop("mine", None)


@one_camera
def test_the_manuals_commands(lab, mine, photograph, command):
    photograph(lab, 2).save("CAVE/scene.mat")
    photograph(lab).save("held_out/scene01.mat")
    outputs = []
    for line in re.findall(r"^snapcube (.*)", PAGE, re.MULTILINE):
        brief = line.replace("--minutes 10", "--steps 20").replace("256x256", "24x24 --no-memory")
        code, out, error = command(*shlex.split(brief + " --json" * line.startswith("benchmark")))
        assert code == 0, error
        outputs.append(out)
    frame, cube, truth = np.load("frame.npy"), read_cube("cube.hdr").data, photograph(lab).data
    torch.manual_seed(0)  # as the recipe does
    assert psnr(cube, truth) > psnr(Reconstructor(lab, "mine:Net")(frame).data, truth)
    np.testing.assert_allclose(
        onnxruntime.InferenceSession("mine.onnx").run(None, {"snapshot": frame})[0], cube, atol=1e-4
    )
    scored, timed = json.loads(outputs[-2])["methods"], json.loads(outputs[-1])["timings"]
    assert [entry["name"] for entry in scored] == ["fast", "mine.safetensors"]
    assert scored[1]["psnr"] == pytest.approx(psnr(cube, truth), abs=0.01)
    assert [entry["method"] for entry in timed] == ["baseline", "fast", "mine:Net"]
    assert timed[2]["parameters"] == scored[1]["parameters"] > 0


def test_the_manuals_mask_design():
    exec(DESIGN, names := {})
    assert names["logits"].grad.abs().min() > 0


def test_weights_import_nothing_and_any_module_trains(lab, mine):
    recipe = Recipe("mine.py:Awkward", {"Width": 4}, steps=2, rows=16, columns=32, other_cameras=1, imperfect=1)
    trained = train(dict(read_cubes("scenes")), lab, recipe, "w.safetensors")
    del sys.modules["mine"]
    with pytest.raises(SnapcubeError, match=r"w\.safetensors: .* name its class: 'mine.py:Awkward'"):
        Reconstructor(lab, weights="w.safetensors")
    assert "mine" not in sys.modules
    frame = np.load("frame.npy")
    expected = Reconstructor(lab, weights=trained)(frame).data
    np.testing.assert_array_equal(Reconstructor(lab, "mine:Awkward", "w.safetensors")(frame).data, expected)
    held = sys.modules["mine"].Awkward(4)
    np.testing.assert_array_equal(Reconstructor(lab, held, "w.safetensors")(frame).data, expected)
    assert held.training
    with pytest.raises(SnapcubeError, match="do not fit mine:Net"):
        Weights.load("w.safetensors", sys.modules["mine"].Net())


def test_a_module_gets_the_frame_as_it_is_and_tiles_only_with_a_margin(lab, mine, photograph, monkeypatch):
    camera = example_camera(lab.kind, 300, 40)
    snapshot, module = camera.capture(photograph(camera)), Reconstructor(lab, "mine:Net").pipeline.method.module
    expected = module(torch.from_numpy(snapshot)[None, None], camera.optics())[0].permute(1, 2, 0).detach()
    monkeypatch.setattr("snapcube.methods.method.Method.tile_pixels", 2000)
    tiled = Reconstructor(camera, module)
    del type(module).margin
    whole = Reconstructor(camera, module)
    assert [len(one.pipeline.tiling.tiles) for one in (tiled, whole)] == [3, 1]
    for reconstruct in (tiled, whole):
        np.testing.assert_allclose(reconstruct(snapshot).data, expected, atol=1e-4)


class Lazy(nn.Module):
    def forward(self, frame, optics):
        return frame


@one_camera
@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("gone:Net", "there is no module gone"),
        ("mine:Nett", r"mine\.py has no torch.nn.Module called Nett"),
        ("mine:", "is named like mine:Net"),
        ("mine:Awkward", "cannot be built with .* 'Width'"),
        (Lazy(), "gave 1 x 1 x 50 x 124, not batch x bands x rows x columns: 1 x 28 x 50 x 70"),
    ],
)
def test_mistakes_are_named(lab, mine, method, message):
    with pytest.raises(SnapcubeError, match=message):
        Reconstructor(lab, method)(np.load("frame.npy"))
