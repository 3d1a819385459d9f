"""No lamp passes for a mistake, and mistakes are found under any lamp that can show them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from snapcube import Camera, Cube, Noise
from snapcube.calibration.check import check_camera
from snapcube.physics import masks
from snapcube.physics.scenes import dead_leaves

SIDE, NM, FINE_NM = 112, np.linspace(450, 650, 21), np.linspace(450, 650, 81)
SHARES = np.array([np.interp(FINE_NM, NM, band) for band in np.eye(len(NM))]) / 4  # of each wavelength, in each band
NOISE = Noise(shot_bits=12)


def peaks(width, *centres):
    return np.exp(-0.5 * ((FINE_NM - np.c_[list(centres)]) / width) ** 2).sum(0)


LAMPS = {
    "tube": 0.05 + peaks(4, 487, 544, 611),
    "sodium": 0.03 + peaks(8, 580, 598),
    "coloured LEDs": peaks(9, 462, 528, 633),
    "one LED": peaks(9, 525),
    "laser": peaks(0.5, 535),
    "three lasers": peaks(0.5, 465, 532.5, 637.5),
}


@pytest.fixture(scope="module")
def reflectance():
    return dead_leaves(SIDE, SIDE, FINE_NM, np.random.default_rng(2)).data


@pytest.fixture(scope="module")
def rigs():
    rng = np.random.default_rng(0)
    cavities = masks.fabry_perot(NM, np.linspace(400, 1500, 64), 0.3)
    pass_bands = masks.narrow_band(NM, np.linspace(455, 645, 16), 15)
    return {
        "cassi": Camera.cassi(masks.aperture(SIDE, SIDE, rng, blur=0.5), 2, NM),
        "array": Camera.filter_array(masks.layout(SIDE, SIDE, 8, rng), NM, cavities),
        "mosaic": Camera.filter_array(np.tile(np.arange(16).reshape(4, 4), (SIDE // 4,) * 2), NM, pass_bands),
    }


def in_bands(camera, light):
    return camera.capture(Cube(light @ SHARES.T, NM), NOISE, seed=0)


def through_prism(camera, light):
    """With every wavelength in its own place, and no gaps between the bands."""
    return Camera.cassi(camera.mask, camera.step / 4, FINE_NM).capture(Cube(light, FINE_NM), NOISE, seed=0)


@pytest.mark.parametrize("lamp", LAMPS)
@pytest.mark.parametrize(
    ("name", "capture"), [("cassi", in_bands), ("cassi", through_prism), ("array", in_bands), ("mosaic", in_bands)]
)
def test_a_right_camera_is_left_alone(rigs, reflectance, name, capture, lamp):
    camera = rigs[name]
    report = check_camera(camera, [capture(camera, reflectance * LAMPS[lamp])])
    assert (report.mistakes, report.notes, report.camera.shifts) == ([], [], camera.shifts)
    assert np.array_equal(report.camera.mask, camera.mask)
    assert report.camera.sensor.dark is None


@pytest.mark.parametrize(("name", "lamp"), [("cassi", "tube"), ("cassi", "laser"), ("array", "laser")])
def test_a_flip_and_an_offset_are_found(rigs, reflectance, name, lamp):
    truth = replace(rigs[name], mask=np.roll(rigs[name].mask[::-1], 2, 0))
    report = check_camera(rigs[name], [in_bands(truth, reflectance * LAMPS[lamp])])
    assert len(report.mistakes) == 2
    assert np.array_equal(report.camera.mask[2:], truth.mask[2:])


@pytest.mark.parametrize("lamp", ["tube", "coloured LEDs"])
def test_a_wrong_step_is_found(rigs, reflectance, lamp):
    frame = in_bands(Camera.cassi(rigs["cassi"].mask, 1.8, NM), reflectance * LAMPS[lamp])
    report = check_camera(rigs["cassi"], [np.pad(frame, ((0, 0), (0, 4)))])
    assert report.camera.step == pytest.approx(1.8, abs=0.01)


def test_a_laser_cannot_tell_an_offset_from_its_wavelength(rigs, reflectance):
    truth = replace(rigs["cassi"], mask=np.roll(rigs["cassi"].mask, 3, 1))
    report = check_camera(rigs["cassi"], [through_prism(truth, reflectance * LAMPS["laser"])])
    assert not report.mistakes
    assert "offset along the dispersion" in report.undecided[0]


def test_the_ends_of_a_broad_spectrum_show_an_offset_behind_a_real_prism(rigs, reflectance):
    truth = replace(rigs["cassi"], mask=np.roll(rigs["cassi"].mask, 5, 1))
    (mistake,) = check_camera(rigs["cassi"], [through_prism(truth, reflectance)]).mistakes
    assert mistake.endswith("further right than the camera file has it")
    assert float(mistake.split()[3]) == pytest.approx(5, abs=1)


def test_a_mosaic_with_few_filters_shows_its_start(rigs, reflectance):
    truth = replace(rigs["mosaic"], mask=np.roll(rigs["mosaic"].mask, 1, 0))
    report = check_camera(rigs["mosaic"], [in_bands(truth, reflectance)])
    assert report.mistakes == ["the mask lies 1 pixel lower than the camera file has it"]
    assert np.array_equal(report.camera.mask, truth.mask)


@pytest.mark.parametrize("down", [0, 0.4])
def test_a_soft_mask_on_a_dark_level_is_stored_as_it_is(rigs, reflectance, down, tmp_path):
    camera = rigs["cassi"]
    soft = ndimage.shift(ndimage.gaussian_filter(camera.mask, (0.6, 0.6, 0)), (down, 0, 0), order=1, mode="nearest")
    frame = in_bands(real := replace(camera, mask=0.85 * soft + 0.15 * soft.mean()), reflectance)
    found = Camera.load(check_camera(camera, [frame + 0.03 * frame.max()]).camera.save(tmp_path / "rig.toml")[0])
    assert found.shifts == camera.shifts
    assert np.std((found.mask - real.mask)[1:]) < 0.2 * np.std(camera.mask - real.mask)
    assert found.sensor.dark == pytest.approx(0.03 * frame.max(), rel=0.15)


def test_another_coarse_mask_does_not_pass(reflectance):
    one, other = (Camera.cassi(masks.aperture(SIDE, SIDE, np.random.default_rng(i), 2.3), 2, NM) for i in (0, 1))
    assert check_camera(one, [in_bands(other, reflectance)]).camera is None
