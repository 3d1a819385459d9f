import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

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
    assert mask_error(report.camera, truth) < 0.04  # for order 3, plain averaging leaves 0.2 or more


@pytest.mark.parametrize(
    ("name", "offset"), [("cassi", (1.3, -0.7)), ("cassi", (0.5, 1.5)), ("array", (1.3, -0.7)), ("array", (0.5, 1.5))]
)
def test_a_mask_that_was_resampled_is_sharpened_again(cameras, capture, moved, name, offset):
    report = check_camera(moved(cameras[name], offset), [capture(cameras[name])])
    assert numbers(*report.mistakes) == pytest.approx(np.abs(offset), abs=0.03)
    assert mask_error(report.camera, cameras[name]) < 0.05


def test_a_large_mask_is_fitted_where_the_frame_is_bright(cameras, capture, moved, monkeypatch):
    monkeypatch.setattr("snapcube.calibration.interpolation._WINDOW", 80)
    truth = moved(cameras["array"], (-1.3, 2.6), order=3)
    assert mask_error(check_camera(cameras["array"], [capture(truth)]).camera, truth, np.s_[:]) < 0.04


@pytest.mark.parametrize(
    ("name", "mode"), [("cassi", "nearest"), ("cassi", "constant"), ("array", "reflect"), ("array", "grid-constant")]
)
def test_an_edge_that_was_filled_by_a_rule_is_restored(cameras, capture, name, mode):
    camera = cameras[name]
    mask = ndimage.shift(camera.transmission(camera.mask), (2.6, -2.3, 0), order=1, mode=mode)
    truth = replace(camera, mask=mask, filters=None)
    assert mask_error(check_camera(camera, [capture(truth)]).camera, truth, np.s_[:]) < 0.04


@pytest.mark.parametrize("name", ["cassi", "array"])
def test_a_circular_shift_is_undone_exactly(cameras, capture, name):
    truth = replace(cameras[name], mask=np.roll(cameras[name].mask, (3, -3), (0, 1)))
    report = check_camera(cameras[name], [capture(truth)])
    assert report.mistakes == ["the mask lies 3 pixels lower and 3 pixels further left than the camera file has it"]
    assert np.array_equal(report.camera.mask, truth.mask)


def test_unknown_filters_at_the_edge_are_fitted(cameras, capture, tmp_path):
    camera = cameras["array"]
    truth = replace(camera, mask=np.vstack([camera.mask[50:52], camera.mask[:-2]]))
    check_camera(camera, [capture(truth)]).camera.save(tmp_path / "found.toml")
    found = Camera.load(tmp_path / "found.toml")
    assert np.array_equal(found.mask[2:], truth.mask[2:])
    blank = replace(camera, mask=np.broadcast_to(camera.filters.mean(0), camera.cube_shape), filters=None)
    found_error, blank_error = (np.std((capture(each) - capture(truth))[:2]) for each in (found, blank))
    assert found_error < 0.6 * blank_error


@pytest.mark.parametrize("direction", ["right", "up"])
def test_an_unknown_edge_of_a_cassi_mask_is_fitted(cameras, capture, direction):
    camera = replace(cameras["cassi"], direction=direction)
    truth = replace(camera, mask=np.hstack([camera.mask[:, 50:53], camera.mask[:, :-3]]))
    report = check_camera(camera, [capture(truth)])
    assert report.mistakes == ["the mask lies 3 pixels further right than the camera file has it"]
    assert np.array_equal(report.camera.mask[:, 3:], truth.mask[:, 3:])
    assert np.corrcoef(report.camera.mask[:, :3].ravel(), truth.mask[:, :3].ravel())[0, 1] > 0.8


@pytest.mark.parametrize("name", ["cassi", "array"])
def test_saturated_pixels_do_not_spoil_an_unknown_edge(cameras, capture, name):
    camera = cameras[name]
    truth = replace(camera, mask=np.vstack([camera.mask[50:52], camera.mask[:-2]]))
    frame = capture(truth)
    level = np.quantile(frame[:2], 0.9)
    clipped, sound = (
        np.std((capture(check_camera(camera, frames).camera) - frame)[:2][frame[:2] < level])
        for frames in ([frame.clip(max=level), frame / 2], [frame])
    )
    assert clipped < 1.5 * sound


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
    assert numbers(rotated + shrunk) == pytest.approx([1.5, 2], abs=0.1)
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
