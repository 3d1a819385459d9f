from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from scipy import ndimage

from snapcube import Camera, Cube, Noise, Reconstructor, SnapcubeError
from snapcube.camera.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.methods.weights import Weights, shipped_path
from snapcube.metrics import psnr, spectral_angle
from snapcube.physics.masks import fabry_perot, narrow_band

CELLS = [(2, 2), (3, 3), (4, 4), (5, 5), (2, 4), (5, 3)]


def mosaic(cell=(4, 4), shape=(63, 82), nm=(470, 620), shift=0):
    """A band at each filter's peak, unless the filters are `shift` nm off."""
    bands = np.linspace(*nm, np.prod(cell))
    filters = narrow_band(bands, bands + shift, 1.3 * np.ptp(bands) / len(bands))
    down, across = np.indices(shape)
    return Camera.filter_array(down % cell[0] * cell[1] + across % cell[1], bands, filters)


@pytest.fixture
def scene(photograph):
    """As soft as a lens makes it."""
    return lambda camera: ndimage.gaussian_filter(photograph(camera).data, (1, 1, 0))


def grid(cube, side=4):
    cells = cube[8:56, 8:72].reshape(48 // side, side, -1, side, cube.shape[2]).mean((0, 2))
    return cells.std((0, 1)).mean() / cells.mean()


@pytest.mark.parametrize("cell", CELLS)
def test_every_cell_gets_the_network_which_beats_bilinear(cell, scene):
    camera = mosaic(cell)
    truth = scene(camera)
    frame = camera.capture(truth, Noise(read=0.005), seed=0)
    scores = {name: psnr(Reconstructor(camera, name)(frame).data, truth) for name in ("bilinear", "auto", "best")}
    assert "mosaic" in Reconstructor(camera).reason
    assert scores["best"] > scores["auto"] - 0.2 > scores["bilinear"] + (2 if min(cell) > 2 else 0)


def test_a_full_size_mask_and_a_saved_camera_are_recognised(scene, tmp_path):
    camera = mosaic()
    frame = camera.capture(scene(camera))
    full = Camera.filter_array(camera.filters[camera.mask], camera.wavelengths)
    for same in full, Camera.load(full.save(tmp_path / "rig.toml")[0]):
        assert psnr(Reconstructor(same)(frame).data, Reconstructor(camera)(frame).data) > 70


def test_the_infrared_is_served_as_the_visible_is(scene):
    visible, infrared = mosaic(), mosaic(nm=(1100, 1650))
    frame = visible.capture(scene(visible))
    assert psnr(Reconstructor(infrared)(frame).data, Reconstructor(visible)(frame).data) > 60


@pytest.mark.parametrize("shift", [0, 6])
def test_an_even_patch_keeps_its_narrow_line_and_prints_no_grid_through_wrong_filters(shift):
    camera = mosaic()
    spectrum = 0.2 + 0.6 * np.exp(-(((camera.wavelengths - 540) / 9) ** 2))
    truth = np.broadcast_to(spectrum, camera.cube_shape)
    cube = Reconstructor(camera)(mosaic(shift=shift).capture(truth)).data
    assert grid(cube) < 0.004
    assert shift or spectral_angle(cube[8:-8, 8:-8], truth[8:-8, 8:-8]) < 3


def test_noise_is_smoothed_as_its_level_asks(scene):
    camera = mosaic()
    truth = ndimage.gaussian_filter(scene(camera), (3, 3, 0))
    frame = camera.capture(truth, Noise(read=0.2), seed=0)
    unaware = Reconstructor(replace(camera, noise=Noise(read=1e-4)))
    assert psnr(Reconstructor(camera)(frame).data, truth) > psnr(unaware(frame).data, truth) + 0.3


@pytest.mark.parametrize("method", ["auto", "bilinear"])
def test_bad_pixels_have_no_say_and_cost_little(method, scene):
    camera = mosaic()
    truth, bad = scene(camera), np.random.default_rng(0).random(camera.snapshot_shape) < 0.01
    frame, reconstruct = camera.capture(truth), Reconstructor(replace(camera, sensor=Sensor(bad_pixels=bad)), method)
    cube = reconstruct(np.where(bad, 9, frame)).data
    np.testing.assert_array_equal(cube, reconstruct(np.where(bad, 0, frame)).data)
    assert psnr(cube, truth) > psnr(Reconstructor(camera, method)(frame).data, truth) - 0.7


@pytest.mark.parametrize("method", ["auto", "best", "bilinear"])
def test_tiles_leave_no_seams_and_the_cube_scales_with_the_frame(method, scene, monkeypatch):
    camera = mosaic((3, 3), (500, 41))
    frame = camera.capture(scene(camera))
    whole = Reconstructor(camera, method)(frame).data
    monkeypatch.setattr("snapcube.methods.mosaics.method._TILE_CELLS", {"cpu": 100})
    monkeypatch.setattr("snapcube.methods.mosaics.method._STRIP_VALUES", {"cpu": 8000})
    assert psnr(Reconstructor(camera, method)(1000 * frame).data / 1000, whole) > 60
    assert np.abs(Reconstructor(camera, method)(0 * frame).data).max() < 1e-20


def test_bilinear_interpolates_a_ramp_exactly_and_serves_only_mosaics():
    camera = mosaic()
    ramp = np.add.outer(np.arange(63), 2 * np.arange(82))[..., None] * np.ones(16) / 300
    cube = Reconstructor(camera, "bilinear")(camera.capture(ramp)).data
    np.testing.assert_allclose(cube[4:-8, 4:-8], ramp[4:-8, 4:-8], atol=2e-3)
    with pytest.raises(SnapcubeError, match="bilinear serves only a mosaic"):
        Reconstructor(example_camera("filter-array", 32, 32), "bilinear")


def test_the_exported_graph_gives_the_same_cube_with_light_beyond_the_bands(sensor, run):
    run("camera new few.toml --calibration sensor.xml --wavelengths 500-590 --bands 10")
    camera, frame, path = Camera.load("few.toml"), np.float32(sensor.scene()[sensor.area]), "rig.onnx"
    assert camera.beyond is not None and run(f"export --camera few.toml -o {path}")[0] == 0
    (cube,) = onnxruntime.InferenceSession(path).run(None, {"snapshot": frame})
    assert psnr(cube / 1000, Reconstructor(camera)(frame).data / 1000) > 60


def test_a_grown_network_starts_as_it_was(scene):
    camera, weights = mosaic(), Weights.load(shipped_path("fast", "mosaic"))
    frame, grown = camera.capture(scene(camera)), weights.network.grown({"stages": 5, "hidden": 32, "deep": 8})
    cubes = [Reconstructor(camera, weights=w)(frame).data for w in (weights, replace(weights, network=grown))]
    torch.testing.assert_close(*cubes)
    assert len(grown.blocks) == 5


@pytest.mark.parametrize(("options", "method"), [("", "mosaic"), ("--init default --method fast", "fast")])
def test_training_takes_the_mosaics_network_unless_another_is_named(options, method, sensor, run, scene, monkeypatch):
    monkeypatch.setattr("snapcube.training.examples._GENERATED_SCENES", 1)
    Cube(scene(mosaic()), mosaic().wavelengths).save("scenes/leaves.npz")
    assert run(f"train scenes --camera rig.toml --steps 1 -o w.safetensors {options}")[0] == 0
    assert Weights.load("w.safetensors").method == method


@pytest.mark.parametrize("method", ["auto", "best"])
@pytest.mark.parametrize("side", [2, 3])
def test_broad_and_faint_filters_do_not_make_it_diverge(method, side, scene):
    camera = mosaic((side, side))
    filters = fabry_perot(camera.wavelengths, np.linspace(400, 1500, side**2), 0.05)
    camera = replace(camera, filters=np.float32(filters))
    truth = scene(camera)
    ours, plain = (Reconstructor(camera, name)(camera.capture(truth)).data for name in (method, "bilinear"))
    assert psnr(ours, truth) > psnr(plain, truth) - 1
