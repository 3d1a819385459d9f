from dataclasses import replace

import numpy as np
import pytest
import torch

from snapcube import Camera, Noise, Reconstructor
from snapcube.camera.generated import example_camera, generated_camera
from snapcube.camera.sensor import Sensor
from snapcube.metrics import psnr
from snapcube.reconstruction.defects import Defects

LAMP, FAR = np.s_[8:20, 60:72], np.s_[48:]


@pytest.fixture(params=["cassi", "filter-array"])
def scene(request, photograph):
    camera = example_camera(request.param, 128, 160)
    return camera, photograph(camera).data


def with_lamp(truth, brightness=100):
    lit = truth.copy()
    lit[LAMP] = brightness * np.linspace(0.5, 1, truth.shape[2])
    return lit


def defects_of(camera, snapshot):
    return Defects.of(camera, snapshot, snapshot)


@pytest.mark.parametrize("brightness", [10, 1000])
def test_a_lamp_costs_little_elsewhere_and_keeps_its_brightness(scene, brightness):
    (camera, truth), reconstruct = scene, Reconstructor(scene[0], "fast")
    lit = with_lamp(truth, brightness)
    plain, cube = (reconstruct(camera.capture(one)).data for one in (truth, lit))
    assert psnr(cube[FAR], truth[FAR]) > psnr(plain[FAR], truth[FAR]) - 0.5
    assert cube[LAMP].sum() == pytest.approx(lit[LAMP].sum(), rel=0.2)


@pytest.mark.parametrize("surround", [0, 0.01])
def test_a_small_object_is_as_good_in_a_dark_surround(scene, surround, monkeypatch):
    (camera, truth), reconstruct = scene, Reconstructor(scene[0], "fast")
    spot, dim = np.s_[50:66, 60:84], surround * truth
    dim[spot] = truth[spot]
    cube = reconstruct(camera.capture(dim)).data
    monkeypatch.setattr("snapcube.reconstruction.pipeline.robust_exposure", lambda frame: frame.max())
    assert psnr(cube[spot], truth[spot]) > psnr(reconstruct(camera.capture(dim)).data[spot], truth[spot]) - 0.5


@pytest.mark.parametrize("method", ["fast", "tv"])
def test_hot_pixels_are_dropped_and_mapped(scene, method):
    (camera, truth), reconstruct = scene, Reconstructor(scene[0], method)
    snapshot, hot = camera.capture(truth, Noise(read=0.003), seed=0), np.zeros(camera.snapshot_shape, bool)
    hot[[0, 30, 30, 77, 127], [0, 100, 101, 59, 80]] = True
    plain, cube = (reconstruct(frame).data for frame in (snapshot, np.where(hot, 4 * snapshot.max(), snapshot)))
    assert psnr(cube, truth) > psnr(plain, truth) - 0.1
    np.testing.assert_array_equal(reconstruct.defects.dropped, hot)
    assert not reconstruct.defects.clipped.any()
    reached = camera.optics().windows(torch.tensor(hot)[None, None].float())[0].amax(0)
    np.testing.assert_array_equal(reconstruct.defects.affected() > 0, reached > 0)


@pytest.mark.parametrize("shape", [np.ones((2, 2)), np.ones((3, 3)), np.outer([0.25, 1, 0.25], [0.25, 1, 0.25])])
def test_a_light_of_a_few_pixels_is_no_outlier(scene, shape):
    camera, truth = scene
    for top in range(10, 120, 25):
        truth[top : top + len(shape), top : top + len(shape)] += 20 * shape[..., None]
    assert not defects_of(camera, camera.capture(truth)).dropped.any()


@pytest.mark.parametrize("design", ["aperture", "fabry-perot", "mosaic"])
def test_a_masks_own_pattern_is_no_defect(design):
    camera = generated_camera(design, (96, 128), np.linspace(450, 650, 16))
    for spectrum in (np.ones(16), np.eye(16)[5]):
        assert defects_of(camera, camera.capture(np.broadcast_to(spectrum, camera.cube_shape))).weight() is None


def test_a_clipped_lamp_is_bright_whether_or_not_the_level_is_declared(scene):
    camera, truth = scene
    level = np.float32(1.2 * camera.capture(truth).max())
    snapshot = camera.capture(with_lamp(truth)).clip(max=level)
    declared, undeclared = (Reconstructor(replace(camera, sensor=Sensor(saturation=s))) for s in (level, None))
    cube = declared(snapshot).data
    np.testing.assert_array_equal(undeclared(snapshot).data, cube)
    np.testing.assert_array_equal(undeclared.defects.clipped, snapshot == level)
    assert np.quantile(camera.capture(cube)[snapshot == level], 0.1) > 0.8 * level
    assert psnr(cube[FAR], truth[FAR]) > psnr(declared(camera.capture(truth)).data[FAR], truth[FAR]) - 0.5
    assert cube[LAMP].mean() > 5 * cube[LAMP[0], :50].mean()


def test_clipping_is_found_in_counts_over_a_dark_frame(scene):
    camera, truth = scene
    camera = replace(camera, sensor=Sensor(dark=np.random.default_rng(0).uniform(60, 70, camera.snapshot_shape)))
    raw = np.rint(camera.capture(truth * 1100 / camera.capture(truth, None).std() / 8)).astype(np.uint16)
    level, reconstruct = int(np.quantile(raw, 0.99)), Reconstructor(camera, "fast")
    reconstruct(raw)
    assert not reconstruct.defects.clipped.any()
    reconstruct(raw.clip(max=level))
    np.testing.assert_array_equal(reconstruct.defects.clipped, raw >= level)


def test_a_cube_does_not_depend_on_the_frames_before_it(scene):
    (camera, truth), reconstruct = scene, Reconstructor(scene[0])
    snapshot = camera.capture(truth)
    first = reconstruct(snapshot).data
    reconstruct(camera.capture(with_lamp(truth * np.eye(28)[9])).clip(max=30) + 1)
    np.testing.assert_array_equal(reconstruct(snapshot).data, first)


def test_the_command_reports_defects_and_writes_their_map(lab, command):
    frame = np.load("frame.npy")
    frame[20, 60] = 9 * frame.max()
    frame[30:36, 58:64] = 1.1 * np.load("frame.npy").max()
    np.save("frame.npy", frame)
    code, out, _ = command("reconstruct", "frame.npy", "--camera", "rig.toml", "-o", "c.npy", "--affected", "map.npy")
    assert (code, "36 pixels clipped, 1 dropped" in out) == (0, True)
    assert set(np.nonzero(np.load("map.npy"))[0]) == {20, *range(30, 36)}
    assert np.load("map.npy").shape == Camera.load("rig.toml").cube_shape[:2]
    assert "36 pixels clipped, 1 dropped" in command("reconstruct", "frame.npy", "--camera", "rig.toml", "-o", "all")[1]


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_wide_clipping_does_not_upset_the_fit_of_narrow_features(scene, share, monkeypatch):
    (camera, truth), reconstruct = scene, Reconstructor(scene[0], "fast")
    truth = truth * (0.3 + np.exp(-(((camera.wavelengths - 545) / 7) ** 2))) / 1.3
    snapshot = camera.capture(truth)
    snapshot = snapshot.clip(max=np.quantile(snapshot, 1 - share))
    score = psnr(reconstruct(snapshot).data, truth)
    monkeypatch.setattr("snapcube.methods.spectral_fit.materials.MaterialFit.is_needed", lambda self, cells: False)
    assert score > psnr(reconstruct(snapshot).data, truth) - 0.2
