from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapcube import Camera, Cube, Noise
from snapcube.physics import masks
from snapcube.reconstruction.agreement import Agreement
from snapcube.reconstruction.patches import Patches, mask_behind

MISTAKES = (np.flipud, np.fliplr, lambda mask: np.roll(mask, 3, 0))


@pytest.mark.parametrize("direction", ["right", "left", "down", "up"])
@pytest.mark.parametrize("depth", [1, 3])
def test_patterns_are_what_the_camera_records(direction, depth):
    rng = np.random.default_rng(0)
    camera = Camera.cassi(rng.random((40, 50, depth)), shifts=[0, 1.3, 4.5], direction=direction)
    spectrum = rng.random(3)
    frame = camera.turned(camera.capture(Cube(np.ones(camera.cube_shape) * spectrum)))
    patches = Patches.grid(frame.shape, 9)
    patterns = patches.patterns(partial(mask_behind, camera), camera.shifts)
    assert np.tensordot(spectrum, patterns, (0, 1)) == pytest.approx(patches.cut(frame), abs=1e-6)


@pytest.mark.parametrize("name", ["cassi", "array"])
@pytest.mark.parametrize("noise", [None, Noise(shot_bits=8)])
def test_a_misplaced_mask_is_wrong(cameras, capture, name, noise):
    camera = cameras[name]
    frame = capture(camera, noise)
    assert Agreement(camera)(frame).score > (0.15 if noise else 0.7)
    for mistake in MISTAKES:
        assert Agreement(replace(camera, mask=mistake(camera.mask)))(frame).wrong


def test_real_rigs(real_rig):
    camera, frame = real_rig
    assert Agreement(camera)(frame).score > 0.05
    for mistake in MISTAKES:
        assert Agreement(replace(camera, mask=mistake(camera.mask)))(frame).wrong


def test_untrusted_pixels_do_not_count(cameras, capture):
    frame = capture(cameras["cassi"])
    weight = (np.random.default_rng(0).random(frame.shape) > 0.01).astype(np.float32)
    assert Agreement(cameras["cassi"])(np.where(weight, frame, 1e4), weight).score > 0.6


@pytest.mark.parametrize("name", ["cassi", "array", "mosaic"])
def test_frames_without_a_scene_tell_nothing(cameras, name):
    agreement, shape, rng = Agreement(cameras[name]), cameras[name].snapshot_shape, np.random.default_rng(0)
    glow = 100 + np.linspace(0, 30, shape[1])
    for frame in (
        np.zeros(shape),
        np.ones(shape),
        rng.random(shape),
        rng.poisson(0.01, shape),
        rng.normal(glow, 1, shape),
    ):
        verdict = agreement(frame.astype(np.float32))
        assert (verdict.score, verdict.wrong, verdict.message[:11]) == (None, False, "cannot tell")


@given(st.integers(0, 1000), st.sampled_from([8, 60, 130]), st.sampled_from([2, 9]), st.integers(0, 4))
def test_a_right_camera_is_never_wrong(seed, side, bands, design):
    rng = np.random.default_rng(seed)
    if design < 3:
        camera = Camera.cassi(masks.aperture(side, side, rng, design + 1), rng.choice([1, 2, -1.5]), bands=bands)
    else:
        camera = Camera.filter_array(masks.layout(side, side, 4, rng, design == 4), filters=rng.random((16, bands)))
    agreement, (y, x, _) = Agreement(camera), np.indices(camera.cube_shape)
    shading, speckle = np.exp(3 * np.sin(y / 17) * np.cos(x / 23)), rng.random((side, side, 1))
    for texture in (
        1,
        speckle**3,
        speckle > 0.997,
        rng.random(camera.cube_shape),
        y % 2,
        (x + y) % 2,
        np.eye(bands)[0],
    ):
        for noise in (None, Noise(8, 0.05, 8)):
            frame = camera.capture(Cube(shading * texture), noise, seed)
            for variant in (frame, frame + 100 * frame.max(), frame.clip(max=frame.mean()), frame * np.float32(1e30)):
                assert not agreement(variant).wrong
