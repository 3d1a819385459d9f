from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcube import Camera, Cube, Noise, Reconstructor, SnapcubeError, read_cubes
from snapcube.camera.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.metrics import psnr
from snapcube.physics import masks

METHODS = ["fast", "best", "tv", "gap-tv", "twist"]


def score(camera, truth, method="auto", snapshot=None):
    snapshot = camera.capture(truth) if snapshot is None else snapshot
    return psnr(Reconstructor(camera, method)(snapshot).data, truth.data)


def test_methods_rank_as_they_should(small_camera, photograph):
    truth = photograph(small_camera)
    scores = {method: score(small_camera, truth, method) for method in METHODS}
    guess = psnr(np.broadcast_to(truth.data.mean((0, 1)), truth.data.shape), truth.data)
    assert min(scores["fast"], scores["tv"]) > max(scores["gap-tv"], scores["twist"])
    assert min(scores.values()) > guess + 2


@pytest.mark.parametrize("method", METHODS)
def test_result_scales_with_the_exposure_and_the_mask(small_camera, photograph, method):
    snapshot, reconstruct = small_camera.capture(photograph(small_camera)), Reconstructor(small_camera, method)
    cube = reconstruct(snapshot)
    assert (cube.data.dtype, cube.data.shape) == (np.float32, small_camera.cube_shape)
    np.testing.assert_array_equal(cube.wavelengths, small_camera.wavelengths)
    for factor in (4095, 1e-6):
        assert psnr(reconstruct(snapshot * factor).data / factor, cube.data) > 55
    dimmer = replace(small_camera, sensitivity=np.full(small_camera.bands, 0.01))
    assert psnr(Reconstructor(dimmer, method)(snapshot * 0.01).data, cube.data) > 55


@pytest.mark.parametrize("method", METHODS)
def test_a_black_frame_gives_a_black_cube(small_camera, method):
    assert np.abs(Reconstructor(small_camera, method)(np.zeros(small_camera.snapshot_shape)).data).max() < 1e-20


@pytest.mark.parametrize("method", METHODS)
def test_bad_pixels_have_no_say_and_cost_little(small_camera, photograph, method):
    truth = photograph(small_camera)
    snapshot, bad = small_camera.capture(truth), np.random.default_rng(0).random(small_camera.snapshot_shape) < 0.03
    reconstruct = Reconstructor(replace(small_camera, sensor=Sensor(bad_pixels=bad)), method)
    hot, dead = (reconstruct(np.where(bad, value, snapshot)).data for value in (1e4, 0))
    np.testing.assert_array_equal(hot, dead)
    assert psnr(hot, truth.data) > score(small_camera, truth, method) - 1


@pytest.mark.parametrize("method", ["fast", "tv"])
def test_crowded_dead_pixels_do_not_make_cassi_diverge(photograph, method):
    camera = example_camera("cassi", 32, 200)
    dead, truth = np.random.default_rng(0).random(camera.snapshot_shape) < 0.15, photograph(camera)
    assert score(replace(camera, sensor=Sensor(bad_pixels=dead)), truth, method) > score(camera, truth, method) - 1.5


@pytest.mark.parametrize("method", ["fast", "tv"])
def test_a_noisy_frame_is_not_fitted_exactly(small_camera, photograph, method):
    truth = photograph(small_camera)
    clean, noisy = small_camera.capture(truth), small_camera.capture(truth, Noise(read=0.05), seed=0)
    refitted = small_camera.capture(Reconstructor(small_camera, method)(noisy))
    assert np.std(refitted - noisy) > 0.2 * np.std(noisy - clean)
    assert np.std(refitted - clean) < np.std(noisy - clean)


def test_a_stated_noise_level_is_used(small_camera, photograph):
    snapshot, reconstruct = (
        small_camera.capture(photograph(small_camera)),
        Reconstructor(replace(small_camera, noise=Noise(read=0.1))),
    )
    reconstruct(snapshot)
    assert reconstruct.noise == pytest.approx(0.1 * snapshot.mean())


@pytest.mark.parametrize("direction", ["left", "down", "up"])
def test_direction_changes_nothing_but_the_view(direction, photograph):
    camera = example_camera("cassi", 24, 40)
    snapshot, turned = camera.capture(photograph(camera)), replace(camera, direction=direction)
    turned = replace(turned, mask=turned.unturned(camera.mask))
    cube = Reconstructor(turned)(turned.unturned(snapshot))
    np.testing.assert_allclose(turned.turned(cube.data), Reconstructor(camera)(snapshot).data, atol=1e-4)


def test_order_of_the_bands_changes_nothing(photograph):
    camera = example_camera("cassi", 32, 96)
    snapshot = camera.capture(photograph(camera))
    expected = Reconstructor(camera)(snapshot).data
    listed_backwards = replace(camera, shifts=camera.shifts[::-1], wavelengths=camera.wavelengths[::-1])
    assert psnr(Reconstructor(listed_backwards)(snapshot).data[..., ::-1], expected) > 50
    red_first = replace(camera, wavelengths=camera.wavelengths[::-1])
    assert psnr(Reconstructor(red_first)(snapshot).data, expected) > 50


def test_a_mask_per_band_gives_what_one_mask_gives(photograph):
    camera = example_camera("cassi", 32, 61)
    snapshot, per_band = camera.capture(photograph(camera)), replace(camera, mask=camera.mask.repeat(28, 2))
    assert psnr(Reconstructor(per_band)(snapshot).data, Reconstructor(camera)(snapshot).data) > 50


APERTURE = np.random.default_rng(0).integers(2, size=(48, 128, 28))
COLOURS = masks.narrow_band(np.linspace(450, 650, 28), np.array([470, 540, 610]), 80)
ODD_APERTURES = {
    "another in each band": APERTURE,
    "coloured": COLOURS[APERTURE[..., :2].sum(2)],
    "tinted": APERTURE[..., :1] * np.linspace(0.3, 1, 28),
    "repeating": np.tile(APERTURE[:8, :8, 0], (6, 16)),
    "chequered": np.indices((48, 128)).sum(0) % 2,
    "striped": APERTURE[:1, :, 0].repeat(48, 0),
    "nearly open": APERTURE[..., :5].max(2),
}


@pytest.mark.parametrize("name", ODD_APERTURES)
def test_an_odd_aperture_is_served_about_as_well_as_tv_can(name, photograph):
    camera = Camera.cassi(ODD_APERTURES[name], 2, np.linspace(450, 650, 28))
    truth = photograph(camera)
    tv = score(camera, truth, "tv")
    assert tv > score(camera, truth, "gap-tv")
    assert score(camera, truth) > tv - 1


@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(2, 40), st.sampled_from([0, 1, 2, 2.4]))
def test_any_size_band_count_and_step_gives_a_cube_that_fits_the_frame(rows, columns, bands, step):
    rng = np.random.default_rng(0)
    mask = rng.uniform(0.1, 1, (rows, columns, 1 if step else bands))
    camera = Camera.cassi(mask, step, bands=bands) if step else Camera.filter_array(mask)
    snapshot = camera.capture(Cube(np.full((rows, columns, bands), 0.5)))
    assert np.abs(camera.capture(Reconstructor(camera)(snapshot)) - snapshot).mean() < 0.1 * snapshot.mean()


@pytest.mark.parametrize(
    ("kind", "floors"),
    [("cassi", {"best": 28.1, "auto": 27.2, "tv": 25.4}), ("filter-array", {"best": 37.5, "auto": 34.6, "tv": 30.8})],
)
def test_accuracy_on_generated_scenes(kind, floors, photograph):
    camera = example_camera(kind, 96, 160)
    truth = photograph(camera, seed=7)
    scores = {method: score(camera, truth, method) for method in floors}
    assert all(scores[method] >= floor for method, floor in floors.items()), scores


def test_bfloat16_costs_little(small_camera, photograph):
    truth, reconstruct = photograph(small_camera), Reconstructor(small_camera)
    cubes = []
    for reconstruct.pipeline.method.precision in (torch.float32, torch.bfloat16):
        cubes.append(reconstruct(small_camera.capture(truth)).data)
    assert not np.array_equal(*cubes)
    assert psnr(cubes[1], truth.data) > psnr(cubes[0], truth.data) - 0.05


def test_the_arithmetic_written_for_a_gpu_gives_the_same_cube(small_camera, photograph, monkeypatch):
    snapshot = small_camera.capture(photograph(small_camera))
    expected = Reconstructor(small_camera, "fast")(snapshot).data
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert 55 < psnr(Reconstructor(small_camera, "fast")(snapshot).data, expected) < 150


def test_a_flipped_mask_is_refused_unless_the_check_is_off(photograph):
    camera = example_camera("cassi", 192, 192)
    snapshot, flipped = camera.capture(photograph(camera)), replace(camera, mask=camera.mask[::-1])
    with pytest.raises(SnapcubeError, match="does not show the camera's mask"):
        Reconstructor(flipped)(snapshot)
    assert Reconstructor(flipped, check=False)(snapshot).bands == 28


@pytest.mark.parametrize(
    ("name", "floors"),
    [
        ("filter_array", {"tv": 35.5, "s2mlp": 39, "auto": 40.3, "best": 41.5}),
        ("cassi_256", {"tv": 31.8, "auto": 34, "best": 36.3}),
    ],
)
def test_validation_psnr(real_data, name, floors):
    camera = Camera.load(real_data / "cameras" / f"{name}.toml")
    truths = [cube.resample(camera.wavelengths) for _, cube in read_cubes(real_data / "cave" / "val")]
    means = {method: np.mean([score(camera, truth, method) for truth in truths]) for method in floors}
    assert all(means[method] >= floor for method, floor in floors.items()), means
    assert means["best"] >= means["auto"] + 0.7


def test_bfloat16_costs_the_shipped_s2mlp_little(real_data):
    camera = Camera.load(real_data / "cameras" / "filter_array.toml")
    _, scene = next(iter(read_cubes(real_data / "cave" / "val")))
    camera, truth = replace(camera, mask=camera.mask[:128, :128]), Cube(scene.data[:128, :128], scene.wavelengths)
    truth, scores = truth.resample(camera.wavelengths), []
    for precision in (torch.float32, torch.bfloat16):
        with mock.patch("snapcube.methods.network.fastest_precision", return_value=precision):
            scores.append(score(camera, truth, "s2mlp"))
    assert scores[0] != scores[1] > scores[0] - 0.05


def test_the_shipped_s2mlp_bridges_bad_pixels(real_data):
    camera = Camera.load(real_data / "cameras" / "filter_array.toml")
    camera = replace(camera, mask=camera.mask[:96, :96])
    _, scene = next(iter(read_cubes(real_data / "cave" / "val")))
    truth = Cube(scene.data[:96, :96], scene.wavelengths).resample(camera.wavelengths)
    spotted = replace(camera, sensor=Sensor(bad_pixels=np.random.default_rng(0).random((96, 96)) < 0.02))
    assert score(spotted, truth, "s2mlp") > score(camera, truth, "s2mlp") - 2


def test_auto_says_why_it_takes_tv_where_the_weights_do_not_fit():
    wavelengths, rng = np.linspace(450, 650, 4), np.random.default_rng(0)
    bayer = Camera.filter_array(
        masks.layout(64, 64, 2, rng, True), wavelengths, masks.narrow_band(wavelengths, wavelengths, 50)
    )
    stripes = Camera.filter_array(np.tile(np.arange(8), (32, 4)), np.arange(500, 580, 10), np.eye(8))
    for camera, method, reason in (
        (bayer, "fast", "the shipped weights for a mosaic"),
        (stripes, "tv", "neighbours are alike"),
        (Camera.cassi(np.eye(16), 1, bands=200), "tv", "8 to 64 bands, and this camera has 200"),
        (
            Camera.cassi(masks.aperture(64, 64, rng), 1, np.linspace(900, 1700, 20)),
            "fast",
            "assume only that spectra are smooth",
        ),
    ):
        reconstruct = Reconstructor(camera)
        assert (reconstruct.method, reason in reconstruct.reason) == (method, True)
