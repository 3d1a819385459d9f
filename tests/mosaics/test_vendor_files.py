from pathlib import Path

import numpy as np
import pytest

from snapcube import Camera, Reconstructor
from snapcube.calibration.bands import Bands
from snapcube.calibration.check import check_camera
from snapcube.calibration.vendor import from_calibration
from snapcube.files import read_frame


@pytest.fixture
def new(command):
    def run(options):
        code, _, errors = command("camera", "new", "new.toml", "--force", *options.split())
        return Camera.load("new.toml") if code == 0 else errors

    return run


@pytest.mark.parametrize(("version", "options"), [(0, ""), (1, "--range 455-640"), (3, "")])
def test_each_version_gives_the_sensor(sensor, new, version, options):
    Path("sensor.xml").write_text(sensor.calibration(version), "utf-8-sig")
    camera = new(f"--calibration sensor.xml --dark 64 {options}")
    assert (camera.sensor.saturation, camera.wavelengths.tolist()) == (1023, sorted(sensor.peaks))
    assert np.array_equal(camera.mask, sensor.layout[sensor.area])
    light = sensor.paint(camera.wavelengths) * (camera.wavelengths / 600) ** 4
    model = camera.develop(camera.capture(np.broadcast_to(light, camera.cube_shape)))[0]
    ratio = camera.develop(sensor.scene())[0] / sensor.gain[sensor.area] / model
    assert ratio.std() < 0.015 * ratio.mean()


@pytest.mark.parametrize(
    ("old", "new_text", "message"),
    [
        ("?>\n", '?>\n<!DOCTYPE x [<!ENTITY a "b">]>', "declares a DOCTYPE"),
        ("</sensor_calibration>", "", "truncated"),
        ("sensor_calibration", "array", "is not imec's calibration"),
        ("MOSAIC", "WEDGE", "layout WEDGE"),
        ('index="3"', 'index="4"', "not numbered 0 to 15"),
        ("<offset_y>3", "<offset_y>30", "runs off the sensor"),
        ("pattern_width>", "other>", "has no <pattern_width>"),
        ('values="400.0', 'values="nan', "other than numbers"),
        ('values="400.0 ', 'values="', "has 300 numbers, but states 301"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(sensor, new, old, new_text, message):
    Path("sensor.xml").write_text(sensor.calibration().replace(old, new_text))
    error = new("--calibration sensor.xml")
    assert error.startswith("error: sensor.xml: ") and message in error


def test_ranges_are_listed_until_one_is_chosen(sensor, new):
    Path("sensor.xml").write_text(sensor.calibration(1))
    for options in ("", "--range 675-975"):
        assert "--range 400-550 (bands from 470 to 540 nm) or --range 455-640" in new(
            f"--calibration sensor.xml {options}"
        )
    assert new("--calibration sensor.xml --range hsi_400-550").bands == 8


@pytest.mark.parametrize("asked", ["", "--wavelengths 510-570 --bands 7", "--wavelengths 470-620 --bands 31"])
def test_light_beyond_the_bands_does_not_bend_the_spectrum(sensor, new, asked):
    camera = new(f"--calibration sensor.xml --dark 64 {asked}")
    cube = Reconstructor(camera, white="white.raw")(camera.read_frame("scene.raw"))
    assert cube.data.shape == camera.cube_shape and sensor.error(cube) < 0.03


def test_the_tails_of_a_table_of_filters_are_modelled(sensor, new):
    nm, curves = np.arange(400, 701), sensor.bare * sensor.band_pass
    np.savetxt("filters.csv", np.c_[nm, curves.T], delimiter=",")
    sums = new("--filters filters.csv --layout 4x4 --size 8x8 --wavelengths 470-620 --bands 16").filters.sum(1)
    assert sums / sums.mean() == pytest.approx(curves.sum(1) / curves.sum(1).mean(), abs=1e-3)


def test_peaks_fill_a_cell_that_is_not_square(sensor, new):
    camera = new("--peaks 600,550,pan,500,650,550 --layout 2x3 --size 20x31 --origin 1,0 --region 0,2,10,12")
    assert (camera.wavelengths.tolist(), camera.frame_shapes) == ([500, 550, 600, 650], [(20, 31), (10, 12), (9, 12)])
    assert camera.mask[:2, :4].tolist() == [[2, 0, 1, 2], [5, 3, 4, 5]]
    assert camera.filters[[0, 1, 3, 4]].argmax(1).tolist() == [2, 1, 0, 3]
    assert camera.filters[2] == pytest.approx(camera.filters.sum(1).mean() / 4, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--peaks 450,500,550,600", "needs --size"),
        ("--peaks 450,500,550 --size 9x9", "give its shape with --layout"),
        ("--peaks 450,red,550,600 --size 9x9", "--peaks must look like"),
        ("--peaks 450,500,550,600 --size 9x9 --range 4-5", "--range does not go with --peaks"),
        ("--calibration sensor.xml --wavelengths 400-900", "cannot give 400 to 900 nm"),
        ("--calibration sensor.xml --region 50,0,40,40", "runs off the sensor's 72 x 100"),
    ],
)
def test_wrong_options(sensor, new, options, message):
    assert message in new(options)


@pytest.mark.parametrize(
    ("name", "chosen", "crop", "bands", "span"),
    [
        ("vis_4x4", None, None, 16, (460, 595)),
        ("nir_5x5", None, (0, 0, 1085, 2045), 24, (670, 949)),
        ("nir_5x5_version0", None, (3, 0, 1080, 2045), 25, (608, 867)),
        ("nir_5x5_version1", "675-975", (3, 0, 1080, 2045), 24, (691, 953)),
        ("swir_3x3", None, (1, 1, 510, 639), 9, (1122, 1657)),
    ],
)
def test_real_calibrations(real_data, name, chosen, crop, bands, span):
    camera = from_calibration(real_data / f"mosaics/{name}.xml", chosen, Bands())
    assert (camera.sensor.crop, camera.bands, tuple(camera.wavelengths[[0, -1]].round())) == (crop, bands, span)
    assert len(set(camera.filters.argmax(1))) > 0.8 * bands


def test_the_check_of_a_real_frame(real_data):
    frame = read_frame(real_data / "mosaics/branch_5x5.png")
    alike = from_calibration(real_data / "mosaics/nir_5x5_version1.xml", "600-875", Bands())
    report = check_camera(alike, [frame])
    assert report.mistakes == ["the frames are flat-fielded already, and the camera file does not say so"]
    assert check_camera(report.camera, [frame]).mistakes == []
    other = check_camera(from_calibration(real_data / "mosaics/nir_5x5.xml", None, Bands()), [frame])
    assert not other.mistakes and "another sensor's" in other.undecided[0]
