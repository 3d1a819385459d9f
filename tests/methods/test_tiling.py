from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapcube import Reconstructor
from snapcube.camera.generated import example_camera
from snapcube.camera.sensor import Sensor
from snapcube.methods.catalogue import build_network
from snapcube.methods.tiling import tiles
from snapcube.methods.weights import Weights


@given(st.integers(1, 900), st.integers(1, 900), st.integers(100, 100_000), st.booleans())
def test_tiles_cover_the_scene_once(rows, columns, pixels, whole_rows):
    count = np.zeros((rows, columns), int)
    for tile in tiles(rows, columns, pixels, 24, whole_rows):
        count[tile.rows.seen, tile.columns.seen][tile.rows.inner, tile.columns.inner] += 1
        assert not whole_rows or tile.columns.seen == slice(0, columns)
    assert (count == 1).all()


@pytest.mark.parametrize("method", ["best", "fast", "s2mlp", "tv", "gap-tv", "twist"])
@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_tiles_leave_no_seams(kind, method, photograph, monkeypatch):
    camera = example_camera(kind, 211, 70)
    dead = np.random.default_rng(0).random(camera.snapshot_shape) < 0.002
    camera = replace(camera, sensitivity=np.linspace(0.7, 1, 28), sensor=Sensor(bad_pixels=dead))
    weights = Weights.of(build_network(method, kind, 28, {"channels": 8}), camera) if method == "s2mlp" else None
    truth, reconstruct = photograph(camera), Reconstructor(camera, method, weights)
    whole = reconstruct(camera.capture(truth)).data
    monkeypatch.setattr(type(reconstruct.pipeline.method), "tile_pixels", 2500)
    monkeypatch.setattr(
        "snapcube.methods.tiling._KEPT_BYTES", {"cpu": 0, "cuda": 0} if kind == "cassi" else {"cpu": 1e9, "cuda": 1e9}
    )
    reconstruct = Reconstructor(camera, method, weights, device="cpu")
    tiled = reconstruct(camera.capture(truth)).data
    assert len(reconstruct.pipeline.tiling.tiles) == (2 if kind == "cassi" else 4)
    error, seams = np.square(whole - truth.data).mean(), np.square(tiled - whole).mean(2)
    assert np.square(tiled - truth.data).mean() < 1.01 * error
    assert max(seams.mean(0).max(), seams.mean(1).max()) < 0.05 * error
