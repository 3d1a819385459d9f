import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy.signal import convolve2d
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.metrics import MAX_PSNR, PROTOCOLS, evaluate, psnr

RNG = np.random.default_rng(0)
TRUTH = RNG.random((20, 27, 4), np.float32)
ESTIMATE = (TRUTH + RNG.normal(0, [0.02, 0.05, 0.1, 0.2], TRUTH.shape)).astype(np.float32)


def band_pairs(estimate, truth):
    return [(estimate[..., band].astype(float), truth[..., band].astype(float)) for band in range(truth.shape[2])]


@pytest.mark.parametrize(("protocol", "peak"), [("float", 1), ("uint8", 255)])
def test_psnr_and_ssim_match_scikit_image(protocol, peak):
    prepare = np.rint if protocol == "uint8" else np.asarray
    pairs = band_pairs(prepare(ESTIMATE.clip(0, 1) * peak), prepare(TRUTH * peak))
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": peak}
    psnrs = [peak_signal_noise_ratio(y, x, data_range=peak) for x, y in pairs]
    scores = evaluate(Cube(ESTIMATE), Cube(TRUTH), protocol)
    assert scores.psnr_per_band == pytest.approx(psnrs)
    assert scores.psnr == psnr(ESTIMATE, TRUTH, protocol) == pytest.approx(np.mean(psnrs))
    assert scores.ssim == pytest.approx(np.mean([structural_similarity(x, y, **options) for x, y in pairs]))


def test_the_mst_protocol_neither_clips_nor_crops():
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    window = np.outer(bell, bell) / bell.sum() ** 2
    psnrs, ssims = [], []
    for x, y in band_pairs(ESTIMATE, TRUTH):
        psnrs.append(10 * np.log10(255**2 / np.mean((np.rint(256 * x) - np.rint(256 * y)) ** 2)))
        mx, my, xx, yy, xy = (convolve2d(image, window, "same") for image in (x, y, x * x, y * y, x * y))
        luminance = (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4)
        ssims.append(np.mean(luminance * (2 * (xy - mx * my) + 9e-4) / (xx - mx**2 + yy - my**2 + 9e-4)))
    scores = evaluate(Cube(ESTIMATE), Cube(TRUTH), "mst")
    assert (scores.psnr, scores.ssim) == pytest.approx((np.mean(psnrs), np.mean(ssims)))


def test_spectral_angle_skips_black_truth_and_penalises_a_black_estimate():
    truth, estimate = np.zeros((2, 12, 12, 2))
    truth[:8] = [1, 0]
    estimate[:6] = [0.5, 0.5]
    estimate[8:] = [0, 1]
    assert evaluate(Cube(estimate), Cube(truth)).sam == pytest.approx((6 * 45 + 2 * 90) / 8)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("black_rows", [3, 20])
def test_identical_cubes_give_perfect_scores_that_are_valid_json(protocol, black_rows):
    cube = Cube(TRUTH * (np.arange(20) >= black_rows)[:, None, None])
    scores = json.loads(json.dumps(asdict(evaluate(cube, cube, protocol)), allow_nan=False))
    assert (scores["psnr"], scores["ssim"], scores["sam"]) == (MAX_PSNR, pytest.approx(1), 0)


def test_the_truth_is_resampled_to_the_cube():
    midpoints = Cube((TRUTH[..., 1:] + TRUTH[..., :-1]) / 2 * 0.9, [450, 550, 650])
    expected = psnr(midpoints.data, midpoints.data / 0.9)
    assert evaluate(midpoints, Cube(TRUTH, [400, 500, 600, 700])).psnr == pytest.approx(expected)


def test_a_peak_scores_raw_counts_like_unit_values():
    counts = evaluate(Cube(ESTIMATE * 4095), Cube(TRUTH * 4095), peak=4095)
    unit = evaluate(Cube(ESTIMATE), Cube(TRUTH))
    assert (counts.psnr, counts.ssim, counts.sam) == pytest.approx((unit.psnr, unit.ssim, unit.sam))


@pytest.mark.parametrize(
    ("estimate", "truth", "options", "message"),
    [
        (ESTIMATE[:, 1:], TRUTH, {}, "20 x 26 x 4 and the truth is 20 x 27 x 4"),
        (ESTIMATE, TRUTH * 65535, {}, "scale of 0 to 1"),
        (ESTIMATE * 255, TRUTH * 255, {}, "scale of 0 to 1"),
        (TRUTH * 255, TRUTH, {}, "differ 255 times"),
        (TRUTH / 14, TRUTH, {}, "differ 14 times"),
        (ESTIMATE * np.nan, TRUTH, {}, "the cube: .* NaN"),
        (ESTIMATE[:10], TRUTH[:10], {}, "at least 11 x 11"),
        (ESTIMATE, TRUTH, {"protocol": "matlab"}, "float, uint8, mst"),
        (ESTIMATE, TRUTH, {"peak": 0}, "positive"),
    ],
)
def test_cubes_that_cannot_be_compared_get_no_score(estimate, truth, options, message):
    with pytest.raises(SnapcubeError, match=message):
        evaluate(Cube(estimate), Cube(truth), **options)


def test_scores_do_not_depend_on_the_size_of_blocks(monkeypatch):
    whole = [evaluate(ESTIMATE, TRUTH, protocol) for protocol in PROTOCOLS]
    monkeypatch.setattr("snapcube.metrics._BLOCK", 4)
    for protocol, expected in zip(PROTOCOLS, whole, strict=True):
        scores = evaluate(ESTIMATE, TRUTH, protocol)
        assert (scores.psnr, scores.ssim, scores.sam) == pytest.approx((expected.psnr, expected.ssim, expected.sam))
