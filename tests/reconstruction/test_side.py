"""A side camera's picture, as awkward as real ones are."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from snapcube import Camera, Reconstructor, SideCamera, SnapcubeError, read_cube, read_picture
from snapcube.camera.recording import read_out
from snapcube.camera.sensor import Sensor
from snapcube.metrics import psnr
from snapcube.reconstruction.side.picture import encoded

WAVELENGTHS = np.linspace(450, 650, 10)
CURVES = np.exp(-2.77 * ((WAVELENGTHS - np.c_[[605, 535, 460]]) / 85) ** 2)
ALIGNED = np.eye(3)[:2]


class Pair:
    def __init__(self, camera, truth, side):
        self.camera, self.truth = replace(camera, side=side), truth
        self.frame, self.reconstruct = camera.capture(truth), Reconstructor(self.camera)
        self.alone, self.picture = self.reconstruct(self.frame).data, truth @ CURVES.T / CURVES.sum(1)

    def gain(self, picture, part=np.s_[:]):
        cube = self.reconstruct(self.frame, side=picture).data
        return psnr(cube[part], self.truth[part]) - psnr(self.alone[part], self.truth[part])


def eight_bit(picture, gamma=None):
    return np.uint8(np.rint(255 * encoded(picture.clip(0, 1), gamma)))


@pytest.fixture(scope="module")
def pair(cameras, photograph):
    return Pair(cameras["cassi"], photograph(cameras["cassi"]).data, SideCamera(CURVES))


@pytest.mark.parametrize("kind", ["cassi", "array", "mosaic"])
def test_colour_helps_more_than_grey_and_neither_harms(kind, cameras, photograph):
    pair = Pair(cameras[kind], photograph(cameras[kind]).data, SideCamera(CURVES))
    assert pair.gain(pair.picture) - 2 > pair.gain(pair.picture.mean(2)) > (2 if kind == "cassi" else -0.1)


def test_a_mirrored_turned_and_magnified_picture_is_registered_to_a_fraction_of_a_pixel(pair):
    transform = np.array([[-1.4, 0.5, 170], [0.5, 1.4, 6]])
    picture = replace(pair.camera, side=SideCamera(CURVES, transform)).capture_side(pair.truth)
    assert pair.gain(picture * [900, 1400, 700] + 64) > 5
    assert np.abs((pair.reconstruct.side.transform - transform) @ [[0, 111], [0, 111], [1, 1]]).max() < 0.15


@pytest.mark.parametrize("gamma", [None, 1, 1.43])
def test_the_encoding_of_8_bits_is_found(pair, gamma):
    assert pair.gain(eight_bit(pair.picture, gamma)) > 7
    assert pair.reconstruct.side.gamma == gamma


@pytest.mark.parametrize("responses", [None, CURVES[::-1]])
def test_missing_or_wrong_curves_are_fitted(pair, responses):
    assert Pair(pair.camera, pair.truth, SideCamera(responses, ALIGNED)).gain(pair.picture) > 7


def test_a_poor_picture_still_helps(pair):
    noise = np.random.default_rng(0).normal(0, 0.1 * pair.picture.mean(), pair.picture.shape)
    shade = 1 - 0.4 * np.linspace(-1, 1, 112)[:, None] ** 2
    for picture in pair.picture + noise, ndimage.gaussian_filter(pair.picture, (1, 1, 0)), pair.picture * shade:
        assert pair.gain(picture) > 1.5


@pytest.mark.parametrize("kind", ["array", "mosaic"])
def test_a_picture_far_poorer_than_the_cube_does_no_harm(kind, cameras, photograph):
    truth = ndimage.gaussian_filter(photograph(cameras[kind]).data, (1.5, 1.5, 0))
    pair = Pair(cameras[kind], truth, SideCamera(CURVES, ALIGNED))
    noise = np.random.default_rng(0).normal(0, 0.2 * pair.picture.mean(), pair.picture.shape)
    assert pair.gain(pair.picture + noise) > -0.1


def test_clipped_pixels_and_what_moved_have_no_say(pair):
    level = np.quantile(pair.picture.max(2), 0.85)
    clipped = pair.picture.max(2) > level
    cube = pair.reconstruct(pair.frame, side=pair.picture.clip(max=level)).data
    assert np.array_equal(cube[clipped], pair.alone[clipped])
    assert (
        psnr(cube[~clipped][None], pair.truth[~clipped][None])
        > psnr(pair.alone[~clipped][None], pair.truth[~clipped][None]) + 4
    )
    moved = pair.picture.copy()
    moved[40:72, 40:72] = pair.picture[:32, 70:102]
    assert pair.gain(moved, np.s_[40:72, 40:72]) > -0.5
    assert pair.gain(moved, np.s_[80:]) > 7


def test_glints_that_the_method_misses_are_trusted(pair):
    truth = pair.truth / 5
    for top, left in np.random.default_rng(0).integers(40, 60, (6, 2)):
        truth[top : top + 2, left : left + 2] += 0.8
    glinting = Pair(pair.camera, truth, SideCamera(CURVES, ALIGNED))
    assert glinting.gain(glinting.picture, np.s_[36:66, 36:66]) > 8


def test_speckle_from_a_mask_unlike_its_file_is_removed(pair):
    errors = np.random.default_rng(0).normal(1, 0.15, pair.camera.mask.shape)
    frame = replace(pair.camera, mask=pair.camera.mask * errors).capture(pair.truth)
    alone, both = (psnr(pair.reconstruct(frame, side=side).data, pair.truth) for side in (None, pair.picture))
    assert both > alone + 6


def test_a_stored_transform_serves_any_direction_and_many_tiles(pair, monkeypatch):
    camera = Camera.cassi(pair.camera.mask[:101, :110], 1.5, WAVELENGTHS, direction="up")
    side = SideCamera(CURVES, [[1, 0, 2.5], [0, 1, 1]])
    turned = Pair(replace(camera, sensitivity=np.linspace(0.5, 1, 10)), pair.truth[:101, :110], side)
    whole = turned.gain(picture := turned.camera.capture_side(turned.truth))
    assert whole > 7 and not turned.reconstruct.side.registered
    monkeypatch.setattr("snapcube.reconstruction.side.pair._TILE_PIXELS", 1)
    monkeypatch.setattr("snapcube.reconstruction.side.pair._MARGIN", 8)
    monkeypatch.setattr("snapcube.methods.tiling._LEAST_ROWS", 1)
    assert turned.gain(picture) == pytest.approx(whole, abs=0.5)


@pytest.mark.parametrize("offset", [1, 4, 60])
def test_a_stale_transform_is_searched_for_anew(pair, offset):
    bumped = Pair(pair.camera, pair.truth, SideCamera(CURVES, [[1, 0, offset], [0, 1, 0]]))
    assert bumped.gain(pair.picture) > 7 and bumped.reconstruct.side.registered


def test_a_region_of_the_sensor_moves_the_transform(cameras):
    camera = replace(cameras["mosaic"], sensor=Sensor(resolution=(112, 112)), side=SideCamera(None, 2 * ALIGNED))
    assert read_out(camera, (8, 20, 64, 64)).side.transform.tolist() == [[2, 0, 40], [0, 2, 16]]


def test_narrow_features_survive(cameras, pair):
    camera = Camera.cassi(cameras["cassi"].mask, 1, wavelengths := np.linspace(450, 650, 28))
    dip = 1 - 0.7 * np.exp(-(((wavelengths - 560) / 8) ** 2))
    truth = np.float32(ndimage.zoom(pair.truth, (1, 1, 2.8), order=1) * dip)
    cube = Reconstructor(camera)(camera.capture(truth), side=camera.capture_side(truth)).data
    assert cube.mean((0, 1)) == pytest.approx(truth.mean((0, 1)), rel=0.1)


def test_batches_and_tensors(pair):
    one = pair.reconstruct(pair.frame, side=pair.picture).data
    pictures = torch.from_numpy(pair.picture).permute(2, 0, 1)[None]
    assert pair.reconstruct(pair.frame[None], side=pictures, on_device=True)[0].numpy() == pytest.approx(one, abs=1e-4)
    with pytest.raises(SnapcubeError, match="2 frames needs as many"):
        pair.reconstruct([pair.frame] * 2, side=pair.picture)


def test_useless_pictures_are_refused(pair, photograph):
    for picture, cause in (
        (photograph(pair.camera, seed=2).data @ CURVES.T, "does not show this frame's scene"),
        (np.zeros((64, 64)), "is blank"),
        (pair.picture[:20], "at least 32 x 32"),
        (pair.picture[..., :2], "varies in 2 channels, but there are responses for 3"),
        (pair.picture * np.nan, "NaN"),
    ):
        with pytest.raises(SnapcubeError, match=cause):
            pair.reconstruct(pair.frame, side=picture)


@pytest.fixture
def bench(pair, tmp_path, monkeypatch):
    """A working folder with a camera whose curves are in a finer and wider table, and two scenes."""
    monkeypatch.chdir(tmp_path)
    replace(pair.camera, side=None).save("rig.toml")
    fine = np.arange(400, 701.0)
    np.savetxt("rgb.csv", np.c_[fine, np.exp(-2.77 * ((fine[:, None] - [605, 535, 460]) / 85) ** 2)], delimiter=",")
    with Path("rig.toml").open("a") as file:
        file.write('[side]\nresponses = "rgb.csv"\n')
    Path("scenes").mkdir()
    for name, truth in ("a", pair.truth), ("b", pair.truth[::-1]):
        np.save(f"scenes/{name}.npy", truth)


def test_the_check_stores_the_transform_of_a_jpeg(bench, pair, command):
    assert Camera.load("rig.toml").side.responses == pytest.approx(CURVES, abs=1e-3)
    np.save("frame.npy", pair.frame)
    Image.fromarray(eight_bit(pair.picture)[:, ::-1]).resize((280, 280), Image.Resampling.LANCZOS).save(
        "side.jpg", quality=95
    )
    code, out, _ = command("camera", "check", "rig.toml", "frame.npy", "--side", "side.jpg", "-o", "both.toml")
    assert code == 0 and "mirrored" in out
    assert Camera.load("both.toml").side.transform == pytest.approx(
        np.array([[-2.5, 0, 278.25], [0, 2.5, 0.75]]), abs=0.3
    )
    code, out, _ = command("reconstruct", "frame.npy", "--camera", "both.toml", "--side", "side.jpg", "-o", "cube.npz")
    assert code == 0 and "read as sRGB" in out and "searched" not in out
    assert psnr(read_cube("cube.npz").data, pair.truth) > psnr(pair.alone, pair.truth) + 5


def test_a_batch_pairs_by_name_and_follows_its_pictures(bench, command):
    assert (
        command("simulate", "scenes", "--camera", "rig.toml", "-o", "frames", "--side", "rgb", "--format", "tif")[0]
        == 0
    )
    run = "reconstruct", "frames", "--camera", "rig.toml", "--side", "rgb", "-o", "cubes"
    assert "2 written" in command(*run)[1]
    np.save("rgb/b.npy", np.random.default_rng(0).random(read_picture("rgb/b.tif").shape))
    assert "2 frames have 3 side pictures" in command(*run)[2]
    Path("rgb/b.tif").unlink()
    code, out, errors = command(*run)
    assert code == 1 and "0 written, 1 already done, 1 failed" in out and "b.npy: the side picture does not" in errors


def test_the_benchmark_scores_with_and_without(bench, command):
    out = command(
        "benchmark", "quality", "scenes", "--camera", "rig.toml", "--method", "tv", "--side", "--no-trials", "--json"
    )[1]
    alone, both = json.loads(out)["methods"]
    assert both["name"] == "tv + side" and both["psnr"] > alone["psnr"] + 7
