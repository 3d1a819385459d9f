from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from snapcube import Cube, Noise, Reconstructor, read_cubes, read_frame
from snapcube.camera import Camera
from snapcube.camera.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.methods.spectral_fit.basis import BasisFit
from snapcube.methods.spectral_fit.materials import MaterialFit
from snapcube.physics.scenes import dead_leaves

KINDS = ["cassi", "filter-array"]


def under_peaky_lamp(camera):
    lamp = 0.7 + 0.3 * np.exp(-(((camera.wavelengths - 545) / 9) ** 2))
    scene = dead_leaves(*camera.cube_shape[:2], camera.wavelengths, np.random.default_rng(3)).data
    return Cube(gaussian_filter(scene, (2, 2, 0)) * lamp, camera.wavelengths)


def error(cube, truth):
    return np.linalg.norm((cube.data - truth.data).mean((0, 1)))


@pytest.fixture
def gain(monkeypatch):
    """Decibels by which the scene's mean spectrum is truer than with the same method on the fixed basis."""

    def measure(camera, snapshot, truth, method="fast"):
        refined = Reconstructor(camera, method, check=False)(snapshot)
        with monkeypatch.context() as patch:
            patch.setattr(BasisFit, "__call__", lambda self, cells: self.patterns.spectra[:, :8])
            patch.setattr(MaterialFit, "is_needed", lambda self, cells: False)
            plain = Reconstructor(camera, method, check=False)(snapshot)
        return 20 * np.log10(error(plain, truth) / error(refined, truth))

    return measure


@pytest.mark.parametrize("method", ["fast", "tv"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_lamps_peak_is_recovered(kind, method, gain):
    camera = example_camera(kind, 126, 161)
    truth = under_peaky_lamp(camera)
    assert gain(camera, camera.capture(truth), truth, method) > 1.5


@pytest.mark.parametrize("kind", KINDS)
def test_dead_pixels_have_no_say(kind, gain):
    camera = example_camera(kind, 128, 160)
    truth, dead = under_peaky_lamp(camera), np.random.default_rng(0).random(camera.snapshot_shape) < 0.03
    assert gain(replace(camera, sensor=Sensor(bad_pixels=dead)), camera.capture(truth) * ~dead, truth) > 1.5


def test_crosstalk_between_filters_is_not_taken_for_a_spectrum(gain):
    camera = example_camera("filter-array", 128, 160)
    truth = under_peaky_lamp(camera)
    assert gain(camera, gaussian_filter(camera.capture(truth), 0.34), truth) > 1.5


def test_a_mask_much_softer_than_its_file_leaves_the_basis_alone(gain, monkeypatch):
    monkeypatch.setattr("snapcube.reconstruction.rig.fit_blur", lambda *arguments: None)
    camera = example_camera("cassi", 128, 160)
    truth, real = under_peaky_lamp(camera), replace(camera, mask=gaussian_filter(camera.mask, (1, 1, 0)))
    assert abs(gain(camera, real.capture(truth), truth)) < 0.5


def chart(camera, across=3):
    """Patches that each have a line, an absorption band or an edge at a wavelength of their own, and where they lie."""
    rows, columns, _ = camera.cube_shape
    down, rng = rows * across // columns, np.random.default_rng(5)
    offsets = (camera.wavelengths - rng.uniform(480, 620, (down * across, 1))) / 9
    shapes = np.array(
        [0.05 + np.exp(-(offsets**2)), 1 - 0.7 * np.exp(-(offsets**2)), 0.55 + 0.5 * np.tanh(3 * offsets)]
    )
    spectra = 0.8 * shapes[np.arange(down * across) % 3, np.arange(down * across)]
    labels = (np.arange(rows) * down // rows)[:, None] * across + np.arange(columns) * across // columns
    return gaussian_filter(spectra[labels], (1, 1, 0)), labels


def patch_angles(cube, truth, labels):
    inner = gaussian_filter(labels * 1.0, 2.5).round(6) == labels
    found, true = (np.array([x[inner & (labels == n)].mean(0) for n in np.unique(labels)]) for x in (cube, truth))
    return np.degrees(np.arccos((found * true).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(true, axis=1)))


@pytest.mark.parametrize(
    ("kind", "method", "most"),
    [("cassi", "fast", 2.3), ("cassi", "best", 2), ("cassi", "tv", 3.3), ("filter-array", "fast", 6.6)],
)
def test_each_material_keeps_its_narrow_features(kind, method, most):
    camera = example_camera(kind, 128, 192)
    truth, labels = chart(camera)
    cube = Reconstructor(camera, method)(camera.capture(truth, Noise(read=0.003), seed=0)).data
    assert patch_angles(cube, truth, labels).mean() < most


@pytest.mark.parametrize("kind", KINDS)
def test_tiles_agree_on_narrow_features(kind, monkeypatch):
    camera = example_camera(kind, 322, 195)
    truth, labels = chart(camera)
    whole = Reconstructor(camera, "fast")(snapshot := camera.capture(truth)).data
    monkeypatch.setattr("snapcube.methods.networks.fast.unfolding.Unfolding.tile_pixels", 12_000)
    tiled = Reconstructor(camera, "fast")(snapshot).data
    assert 0 < np.abs(tiled - whole).mean() < 0.3 * np.abs(whole - truth).mean()
    assert patch_angles(tiled, whole, labels).max() < 1.2


@pytest.mark.parametrize("noise", [None, Noise(shot_bits=8)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_smooth_scene_gets_no_more_passes(kind, noise, photograph, monkeypatch):
    monkeypatch.setattr(MaterialFit, "__call__", lambda self, cells: pytest.fail("narrow features were invented"))
    camera = example_camera(kind, 160, 192)
    reconstruct = Reconstructor(camera, "fast")
    for seed in range(3):
        reconstruct(camera.capture(photograph(camera, seed), noise, seed))


def test_the_doublet_of_real_blood(real_data):
    folder = real_data / "captures/endoscope"
    wavelengths, truth = np.loadtxt(folder / "fresh_blood_spectrometer.csv", delimiter=",", skiprows=1).T
    camera = replace(Camera.load(real_data / "cameras/endoscope.toml"), wavelengths=wavelengths)
    found = Reconstructor(camera)(read_frame(folder / "fresh_blood.mat")).data[130:530, 130:530].mean((0, 1))
    rise, true_rise = ((x[[15, 16]].mean() - x[[13, 17]].mean()) / x.mean() for x in (found, truth))
    assert rise == pytest.approx(true_rise, rel=0.45)


@pytest.mark.parametrize("period", [16, 32])
def test_an_aperture_that_repeats_gets_no_more_passes(period, monkeypatch):
    monkeypatch.setattr(MaterialFit, "__call__", lambda self, cells: pytest.fail("bands that alias were told apart"))
    camera = example_camera("cassi", 96, 160)
    camera = replace(camera, mask=np.tile(camera.mask[:, :period], (1, 160 // period, 1)))
    Reconstructor(camera, "fast")(camera.capture(chart(camera)[0]))


@pytest.mark.parametrize("trouble", ["soft mask", "dead pixels"])
def test_texture_is_not_taken_for_narrow_features(trouble, real_data, monkeypatch):
    camera = Camera.load(real_data / "cameras/cassi_256.toml")
    dead = np.random.default_rng(0).random(camera.snapshot_shape) < 0.05
    changes = (
        {"mask": gaussian_filter(camera.mask, (0.8, 0.8, 0))}
        if trouble == "soft mask"
        else {"sensor": Sensor(bad_pixels=dead)}
    )
    camera = replace(camera, **changes)
    monkeypatch.setattr(MaterialFit, "__call__", lambda self, cells: pytest.fail("narrow features were invented"))
    reconstruct = Reconstructor(camera, "fast")
    for _, scene in read_cubes(real_data / "cave/val"):
        reconstruct(camera.capture(scene))
