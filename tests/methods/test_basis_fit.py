from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from snapcube import Cube, Reconstructor
from snapcube.camera.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.methods.basis_fit import BasisFit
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
            patch.setattr(BasisFit, "basis", lambda self, equations: self.spectra[:, :8])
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


def test_a_mask_much_softer_than_its_file_leaves_the_basis_alone(gain):
    camera = example_camera("cassi", 128, 160)
    truth, real = under_peaky_lamp(camera), replace(camera, mask=gaussian_filter(camera.mask, (1, 1, 0)))
    assert abs(gain(camera, real.capture(truth), truth)) < 0.5
