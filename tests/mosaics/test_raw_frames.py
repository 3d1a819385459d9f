import pickle
from pathlib import Path

import numpy as np
import pytest

from snapcube import Camera, Reconstructor, SnapcubeError, read_cube, read_frame


@pytest.mark.parametrize(("dtype", "divisor"), [("<u2", 1), (">u2", 1), ("u1", 4)])
def test_the_camera_knows_the_size(sensor, dtype, divisor):
    for frame in (sensor.scene() // divisor, sensor.scene()[sensor.area] // divisor):
        frame.astype(dtype).tofile("frame.raw")
        assert np.array_equal(Camera.load("rig.toml").read_frame("frame.raw"), frame)


@pytest.mark.parametrize("size", [14399, 7200, 28800])
def test_a_wrong_byte_count_is_refused_with_both_numbers(sensor, size):
    Path("frame.raw").write_bytes((2 * Path("scene.raw").read_bytes())[:size])
    with pytest.raises(SnapcubeError, match=f"frame.raw: has {size} bytes.* 14400"):
        Camera.load("rig.toml").read_frame("frame.raw")


def test_a_sidecar_gives_the_size_without_a_camera(sensor):
    sensor.save("frame.raw", sensor.scene()[:9, :7], (4, 2))
    frame = pickle.loads(pickle.dumps(read_frame("frame.raw.xml")))
    assert (frame.record.region, frame.tolist()) == ((4, 2, 9, 7), sensor.scene()[:9, :7].tolist())
    assert (frame[1:].record.region, type(frame * 2), type(frame.max())) == (None, np.ndarray, np.float32)
    Path("frame.raw").write_bytes(bytes(100))
    with pytest.raises(SnapcubeError, match=r"has 100 bytes, but frame\.raw\.xml describes 252"):
        read_frame("frame.raw")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame * 64, "far beyond the sensor's 10 bits"),
        (lambda frame: frame // 4, "far below the dark level"),
        (lambda frame: frame[:70], "make the camera with --region"),
    ],
)
def test_a_frame_that_the_sensor_cannot_have_given(sensor, change, message):
    with pytest.raises(SnapcubeError, match=message):
        Camera.load("rig.toml").develop(change(sensor.scene()))


def test_a_region_keeps_its_place_in_the_cell(sensor, run):
    part = np.s_[1:50, 22:90]
    sensor.scene()[part].astype("<u2").tofile("part.raw")
    np.full((49, 68), 64, "<u2").tofile("dark.raw")
    line = "camera new part.toml --calibration sensor.xml --region 1,22,49,68 --dark dark.raw"
    assert run(line)[0] == 0
    assert run("reconstruct part.raw --camera part.toml --white white.raw -o part.hdr")[0] == 0
    typed = read_cube("part.hdr")
    assert typed.data.shape == (47, 68, 16) and sensor.error(typed) < 0.03

    sensor.save("recorded.raw", sensor.scene()[part], (1, 22))
    reconstruct = Reconstructor(Camera.load("rig.toml"), white="white.raw")
    assert reconstruct(read_frame("recorded.raw")).data == pytest.approx(typed.data, abs=0.02)
    assert reconstruct(sensor.scene()).data.shape == (68, 96, 16)


def test_a_folder_of_raw_frames_follows_its_sidecars_and_references(sensor, run):
    Path("day").mkdir()
    Path("scene.raw").rename("day/bare.raw")
    sensor.save("day/described.raw", sensor.scene())

    def batch(more=""):
        code, out, errors = run(f"reconstruct day --camera rig.toml --white white.raw -o cubes {more}")
        assert code == 0, errors
        return out.rpartition("cubes: ")[2].split(", 0 failed")[0]

    assert (batch(), batch()) == ("2 written, 0 already done", "0 written, 2 already done")
    sensor.save("other.raw", sensor.scene(), time=7.25)
    Path("other.raw.xml").replace("day/described.raw.xml")
    assert batch() == "1 written, 1 already done"
    assert batch("--white-reflectance 95%") == batch("--dark 63") == "2 written, 0 already done"


def test_a_cube_may_take_its_frames_name(sensor, run):
    for _ in range(2):
        assert run("reconstruct scene.raw --camera rig.toml -o scene.hdr")[0] == 0
    assert read_cube("scene.hdr").data.shape == (68, 96, 16)
    assert run("camera check rig.toml scene.raw")[0] == 0
