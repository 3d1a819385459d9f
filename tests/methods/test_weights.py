import pickle
from itertools import product

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from snapcube import Reconstructor, SnapcubeError
from snapcube.camera.generated import example_camera
from snapcube.methods.catalogue import build_network
from snapcube.methods.weights import Weights, shipped_path


@pytest.mark.parametrize(
    ("name", "kind"), [*product(["fast", "best"], ["cassi", "filter-array", "mosaic"]), ("s2mlp", "filter-array")]
)
def test_shipped_weights_are_small_and_say_how_they_were_trained(name, kind):
    weights = Weights.load(path := shipped_path(name, kind))
    assert path.stat().st_size < 5e6
    expected = (kind, "filter-array", 16) if kind == "mosaic" else (name.replace("best", "fast"), kind, 28)
    assert (weights.method, weights.kind, len(weights.wavelengths)) == expected
    assert weights.training["step"] > 0
    assert len(weights.training["scenes"]) == 24
    assert not {"balloons_ms", "flowers_ms", "paints_ms", "chart_and_stuffed_toy_ms"} & set(weights.training["scenes"])


def test_weights_round_trip(tmp_path):
    network = build_network("s2mlp", "cassi", 3, {"channels": 8, "block": "swin"})
    Weights(network, "cassi", [0, 1, 2], None, {"step": 5}).save(tmp_path / "w.safetensors")
    loaded = Weights.load(tmp_path / "w.safetensors")
    assert (loaded.network.config, loaded.shifts, loaded.training) == (network.config, [0, 1, 2], {"step": 5})
    torch.testing.assert_close(loaded.network.state_dict(), network.state_dict())


def test_weights_for_another_camera_are_refused():
    camera = example_camera("cassi", 16, 16)
    with pytest.raises(SnapcubeError, match="for a filter-array camera, and this is a cassi"):
        Reconstructor(camera, weights=shipped_path("fast", "filter-array"))
    with pytest.raises(SnapcubeError, match="for fast, not s2mlp"):
        Reconstructor(camera, "s2mlp", shipped_path("fast", "cassi"))
    for shifts, message in (
        ([0, 2], "for 2 bands, and the camera has 28"),
        (list(range(28)), "dispersion of 27 pixels"),
    ):
        with pytest.raises(SnapcubeError, match=message):
            Reconstructor(
                camera,
                weights=Weights(build_network("s2mlp", "cassi", len(shifts), {}), "cassi", shifts, None, {}),
            )


def test_the_shipped_s2mlp_refuses_cameras_that_it_has_not_learned():
    for camera in (example_camera("cassi", 64, 64), example_camera("filter-array", 64, 64)):
        with pytest.raises(
            SnapcubeError, match=r"(Fabry-Perot filters alone|cassi camera); train some for this camera"
        ):
            Reconstructor(camera, "s2mlp")


def test_foreign_damaged_and_newer_files_are_refused(tmp_path):
    path, shipped = tmp_path / "w.safetensors", shipped_path("fast", "cassi")
    for content in (b"", pickle.dumps({"a": 1}), shipped.read_bytes()[:-100]):
        path.write_bytes(content)
        with pytest.raises(SnapcubeError, match=r"w\.safetensors: is truncated"):
            Weights.load(path)
    save_file({"a": torch.ones(1)}, path)
    with pytest.raises(SnapcubeError, match="not a snapcube weights file"):
        Weights.load(path)
    with safe_open(shipped, "pt") as file:
        save_file({"a": torch.ones(1)}, path, file.metadata() | {"format_version": "2"})
    with pytest.raises(SnapcubeError, match="format version 2; upgrade"):
        Weights.load(path)
