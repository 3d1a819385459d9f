"""No command replaces a file that one of its inputs is made of."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from snapcube import Camera, read_cube
from snapcube.camera.writing import camera_files
from snapcube.cli.guard import protect, training_files
from snapcube.errors import SnapcubeError
from snapcube.files import write_frame
from snapcube.methods.weights import shipped_path

pytestmark = pytest.mark.parametrize("small_camera", ["cassi"], indirect=True)
ABLATION = "benchmark ablation scenes --val bands --camera rig.toml --steps 1 --variation bare"


@pytest.fixture
def crowded(lab):
    """Inputs of several files each, and inputs with the names of outputs."""
    frame, truth = np.load("frame.npy"), read_cube("scenes/truth.mat")
    write_frame("shot.hdr", frame)
    Path("shot.hdr").rename("shot.img.hdr")  # so that shot.hdr is free, and only its data is in the way
    write_frame("mask.hdr", lab.mask[..., 0])
    Path("mask.hdr").rename("mask.img.hdr")
    truth.save("truth.hdr")
    truth.save("bands")
    np.savetxt("nm.csv", lab.wavelengths)
    Path("envi.toml").write_text('kind = "cassi"\nmask = "mask.img.hdr"\nstep = 2\nwavelengths = "nm.csv"\n')
    Path("old.toml").write_text(Path("rig.toml").read_text())  # it shares rig_mask.npz
    np.savez("new_mask.npz", frame=frame)
    for name in "weights.safetensors", "start.checkpoint", "net.onnx", "net.npy", "net.json":
        shutil.copy(shipped_path("fast", "cassi"), name)
    for name in "recipe.log", "bare-1-steps-seed-1.log":
        Path(name).write_text('method = "s2mlp"\n')
    os.link("frame.npy", "hard.npy")
    Path("soft.npy").symlink_to("frame.npy")
    Path("here").symlink_to(".")


@pytest.mark.parametrize(
    ("line", "lost"),
    [
        ("simulate truth.img --camera rig.toml -o truth.hdr", "truth.img"),
        ("simulate bands --camera rig.toml -o bands/band_002.png", "bands/band_002.png"),
        ("simulate truth.hdr --camera envi.toml -o mask.hdr", "mask.img"),
        ("simulate scenes --camera rig.toml -o scenes --force", "scenes/truth.mat"),
        ("reconstruct shot.img --camera rig.toml -o shot.hdr", "shot.img"),
        ("reconstruct shot.img --camera rig.toml -o . --format hdr --force", "shot.img"),
        ("reconstruct frame.npy --camera rig.toml --white shot.img.hdr -o shot.hdr", "shot.img"),
        ("reconstruct frame.npy --camera envi.toml -o mask.hdr", "mask.img"),
        ("reconstruct frame.npy --camera rig.toml --weights net.npy -o net.npy", "net.npy"),
        ("reconstruct hard.npy --camera rig.toml -o frame.npy", "frame.npy"),
        ("reconstruct soft.npy --camera rig.toml -o frame.npy", "frame.npy"),
        ("reconstruct frame.npy --camera rig.toml -o here/frame.npy", "here/frame.npy"),
        ("reconstruct frame.npy --camera rig.toml -o new/../frame.npy", "new/../frame.npy"),
        ("reconstruct new_mask.npz:frame --camera rig.toml -o new_mask.npz", "new_mask.npz"),
        ("view truth.hdr --truth bands -o bands/band_001.png", "bands/band_001.png"),
        ("export --camera rig.toml --weights net.onnx -o net.onnx", "net.onnx"),
        ("train --camera rig.toml --steps 1 --init weights.safetensors", "weights.safetensors"),
        ("train --camera rig.toml --steps 1 --init start.checkpoint -o start.safetensors", "start.checkpoint"),
        ("train --camera rig.toml --steps 1 --recipe recipe.log -o recipe.safetensors", "recipe.log"),
        ("benchmark quality scenes --camera envi.toml -o nm.csv", "nm.csv"),
        ("benchmark quality bands --camera rig.toml -o bands/wavelengths.csv", "bands/wavelengths.csv"),
        (
            "benchmark quality scenes --camera rig.toml --results . -o bands/wavelengths.csv",
            "bands/wavelengths.csv",
        ),
        ("benchmark quality scenes --camera rig.toml --weights net.json -o net.json", "net.json"),
        (f"{ABLATION} -o bands/wavelengths.csv", "bands/wavelengths.csv"),
        (f"{ABLATION} --recipe bare-1-steps-seed-1.log --runs .", "bare-1-steps-seed-1.log"),
        ("camera new new.toml --photo new_mask.npz --step 2 --bands 4 --force", "new_mask.npz"),
        ("camera check rig.toml frame.npy -o rig.toml --force", "rig.toml"),
        ("camera check old.toml frame.npy -o rig.toml --force", "rig_mask.npz"),
    ],
)
def test_an_input_is_never_replaced(crowded, command, line, lost):
    def everything():
        return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}

    before = everything()
    code, _, err = command(*shlex.split(line))
    assert (code, err.count("\n")) == (1, 0)
    assert err.startswith(f"error: {lost}: is ") and "would be lost" in err
    assert everything() == before


def test_shipped_weights_are_never_replaced(lab, command):
    Path("mine.safetensors").symlink_to(shipped_path("fast", "cassi"))
    line = "train --camera rig.toml --init default --steps 1 -o mine.safetensors"
    assert "would be lost" in command(*line.split())[2]


def test_an_earlier_output_among_the_inputs_is_replaced(lab, command):
    Path("scenes/table.csv").write_text("old")
    line = "benchmark quality scenes --camera rig.toml --method fast -o scenes/table.csv"
    assert command(*line.split())[0] == 0
    assert "PSNR" in Path("scenes/table.csv").read_text()


def test_the_guard_knows_all_that_a_camera_and_a_training_run_write(lab, command):
    camera = replace(lab, sensor=replace(lab.sensor, dark=np.ones(lab.snapshot_shape)))
    assert camera_files(Path("a.b.toml"), camera) == camera.save("a.b.toml") == list(Camera.load("a.b.toml").files)
    Path("tiny.toml").write_text('method = "s2mlp"\nrows = 8\ncolumns = 8\nsteps = 1\n[network]\nchannels = 8\n')
    command("train", "scenes", "--camera", "rig.toml", "--recipe", "tiny.toml", "-o", "run/a.b.safetensors")
    assert set(Path("run").iterdir()) == set(training_files(Path("run/a.b.safetensors")))


def test_files_are_told_apart_on_a_drive_without_file_numbers(lab, monkeypatch):
    stat = Path.stat
    monkeypatch.setattr(Path, "stat", lambda path, **_: os.stat_result((stat(path)[0], 0, *stat(path)[2:])))
    protect([Path("frame.npy")], ["rig.toml"])
    with pytest.raises(SnapcubeError, match="would be lost"):
        protect([Path("frame.npy")], ["scenes/../frame.npy"])
