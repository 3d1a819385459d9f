import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from snapcube import Reconstructor, evaluate, read_cube
from snapcube.methods.weights import shipped_path

RECONSTRUCT = ("reconstruct", "--camera", "rig.toml")


def test_help_loads_nothing_heavy():
    code = "import sys, snapcube.cli; print(*{'numpy', 'torch', 'rich'} & set(sys.modules), end='')"
    assert subprocess.check_output([sys.executable, "-c", code]) == b""


def test_demo(command, tmp_path):
    code, out, _ = command("demo", "-o", tmp_path)
    scores = evaluate(read_cube(tmp_path / "demo_cube.mat"), read_cube(tmp_path / "demo_truth.mat"))
    assert code == 0
    assert scores.psnr > 33
    assert f"PSNR {scores.psnr:.1f} dB" in out
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
    assert "<html" in (tmp_path / "demo.html").read_text()


def test_simulate_reconstruct_evaluate_and_view_agree_with_the_api(lab, command):
    assert command("simulate", "scenes/truth.mat", "--camera", "rig.toml", "-o", "snapshot.tif")[0] == 0
    code, out, _ = command(*RECONSTRUCT, "snapshot.tif", "-o", "cube.npy")
    assert (code, out.split(":")[0]) == (0, "method fast")
    expected = Reconstructor(lab)(np.load("frame.npy"))
    np.testing.assert_allclose(np.load("cube.npy"), expected.data, atol=1e-4)
    scores = json.loads(command("evaluate", "cube.npy", "scenes/truth.mat", "--protocol", "uint8", "--json")[1])
    assert scores["psnr"] == pytest.approx(evaluate(expected, read_cube("scenes/truth.mat"), "uint8").psnr, abs=0.01)
    assert command("view", "cube.npy", "--truth", "scenes/truth.mat", "-o", "page.html")[0] == 0
    assert "cube.npy" in Path("page.html").read_text()


def test_a_camera_lends_its_wavelengths_to_a_cube_without_them(lab, command):
    truth = read_cube("scenes/truth.mat")
    truth.resample(np.linspace(450, 650, 201)).save("fine.mat")
    truth.save("bare.npy")
    assert "give --camera" in command("evaluate", "bare.npy", "fine.mat")[2]
    assert json.loads(command("evaluate", "bare.npy", "fine.mat", "--camera", "rig.toml", "--json")[1])["psnr"] > 50


def test_a_white_frame_gives_reflectance(lab, command):
    np.save("white.npy", 4 * np.load("frame.npy"))
    command(*RECONSTRUCT, "frame.npy", "--white", "white.npy", "-o", "ratio.npy")
    assert np.median(np.load("ratio.npy")) == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.npy"], "missing.npy: no such file"),
        (["empty.npy"], "empty.npy: the file is empty"),
        (["cut.npy"], "cut.npy: "),
        (["nan.npy"], "nan.npy: 1 of"),
        (["small.npy"], "small.npy: the snapshot is 5 x 6"),
        (["none*.npy"], "no frames found"),
        (["frame.npy", "small.npy"], "there are several frames"),
        (["frame.npy", "--method", "magic"], "unknown method 'magic'"),
        (["frame.npy", "--method", "tv", "--weights", "w.safetensors"], "tv uses no weights"),
        (["frame.npy", "--weights", "other.safetensors"], "other.safetensors: these weights are for a"),
        (["frame.npy", "--device", "cuda:99"], "there is no device cuda:99"),
        (["frame.npy", "--camera", "typo.toml"], "typo.toml: unknown key 'maks'; did you mean 'mask'?"),
        (["frame.npy", "-o", "frame.npy"], "frame.npy: is also an input"),
        (["frame.npy", "-o", "out", "--format", "xyz"], "--format xyz: use one of"),
        (["frame.npy", "-o", "cube.xyz"], "cube.xyz: cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(lab, command, arguments, message):
    frame = np.load("frame.npy")
    Path("empty.npy").touch()
    Path("cut.npy").write_bytes(Path("frame.npy").read_bytes()[:999])
    np.save("small.npy", frame[:5, :6])
    frame[3, 3] = np.nan
    np.save("nan.npy", frame)
    Path("typo.toml").write_text(Path("rig.toml").read_text().replace("\nmask =", "\nmaks ="))
    Path("other.safetensors").write_bytes(
        shipped_path("fast", "filter-array" if lab.kind == "cassi" else "cassi").read_bytes()
    )
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    code, out, err = command(*RECONSTRUCT, "-o", "cube.mat", *arguments)
    assert (code, out, err.count("\n")) == (1, "", 0)
    assert message in err
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


def test_a_real_capture(real_data, command, tmp_path):
    capture, camera = real_data / "captures/tsa/scene1.mat", real_data / "cameras/cassi_660.toml"
    code, out, _ = command("reconstruct", capture, "--camera", camera, "-o", tmp_path / "scene1.mat")
    assert (code, "method fast" in out, "agrees with the camera" in out) == (0, True, True)
    red_flower = read_cube(tmp_path / "scene1.mat").data[300:330, 410:445].mean((0, 1))
    assert red_flower[-4:].mean() > 4 * red_flower[8:16].mean()
