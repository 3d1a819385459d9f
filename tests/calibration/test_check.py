import re
from dataclasses import replace

import numpy as np
import pytest

from snapcube import Camera, Noise, SnapcubeError
from snapcube.calibration.check import check_camera

INSIDE = np.s_[8:-8, 8:-8]


def numbers(sentence):
    return [float(number) for number in re.findall(r"\d+\.?\d*", sentence)]


def mask_error(camera, truth, part=INSIDE):
    """The root mean square, by default away from the edges, as a share of the true mask's contrast."""
    found, true = (each.transmission(each.mask)[part] for each in (camera, truth))
    return np.sqrt(np.mean((found - true) ** 2)) / true.std()


@pytest.mark.parametrize("name", ["cassi", "array", "mosaic"])
@pytest.mark.parametrize("noise", [None, Noise(shot_bits=8)])
def test_a_right_camera_passes_unchanged(cameras, capture, name, noise):
    report = check_camera(cameras[name], [capture(cameras[name], noise)])
    assert (report.mistakes, report.notes) == ([], [])
    assert np.array_equal(report.camera.mask, cameras[name].mask)


@pytest.mark.parametrize(
    ("name", "direction", "turn", "words"),
    [
        ("cassi", "right", np.flipud, "flipped top to bottom"),
        ("cassi", "up", np.fliplr, "flipped left to right"),
        ("array", "right", np.rot90, "turned a quarter anticlockwise"),
    ],
)
def test_flips(cameras, capture, name, direction, turn, words):
    camera = replace(cameras[name], direction=direction)
    truth = replace(camera, mask=turn(camera.mask))
    report = check_camera(camera, [capture(truth)])
    assert report.mistakes == [f"the mask is {words}"]
    assert np.array_equal(report.camera.mask, truth.mask)


@pytest.mark.parametrize(
    ("name", "direction", "order"),
    [("cassi", "right", 1), ("cassi", "up", 3), ("array", "right", 1), ("array", "right", 3)],
)
def test_offsets(cameras, capture, moved, name, direction, order):
    camera = replace(cameras[name], direction=direction)
    truth = moved(camera, (-1.3, 2.6), order=order)
    report = check_camera(camera, [capture(truth)])
    (mistake,) = report.mistakes
    assert re.match("the mask lies .* higher and .* further right", mistake)
    assert numbers(mistake) == pytest.approx([1.3, 2.6], abs=0.1)
    assert mask_error(report.camera, truth) < (0.04 if order == 1 else 0.5)  # the correction interpolates linearly


@pytest.mark.parametrize("name", ["cassi", "array"])
def test_whole_pixels_move_exactly_and_the_mean_fills_the_edge(cameras, capture, name):
    camera = cameras[name]
    truth = replace(camera, mask=np.roll(camera.mask, (3, -3), (0, 1)))
    report = check_camera(camera, [capture(truth)])
    assert report.mistakes == ["the mask lies 3 pixels lower and 3 pixels further left than the camera file has it"]
    assert np.array_equal(report.camera.mask[3:, :-3], truth.mask[3:, :-3])
    mean = camera.transmission(camera.mask).mean((0, 1))
    assert np.allclose(report.camera.transmission(report.camera.mask[:3]), mean)


def test_a_mosaic_that_starts_at_another_filter(cameras, capture):
    truth = replace(cameras["mosaic"], mask=np.roll(cameras["mosaic"].mask, 1, 1))
    report = check_camera(cameras["mosaic"], [capture(truth)])
    assert report.mistakes == ["the mask lies 1 pixel further right than the camera file has it"]
    assert np.array_equal(report.camera.mask, truth.mask)


@pytest.mark.parametrize(("name", "direction"), [("cassi", "left"), ("array", "right")])
def test_rotation_and_magnification(cameras, capture, moved, name, direction):
    camera = replace(cameras[name], direction=direction)
    truth = moved(camera, degrees=1.5, zoom=0.98)
    report = check_camera(camera, [capture(truth)])
    rotated, shrunk = report.mistakes
    assert rotated.endswith("degrees clockwise") and "shrunk" in shrunk
    assert numbers(rotated + shrunk) == pytest.approx([1.5, 2], abs=0.15)
    assert mask_error(report.camera, truth) < 0.08


def test_a_step_that_the_frames_size_gives_away(cameras, capture):
    camera = cameras["cassi"]
    report = check_camera(Camera.cassi(camera.mask, 1, camera.wavelengths), [capture(camera)])
    assert report.mistakes == ["the step is 2 pixels, not 1"]
    assert report.camera.shifts == camera.shifts


@pytest.mark.parametrize("step", [1.5, 2.7])
def test_a_wrong_step_in_a_frame_cut_to_match(cameras, capture, step):
    camera = cameras["cassi"]
    frame = np.pad(capture(Camera.cassi(camera.mask, step, camera.wavelengths)), ((0, 0), (0, 9)))
    frame = frame[:, : camera.snapshot_shape[1]]
    report = check_camera(camera, [frame])
    assert [numbers(mistake) for mistake in report.mistakes] == [pytest.approx([step, 2], abs=0.02)]
    assert report.camera.snapshot_shape == frame.shape


def test_the_other_axis(cameras, capture):
    report = check_camera(cameras["cassi"], [capture(replace(cameras["cassi"], direction="down"))])
    assert report.mistakes == ["the prism moves the bands down or the opposite way, not right"]
    assert report.camera.direction == "down"


def test_uneven_shifts_show_a_reversed_prism(cameras, capture):
    camera = replace(cameras["cassi"], shifts=(0, 4, 7.5, 10.5, 13, 15, 16.7, 18, 19.1, 20))
    frame = capture(replace(camera, direction="left"))
    report = check_camera(camera, [frame])
    assert report.mistakes == ["the prism moves the bands the opposite way to right"]
    assert capture(report.camera) == pytest.approx(frame, abs=1e-4)


def test_saturation(cameras, capture):
    frame = capture(cameras["cassi"])
    level = np.quantile(frame, 0.95)
    report = check_camera(cameras["cassi"], [frame / 2, frame.clip(max=level)])
    assert report.mistakes == [f"5.0% of the pixels are saturated at {level:g}, and the camera file does not say so"]
    assert report.camera.sensor.saturation == level
    assert not check_camera(report.camera, [frame.clip(max=level)]).mistakes


@pytest.mark.parametrize("name", ["cassi", "array"])
def test_another_mask_cannot_be_corrected(cameras, capture, name):
    report = check_camera(cameras[name], [capture(replace(cameras[name], mask=np.roll(cameras[name].mask, 40, 0)))])
    assert report.camera is None
    assert "does not show this mask" in report.mistakes[0]


@pytest.mark.parametrize("name", ["cassi", "array"])
@pytest.mark.parametrize("noise", [0, 1])
def test_a_frame_without_a_scene_neither_passes_nor_fails(cameras, name, noise):
    with pytest.raises(SnapcubeError, match="well-lit scene"):
        check_camera(cameras[name], [np.random.default_rng(0).normal(100, noise, cameras[name].snapshot_shape)])


@pytest.mark.parametrize("real_rig", ["tsa/scene2", "endoscope/fern_root"], indirect=True)
def test_real_rigs_pass_and_fail_when_flipped(real_rig):
    camera, frame = real_rig
    assert check_camera(camera, [frame]).mistakes == []
    flipped = replace(camera, mask=camera.mask[::-1])
    assert check_camera(flipped, [frame]).mistakes == ["the mask is flipped top to bottom"]
