import re
from pathlib import Path

import numpy as np
import pytest

from snapcube import Camera, Reconstructor, SnapcubeError, White, read_cube, read_frame
from snapcube.camera.recording import with_corrections


@pytest.fixture
def camera(sensor):
    return Camera.load("rig.toml")


def test_vignetting_and_pixel_gains_cancel(sensor, camera):
    cube = Reconstructor(camera, white=sensor.frame())(sensor.scene())
    assert sensor.error(cube) < 0.03 and cube.data[4:-4, 4:-4].std((0, 1)).max() < 0.006


def test_a_grey_target_at_another_exposure_with_its_own_dark(sensor, camera, run):
    nm = np.arange(400, 701)
    grey = 0.4 + (nm - 400) / 1000
    np.savetxt("target.csv", np.c_[nm, 100 * grey], delimiter=",")
    np.save("grey.npy", sensor.frame(grey, time=1.5, dark=90))
    line = "reconstruct scene.raw --camera rig.toml -o cube.npz --white grey.npy --white-reflectance target.csv"
    assert run(f"{line} --white-dark 90 --white-exposure 15 --exposure 10")[0] == 0
    assert sensor.error(read_cube("cube.npz")) < 0.03

    whites = [sensor.frame(0.5, time=2, dark=20) + offset for offset in (-9, 9)]
    reconstruct = Reconstructor(camera, white=White(whites, 0.5, 2), dark=np.full(sensor.shape, 20), exposure=1)
    assert sensor.error(reconstruct(sensor.scene(dark=20))) < 0.03


def test_sidecars_give_the_exposures_and_what_is_corrected(sensor, camera):
    sensor.save("white.raw", sensor.frame(time=0.5), time=5)
    reconstruct = Reconstructor(camera, white="white.raw")
    for time, options in (1, {}), (0.8, {"dark_corrected": True}):
        sensor.save("scene.raw", sensor.scene(time=time, dark=0 if options else 64), time=10 * time, **options)
        assert sensor.error(reconstruct(read_frame("scene.raw"))) < 0.03
    sensor.save("scene.raw", sensor.scene(), is_white_balanced=True)
    with pytest.raises(SnapcubeError, match="only one is white-balanced"):
        reconstruct(read_frame("scene.raw"))


def test_flat_fielded_frames(sensor, camera, run):
    frame = (sensor.scene() - 64) / (sensor.frame() - 64)
    sensor.save("flat.raw", frame, is_white_balanced=True, dark_corrected=True)
    assert run("camera new flat.toml --calibration sensor.xml --flat-fielded")[0] == 0
    for cube in (
        Reconstructor(camera, flat_fielded=True)(frame),
        Reconstructor(camera)(read_frame("flat.raw")),
        Reconstructor(Camera.load("flat.toml"))(frame),
    ):
        assert sensor.error(cube) < 0.04


def test_defects_of_the_white_count_as_bad_pixels(sensor, camera):
    white, scene = sensor.frame(), sensor.scene()
    white[20, 20], white[30:33, 40:43], white[50, 60], white[:, 85:] = 65, 64, 1023, 64
    white[40, 20], scene[40, 20] = 64, 64
    reconstruct, declared = (
        Reconstructor(camera, white=white),
        with_corrections(camera, bad_pixels=white != sensor.frame()),
    )
    cube, clean = reconstruct(scene), Reconstructor(declared, white=sensor.frame())(sensor.scene())
    assert cube.data[4:-4, 4:70] == pytest.approx(clean.data[4:-4, 4:70], abs=0.02)
    assert not cube.data[:, 88:].any() and reconstruct.defects.dropped[[17, 37], 19].all()


def test_clipped_pixels_of_the_white_take_their_gain_from_those_around(sensor, camera):
    white = sensor.frame(time=1.2)
    reconstruct = Reconstructor(camera, white=White(white.clip(max=1023), exposure=1.2), exposure=1)
    assert (white > 1023).sum() > 10 and sensor.error(reconstruct(sensor.scene())) < 0.03
    assert not reconstruct.defects.dropped.any()


def test_clipping_and_noise_are_judged_in_raw_counts(sensor, camera):
    reconstruct = Reconstructor(camera, white=sensor.frame())
    reconstruct(sensor.scene() + np.random.default_rng(0).normal(0, 8, sensor.shape))
    assert reconstruct.noise == pytest.approx(8, rel=0.35)
    reconstruct(bright := sensor.scene(time=2.5).clip(max=1023))
    assert np.array_equal(reconstruct.defects.clipped, bright[sensor.area] == 1023) and (bright == 1023).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--white bright.npy", "bright.npy: .*% of its pixels are saturated"),
        ("--white dark.npy", "dark.npy: is dark everywhere"),
        ("--white byte.raw --white-dark 16", "only one has 8 bits"),
        ("--white white.raw --white-exposure 5", "the frame's exposure is unknown"),
        ("--white white.raw --white-reflectance 95", "as in 0.95, not 95"),
        ("--white-exposure 5", "need --white"),
        ("--white white.raw --dark dark.npy -o dark.npy", "is also an input"),
    ],
)
def test_a_white_that_cannot_serve(sensor, run, options, message):
    np.save("bright.npy", sensor.frame(time=2).clip(max=1023))
    np.save("dark.npy", sensor.frame(0) + np.random.default_rng(0).normal(0, 2, sensor.shape))
    (sensor.frame() // 4).astype("u1").tofile("byte.raw")
    code, _, errors = run(f"reconstruct scene.raw --camera rig.toml -o cube.npy {options}")
    assert code == 1 and re.search(message, errors) and not Path("cube.npy").exists(), errors
