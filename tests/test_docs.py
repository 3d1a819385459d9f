"""The manual's examples run. Those of docs/your-camera.md do so in calibration/test_guide.py."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from snapcube import Camera
from snapcube.camera.generated import example_camera
from snapcube.cli import main

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def command_lines(page):
    """What follows `snapcube` in each line of a page's shell examples."""
    return re.findall(r"^(?:torchrun .* -m )?snapcube (.*)", "".join(blocks(page, "sh")), re.MULTILINE)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "-o", str(folder)])
    return folder


@pytest.fixture
def study(photograph, tmp_path, monkeypatch):
    """A working folder with small stand-ins for the data that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("snapcube.training.examples._GENERATED_SCENES", 2)
    camera = example_camera("cassi", 16, 24)
    camera.save("rig.toml")
    for seed, folder in enumerate(["CAVE", "held_out", "other_tool", "TSA_simu_data/Truth"]):
        photograph(camera, seed).save(f"{folder}/scene01.mat")
    savemat("TSA_simu_data/mask.mat", {"mask": camera.mask[..., 0]})
    savemat("Test_result.mat", {"pred": photograph(camera).data[None]})


@pytest.mark.parametrize(
    "page", ["README", "docs/api", "docs/reconstruction", "docs/formats", "docs/viewer", "docs/side-camera"]
)
def test_examples_run_as_written_in_the_demos_folder(page, demo_folder, command, monkeypatch):
    monkeypatch.chdir(demo_folder)
    programs, lines = blocks(f"{page}.md", "python"), command_lines(f"{page}.md")
    assert programs or lines
    for program in programs:
        exec(program, {})
    for line in lines:
        assert command(*shlex.split(line, comments=True))[0] == 0, line


@pytest.mark.parametrize("page", ["docs/training.md", "docs/benchmarks.md", "docs/paper.md"])
def test_long_examples_run_with_their_budgets_cut(page, study, command):
    lines = command_lines(page)
    assert lines
    for line in lines:
        brief = re.sub(r"--(minutes|steps) \d+", "--steps 1", line).replace("256x256", "24x24")
        code, _, errors = command(*shlex.split(brief, comments=True))
        assert code == 0, f"{line}: {errors}"


def test_the_example_camera_file_loads(tmp_path):
    (tmp_path / "rig.toml").write_text(blocks("docs/camera.md", "toml")[0])
    savemat(tmp_path / "mask.mat", {"mask": np.random.default_rng(0).random((660, 660))})
    np.savetxt(tmp_path / "wavelengths.csv", np.linspace(450, 650, 28))
    tifffile.imwrite(tmp_path / "dark.tif", np.full((1024, 1024), 64, np.uint16))
    assert Camera.load(tmp_path / "rig.toml").develop(np.full((1024, 1024), 100))[0].mean() == 36
