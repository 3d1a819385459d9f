import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from snapcube import Reconstructor, evaluate, read_cube, read_frame
from snapcube.camera.generated import example_camera
from snapcube.reports.tables import Table

one_camera = pytest.mark.parametrize("small_camera", ["cassi"], indirect=True)


def test_quality_gives_the_scores_of_the_api(lab, command):
    code, out, _ = command("benchmark", "quality", "scenes", "--camera", "rig.toml", "--method", "fast", "-o", "t.json")
    expected = evaluate(Reconstructor(lab)(np.load("frame.npy")), read_cube("scenes/truth.mat"))
    (method,) = json.loads(Path("t.json").read_text())["methods"]
    assert code == 0
    assert f"rig.toml ({lab.kind}). Protocol: float" in out
    rows = [line.split()[:4] for line in out.splitlines()]
    for score in "psnr", "sam":
        assert ["fast", score.upper(), *[f"{method[score]:.2f}"] * 2] in rows
    assert (method["psnr"], method["ssim"], method["sam"]) == pytest.approx(
        (expected.psnr, expected.ssim, expected.sam), rel=1e-3
    )
    assert 10_000 < method["multiply_adds"] / (50 * 70) < 50_000


@one_camera
def test_quality_reads_the_toolboxs_folder_and_results(small_camera, photograph, command, tmp_path):
    data = tmp_path / "TSA_simu_data"
    (data / "Truth").mkdir(parents=True)
    mask, truths = small_camera.mask[..., 0], [photograph(small_camera, seed).data for seed in range(3)]
    savemat(data / "mask.mat", {"mask": mask})
    sheared = [np.pad(mask, ((0, 0), (2 * band, 54 - 2 * band))) for band in range(28)]
    savemat(data / "mask_3d_shift.mat", {"mask_3d_shift": np.stack(sheared, 2)})
    for number, truth in enumerate(truths, 1):
        savemat(data / "Truth" / f"scene{number:02}.mat", {"img": truth})
    savemat(tmp_path / "Test_result.mat", {"truth": np.stack(truths), "pred": np.stack(truths) + 0.01})
    results = f"{tmp_path / 'Test_result.mat'}:pred"
    options = "--method", "auto", "--results", results, "--no-trials", "--json"
    report = json.loads(command("benchmark", "quality", data, *options)[1])
    ours, theirs = report["methods"]
    assert list(ours["scenes"]) == ["Truth/scene01", "Truth/scene02", "Truth/scene03"]
    assert ours["psnr"] > 22
    assert theirs["psnr"] == pytest.approx(40, abs=0.05)


@pytest.fixture
def two_scenes(lab, photograph):
    """The second needs cropping and resampling."""
    photograph(example_camera("cassi", 60, 90), seed=2).resample(np.linspace(450, 650, 41)).save("scenes/wide.h5")
    return "scenes", "--camera", "rig.toml", "--shot-bits", 8, "--read-noise", 0.02, "--seed", 3


@one_camera
def test_simulate_writes_the_snapshots_that_quality_scores(two_scenes, command):
    assert command("simulate", *two_scenes, "-o", "snapshots", "--format", "npy")[0] == 0
    command("reconstruct", "snapshots", "--camera", "rig.toml", "--method", "fast", "-o", "theirs")
    quality = "benchmark", "quality", *two_scenes, "--method", "fast", "--results", "theirs", "--snapshots", "snapshots"
    out = command(*quality, "--no-trials", "-o", "t.json")[1]
    ours, theirs = json.loads(Path("t.json").read_text())["methods"]
    assert list(theirs["scenes"]) == ["truth", "wide"]
    for scene, scores in ours["scenes"].items():
        assert theirs["scenes"][scene] == pytest.approx(scores, abs=1e-4)
    assert (theirs["snapshots"], theirs["noise"]["read"]) == ("declared", 0.02)
    assert "these, as declared" in out
    for other in ("--seed", 4), ("--read-noise", 0.021), ("--bit-depth", 12):
        assert "truth.npy: is not this benchmark's snapshot" in command(*quality, *other)[2]
    Path("snapshots/wide.npy").unlink()
    assert "has no snapshot of wide" in command(*quality)[2]


@one_camera
def test_results_of_unknown_snapshots_are_listed_under_no_noise_setting(lab, command):
    quality = "benchmark", "quality", "scenes", "--camera", "rig.toml", "--results", "scenes", "--read-noise", 0.02
    assert "0.02" not in command(*quality)[1]
    command(*quality, "--method", "fast", "--no-trials", "-o", "t.json", "-o", "t.csv")
    report = json.loads(Path("t.json").read_text())
    ours, theirs = report["methods"]
    assert (report["noise"], ours["noise"]["read"], theirs["noise"]) == ("unknown", 0.02, "unknown")
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [row["snapshots"] for row in rows[::3]] == ["these", "unknown"]
    assert "any camera and noise" in rows[3]["conditions"]


@one_camera
def test_simulate_replaces_other_files_in_a_folder_only_by_force(two_scenes, command):
    simulate = "simulate", *two_scenes, "-o", "snapshots"
    assert command(*simulate)[0] == command(*simulate)[0] == 0
    first = read_frame("snapshots/truth.mat")
    assert "truth.mat: exists, and is not this snapshot" in command(*simulate, "--seed", 4)[2]
    assert np.array_equal(read_frame("snapshots/truth.mat"), first)
    assert command(*simulate, "--seed", 4, "--force")[0] == 0
    assert not np.array_equal(read_frame("snapshots/truth.mat"), first)


def test_speed_reports_each_method_beside_the_baseline(command):
    arguments = ("--size", "24x40", "--size", "32x48", "--method", "fast", "--limit", 0, "--json")
    baseline, fast, *skipped = json.loads(command("benchmark", "speed", *arguments)[1])["timings"]
    assert fast["speedup"] == pytest.approx(baseline["seconds"] / fast["seconds"])
    assert baseline["multiply_adds"] > 5 * fast["multiply_adds"]
    assert fast["peak_bytes"] > 1e8
    assert [timing["seconds"] for timing in skipped] == [None, None]


def test_speed_times_a_mosaic_with_its_own_methods(command):
    arguments = ("--kind", "mosaic", "--size", "24x40", "--method", "bilinear", "--no-memory", "--json")
    table = json.loads(command("benchmark", "speed", *arguments)[1])
    assert (table["bands"], table["timings"][1]["method"]) == (16, "bilinear")


@one_camera
def test_ablation_tabulates_each_variation_and_seed(lab, photograph, command):
    photograph(lab, seed=2).save("data/other.mat")
    Path("tiny.toml").write_text('method = "s2mlp"\nrows = 8\ncolumns = 8\n[network]\nchannels = 8\n')
    arguments = ("data", "--camera", "rig.toml", "--val", "scenes", "--recipe", "tiny.toml", "--steps", 2, "--json")
    out = command("benchmark", "ablation", *arguments, "--variation", "bare", "--variation", "with-mask-branch")[1]
    bare, guided = json.loads(out)["variations"]
    assert bare["parameters"] < guided["parameters"]
    assert len({*bare["psnrs"], *guided["psnrs"]}) == 4


def test_names_stay_text_in_every_format():
    table = Table("a_b", ["name", "x"], [["=cmd|<b>&_%", "-1.5"]], {})
    assert list(csv.reader(table.text(".csv").splitlines()))[1] == ["'=cmd|<b>&_%", "-1.5", "a_b"]
    assert r"| =cmd\|\<b\>\&\_% | -1.5 |" in table.text(".md")
    assert r"=cmd$|$$<$b$>$\&\_\% & -1.5 \\" in table.text(".tex")
