import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from snapcube import Camera, Cube, SnapcubeError
from snapcube.benchmarks.trials import COLUMNS, Trials, run_trials
from snapcube.camera.generated import example_camera, generated_camera
from snapcube.camera.sensor import Sensor

OWN_NETWORK = """
import torch

class Net(torch.nn.Module):
    def forward(self, frame, optics):
        return optics.adjoint(frame / optics.gram.clamp(min=0.1))
"""


def answering(cube_of):
    return lambda camera: lambda frame: Cube(cube_of(camera, frame))


def test_the_trials_appear_in_every_format_for_a_users_own_network(lab, command):
    Path("own.py").write_text(OWN_NETWORK)
    outputs = [word for suffix in ("json", "csv", "md", "tex") for word in ("-o", f"t.{suffix}")]
    options = "--camera", "rig.toml", "--method", "own.py:Net"
    code, out, _ = command("benchmark", "quality", "scenes", *options, *outputs)
    report = json.loads(Path("t.json").read_text())
    (results,) = report["trials"]["methods"]
    assert (code, results["name"], report["trials"]["size"]) == (0, "own.py:Net", [50, 70])
    assert [key for key in COLUMNS if results[key] is None] == ([] if lab.physics.disperses else ["rig_loss"])
    for text in out, Path("t.md").read_text(), Path("t.tex").read_text():
        assert f"{report['methods'][0]['psnr']:.2f}" in text
        assert all(f"{results[key]:.2f}" in text for key in COLUMNS if results[key] is not None)
    first, *_, last = csv.DictReader(Path("t.csv").read_text().splitlines())
    assert (first["score"], first["chart SAM"], last["score"]) == ("PSNR", "", "")
    assert (last["method"], last["chart SAM"]) == ("own.py:Net", f"{results['chart_sam']:.2f}")
    assert json.loads(command("benchmark", "quality", *options, "--json")[1]) == {"trials": report["trials"]}
    assert "give a folder" in command("benchmark", "quality", *options, "--read-noise", 0.1)[2]


@pytest.mark.parametrize("direction", ["right", "up"])
def test_a_lamp_costs_only_a_method_that_looks_at_the_whole_frame(direction):
    trials = Trials(generated_camera("aperture", (48, 64), np.linspace(450, 650, 8), direction=direction))

    def local(camera, frame):
        return np.tile(frame[:48, :64, None] / 4, 8)

    def scaled_by_the_peak(camera, frame):
        return local(camera, frame * trials.frame.max() / frame.max())

    near, far = (trials.run(answering(method)) for method in (local, scaled_by_the_peak))
    assert near["lamp_loss"] == pytest.approx(0, abs=0.01)
    assert min(far["lamp_loss"], far["hot_pixels_loss"]) > 1


def test_a_black_highlight_loses_and_a_bright_one_does_not():
    trials = Trials(example_camera("filter-array", 64, 64))

    def knowing_the_scene(camera, frame):
        """Clipped pixels are black if they are declared, and else white."""
        clipped = (frame == frame.max())[..., None] & ((frame == frame.max()).sum() > 1)
        return np.where(clipped, camera.sensor.saturation is None, trials.scene + 0.01)

    results = trials.run(answering(knowing_the_scene))
    assert results["plain_psnr"] == pytest.approx(40, abs=0.1)
    assert results["undeclared_clipping_loss"] == pytest.approx(0, abs=0.1)
    assert results["clipping_loss"] > 5


def test_charts_and_lamps_have_features_that_smooth_spectra_miss():
    trials = Trials(example_camera("cassi", 64, 64))
    basis = trials.camera.tile().basis().numpy()

    def roughness(scene):
        return np.linalg.norm(scene - scene @ basis @ np.linalg.pinv(basis)) / np.linalg.norm(scene)

    assert min(map(roughness, trials.charts + trials.lit)) > 3 * roughness(trials.scene)


@pytest.mark.parametrize("wavelengths", [None, np.linspace(1000, 700, 5)])
def test_any_camera_is_cut_to_size_and_a_refusal_is_noted(wavelengths):
    camera = Camera.cassi(np.random.default_rng(0).random((300, 40)), 1.5, wavelengths, 5)
    camera = replace(camera, sensor=Sensor(dark=np.ones(camera.snapshot_shape)))

    def refusing(camera):
        raise SnapcubeError("too small")

    table = run_trials(camera, [("a", refusing), ("b", answering(lambda camera, _: np.ones(camera.cube_shape)))])
    assert "256 x 40" in table.caption
    assert "a failed: too small." in table.caption
    assert [[bool(cell) for cell in row[1:]] for row in table.rows] == [[False] * 8, [True] * 8]
