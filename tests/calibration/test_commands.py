from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

from snapcube import Camera, Cube, SnapcubeError
from snapcube.cli.camera import app

CORNER, SENSOR = np.array([30, 40]), (190, 200)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def new(options):
    assert run(f"new rig.toml {options}").exit_code == 0
    return Camera.load("rig.toml")


def prism(wavelength):
    return 9e6 * (1 / 450**2 - 1 / np.asarray(wavelength, float) ** 2) + 0.3


@pytest.fixture
def photographs(cameras):
    """Write raw frames of the mask, where it lies and under each laser line. Returns the mask."""
    mask = cameras["cassi"].mask[..., 0]
    dark = np.random.default_rng(0).uniform(90, 110, SENSOR)
    lit = np.pad(mask, np.transpose([CORNER, np.subtract(SENSOR, mask.shape) - CORNER]))

    def write(way=(0, 1)):
        np.save("dark.npy", dark)
        np.save("photo.npy", dark + 3000 * lit)
        for line in (450, 532, 650):
            np.save(f"{line}.npy", dark + line * ndimage.shift(lit, prism(line) * np.array(way), order=1))
        return mask

    return write


LASERS = "--photo photo.npy --dark dark.npy --laser 450=450.npy --laser 532nm=532.npy --laser 650=650.npy"


def test_a_photograph_of_the_whole_sensor(photographs):
    mask = photographs()
    camera = new("--photo photo.npy --dark dark.npy --saturation 4095 --step -2 --bands 5")
    assert camera.mask[..., 0] == pytest.approx(mask, abs=1e-5)
    assert (camera.direction, camera.sensor.crop, camera.sensor.saturation) == ("left", (30, 32, 112, 120), 4095)
    assert camera.develop(np.load("photo.npy"))[0][:, 8:] == pytest.approx(3000 * mask, abs=0.01)


def test_a_photograph_of_the_mask_alone_under_an_uneven_lamp(cameras):
    mask, lamp = cameras["cassi"].mask[..., 0], np.linspace(1000, 3000, 112) * np.ones((112, 1))
    for name, light in (("photo", lamp * mask), ("flat", lamp), ("dark", 0 * lamp)):
        np.save(name, 100 + light)
    camera = new("--photo photo.npy --flat flat.npy --dark dark.npy --step 2 --wavelengths 450-650 --bands 3")
    assert camera.mask[..., 0] == pytest.approx(mask, abs=1e-5)
    assert camera.wavelengths.tolist() == [450, 550, 650]
    assert (camera.sensor.crop, camera.sensor.dark) == (None, None)


@pytest.mark.parametrize(
    ("way", "direction"), [((0, 1), "right"), ((0, -1), "left"), ((1, 0), "down"), ((-1, 0), "up")]
)
def test_lasers_give_shifts_direction_and_crop(photographs, way, direction):
    photographs(way)
    camera = new(f"{LASERS} --wavelengths 450,490,532,600")
    assert camera.direction == direction
    assert camera.shifts == pytest.approx(prism(camera.wavelengths) - prism(450), abs=0.02)
    green = camera.capture(Cube(np.ones(camera.cube_shape) * [0, 0, 532, 0]))
    simulated, seen = (camera.develop(frame)[0].ravel() for frame in (green, np.load("532.npy")))
    assert np.corrcoef(simulated, seen)[0, 1] > 0.98


def test_a_range_puts_bands_a_whole_step_apart(photographs):
    photographs()
    camera = new(f"{LASERS} --wavelengths 450-650")
    assert camera.step == 2
    assert prism(camera.wavelengths) == pytest.approx(2 * np.arange(12), abs=0.02)


def test_a_sweep(cameras):
    mask = cameras["array"].transmission(cameras["array"].mask)
    np.save("sweep.npy", 64 + 900 * np.moveaxis(mask, 2, 0))
    camera = new("--sweep sweep.npy --dark 64 --wavelengths 450-650")
    assert camera.mask == pytest.approx(mask, abs=0.01)
    assert (camera.wavelengths[-1], camera.sensor.dark) == (650, 64)


def test_a_table_of_filters_in_percent():
    Path("filters.csv").write_text("Wavelength;a;b\n500;100;0\n600;0;50\n")
    camera = new("--filters filters.csv --layout 1x2 --size 2704x3376 --wavelengths 500-600 --bands 3")
    assert camera.filters.tolist() == [[1, 0.5, 0], [0, 0.25, 0.5]]
    assert (camera.mask.shape, camera.mask[-1, :4].tolist()) == ((2704, 3376), [0, 1, 0, 1])
    assert sum(file.stat().st_size for file in Path().iterdir()) < 5000


def test_real_filters(real_data):
    table = next((real_data / "filters").iterdir())
    camera = new(
        f"--filters {table} --filter-range 400-1000 --layout 4x4 --size 64x64 --wavelengths 450-650 --bands 21"
    )
    assert (camera.filters.shape, camera.filters.max()) == ((16, 21), 1)


@pytest.mark.parametrize(
    ("design", "snapshot"), [("aperture", (20, 84)), ("fabry-perot", (20, 30)), ("mosaic", (20, 30))]
)
def test_generators_follow_their_seed(design, snapshot):
    first, same, other = (new(f"--generate {design} --size 20x30 --seed {seed} --force") for seed in (1, 1, 2))
    assert (first.snapshot_shape, first.bands) == (snapshot, 28)
    assert np.array_equal(first.mask, same.mask) and not np.array_equal(first.mask, other.mask)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give one of --calibration"),
        ("--generate mosaic --laser 450=450.npy", "--laser does not go with --generate"),
        ("--generate aperture --size 20", "--size must look like 256x256"),
        ("--generate aperture --size 99999x99999", "too large"),
        ("--generate aperture --wavelengths blue", "is not a range"),
        ("--photo photo.npy --bands 3", "needs the prism's step"),
        ("--photo dark.npy --dark dark.npy --step 2 --bands 3", "dark.npy: the photograph is no brighter"),
        ("--photo photo.npy --dark dark.npy --saturation 2000 --step 2 --bands 3", "of the mask is saturated"),
        ("--photo photo.npy --dark dark.npy --step 2 --bands 50", "runs off the sensor"),
        ("--photo photo.npy --dark dark.npy --laser 450=450.npy", "at least two laser lines"),
        (f"{LASERS} --laser 600=dark.npy", "dark.npy: does not show the mask"),
        (f"{LASERS} --laser 700=450.npy", "do not move steadily"),
    ],
)
def test_bad_requests_write_nothing(photographs, options, message):
    photographs()
    with pytest.raises(SnapcubeError, match=message):
        run(f"new rig.toml {options}")
    assert {file.suffix for file in Path().iterdir()} == {".npy"}


def test_check_fails_then_passes_with_the_corrected_camera(cameras, capture):
    camera = cameras["array"]
    replace(camera, mask=camera.mask[::-1]).save("rig.toml")
    np.save("frame.npy", capture(camera))
    failed = run("check rig.toml frame.npy -o fixed.toml")
    assert (failed.exit_code, failed.output.splitlines()[0]) == (1, "mistake: the mask is flipped top to bottom")
    assert run("check fixed.toml frame.npy").exit_code == 0
    with pytest.raises(SnapcubeError, match=r"fixed\.toml: already exists"):
        run("check rig.toml frame.npy -o fixed.toml")
