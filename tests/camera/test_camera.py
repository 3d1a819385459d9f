import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapcube import Camera, Cube, SnapcubeError
from snapcube.camera.sensor import Sensor

ONES = np.ones((4, 5))


@pytest.mark.parametrize(
    ("step", "direction", "expected"),
    [
        (1.5, "right", [[1, 5, 5]]),
        (1.5, "left", [[5, 5, 1]]),
        (-1.5, "right", [[5, 5, 1]]),
        (1.5, "down", [[1], [5], [5]]),
        (-1.5, "down", [[5], [5], [1]]),
    ],
)
def test_later_bands_move_in_the_direction(step, direction, expected):
    camera = Camera.cassi([[1]], step, bands=2, direction=direction)
    assert camera.capture(Cube([[[1, 10]]])).tolist() == expected


def test_rounding_error_costs_no_column():
    assert Camera.cassi(ONES, 0.28, bands=26).spread == 7  # 0.28 * 25 is 7.000000000000001


@given(st.sampled_from(["right", "left", "down", "up"]), st.integers(1, 3), st.integers(2, 5), st.booleans())
def test_a_sheared_mask_is_straightened(direction, step, bands, shared):
    mask = np.random.default_rng(0).uniform(0.1, 1, (5, 7, 1 if shared else bands))
    camera = Camera.cassi(mask, step, bands=bands, direction=direction)
    sheared = np.dstack([camera.capture(Cube(np.ones(camera.cube_shape) * band)) for band in np.eye(bands)])
    assert np.array_equal(Camera.cassi(sheared, step, direction=direction).mask, camera.mask)


def test_a_mask_sheared_by_another_step_is_refused():
    sheared = np.dstack([np.pad(ONES, ((0, 0), (2 * band, 4 - 2 * band))) for band in range(3)])
    with pytest.raises(SnapcubeError, match="sheared by 2 pixels a band"):
        Camera.cassi(sheared, 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Camera.cassi(ONES, 2), "number of bands is unknown"),
        (lambda: Camera.cassi(ONES, 0, bands=3), "step cannot be 0"),
        (lambda: Camera.cassi(ONES, np.nan, bands=3), "step: .* NaN"),
        (lambda: Camera.cassi(ONES, 1e9, bands=3), "too large"),
        (lambda: Camera.cassi(ONES, 1, bands=10**9), "from 1 to 1024 bands"),
        (lambda: Camera.cassi(ONES, 1, [500, 600], 3), "2 in wavelengths, but 3 in bands"),
        (lambda: Camera.cassi(ONES, 1, [500, 600, 550]), "must rise or fall"),
        (lambda: Camera.cassi(ONES, 1, bands=3, direction="east"), "direction must be one of"),
        (lambda: Camera.cassi(ONES, 1, shifts=[0, 1]), "either step"),
        (lambda: Camera.cassi(ONES * 255, 1, bands=3), "from 0 to 1, not 255 to 255"),
        (lambda: Camera.cassi([[1, -1]], 1, bands=3), "from 0 to 1, not -1 to 1"),
        (lambda: Camera.cassi(ONES * 0, 1, bands=3), "no light passes"),
        (lambda: Camera.cassi([[1], [1, 0]], 1, bands=3), "rows of one length"),
        (lambda: Camera.filter_array(ONES), "must be a 3-D array, not 4 x 5"),
        (lambda: Camera.filter_array(np.ones((4, 5, 3)), [500, 600]), "3 in mask, but 2 in wavelengths"),
        (lambda: Camera.filter_array([[0, 2]], filters=np.eye(2)), "whole numbers from 0 to 1"),
        (lambda: Camera("cassi", ONES[..., None], (1, 2)), "least shift must be 0"),
        (lambda: Camera("cassi", ONES[..., None], (0, 2), sensitivity=np.array([1, 0])), "above 0 in every band"),
        (lambda: Sensor(crop=(1, 2, 3)), "four whole numbers"),
        (lambda: Sensor(dark=100, saturation=50), "above the dark level"),
        (lambda: Sensor(bad_pixels=ONES), "marks most pixels as bad"),
    ],
)
def test_bad_cameras_are_refused(build, message):
    with pytest.raises(SnapcubeError, match=message):
        build()


@pytest.mark.parametrize(
    ("shape", "remedy"),
    [
        ((20, 34), "step = 1 or 3 bands would fit"),
        ((20, 35), "step = 1.25 would fit"),
        ((38, 20), "it would fit transposed"),
        ((28, 30), 'direction = "down" or "up" would fit'),
        ((40, 60), "crop = [top, left, 20, 38] under [sensor] would cut it to size"),
    ],
)
def test_a_snapshot_of_another_size_is_told_what_would_fit(shape, remedy):
    with pytest.raises(SnapcubeError) as error:
        Camera.cassi(np.ones((20, 30)), 2, bands=5).develop(np.ones(shape))
    assert str(error.value) == f"the snapshot is {shape[0]} x {shape[1]}, but the camera's are 20 x 38; {remedy}"


@given(st.integers(2, 60), st.integers(1, 200))
def test_the_suggested_step_does_fit(bands, spread):
    frame = np.ones((4, 5 + spread))
    with pytest.raises(SnapcubeError) as error:
        Camera.cassi(ONES, 300, bands=bands).develop(frame)
    step = float(str(error.value).split("step = ")[1].split()[0])
    assert Camera.cassi(ONES, step, bands=bands).snapshot_shape == frame.shape


def test_raw_frames_are_cropped_and_corrected():
    sensor = Sensor((1, 1, 1, 4), np.full((2, 5), 10), 255, np.array([[1, 0, 0, 0, 0], [0, 0, 0, 0, 1]]))
    snapshot, weight = sensor.develop(np.array([[0, 0, 0, 0, 0], [0, 8, 255, 254, 30]], np.uint8))
    assert snapshot.tolist() == [[-2, 245, 244, 20]]
    assert weight.tolist() == [[1, 0, 1, 0]]


def test_good_frames_have_no_weights():
    assert Sensor(saturation=2).develop(ONES)[1] is None


@pytest.mark.parametrize(
    ("sensor", "frame", "message"),
    [
        (Sensor(), ONES * np.nan, "NaN"),
        (Sensor(), np.ones((4, 5, 3)), "one grey frame"),
        (Sensor(saturation=1), ONES, "every pixel is saturated"),
        (Sensor(crop=(2, 0, 3, 5)), ONES, "too small for the crop"),
        (Sensor(dark=np.ones((1, 5))), ONES, "the dark frame is 1 x 5"),
    ],
)
def test_bad_frames_are_refused(sensor, frame, message):
    with pytest.raises(SnapcubeError, match=message):
        sensor.develop(frame)
