import numpy as np
import pytest
import torch

from snapcube import Noise, Reconstructor, SnapcubeError
from snapcube.camera.generated import example_camera
from snapcube.physics import masks


@pytest.mark.parametrize(
    ("noise", "deviation"),
    [(Noise(shot_bits=8), 5 / 16), (Noise(read=0.02), 0.1), (Noise(8, 0.05), np.hypot(5 / 16, 0.25))],
)
def test_noise_has_the_stated_size(noise, deviation):
    frame = torch.full((1, 1, 200, 200), 5.0)
    noisy = noise.add(frame, torch.Generator().manual_seed(0))
    assert noisy.mean() == pytest.approx(5, abs=0.01)
    assert noisy.std() == pytest.approx(deviation, rel=0.02)
    assert noise.deviation(frame).item() == pytest.approx(deviation)


def test_bit_depth_leaves_that_many_levels():
    assert len(Noise(bit_depth=4).add(torch.linspace(0, 3, 999).view(1, 1, 1, -1)).unique()) == 16


def test_impossible_noise_is_refused():
    with pytest.raises(SnapcubeError, match="read is a share"):
        Noise(read=-1)


@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_noise_level_is_estimated_from_the_frame(kind, photograph):
    camera = example_camera(kind, 128, 128)
    truth, reconstruct = photograph(camera), Reconstructor(camera)
    reconstruct(clean := camera.capture(truth))
    assert reconstruct.noise < 0.01 * clean.mean()
    reconstruct(camera.capture(truth, Noise(read=0.03), seed=0))
    assert reconstruct.noise == pytest.approx(0.03 * clean.mean(), rel=0.35)


def test_apertures_are_binary_or_grey_with_the_asked_features():
    binary = masks.aperture(60, 91, np.random.default_rng(0), feature=3, open_share=0.3)
    assert binary.shape == (60, 91)
    assert set(binary.ravel()) == {0, 1}
    assert binary.mean() == pytest.approx(0.3, abs=0.05)
    np.testing.assert_array_equal(binary[::3], binary[2::3])
    assert len(set(masks.aperture(20, 20, np.random.default_rng(0), blur=0.6).ravel())) > 100


def test_fabry_perot_spans_airys_extremes():
    curve = masks.fabry_perot(np.linspace(400, 700, 3001), np.array([900.0]), reflectance=0.3)[0]
    assert curve[[500, 2000]] == pytest.approx(1)  # 450 and 600 nm: the 4th and 3rd orders
    assert curve.min() == pytest.approx((0.7 / 1.3) ** 2, rel=1e-4)


@pytest.mark.parametrize("periodic", [False, True])
def test_each_cell_of_a_layout_holds_each_filter_once(periodic):
    layout = masks.layout(10, 13, 4, np.random.default_rng(0), periodic)
    assert layout.shape == (10, 13)
    assert sorted(layout[4:8, 8:12].ravel()) == list(range(16))
    assert np.array_equal(layout[:4, :4], layout[4:8, 8:12]) == periodic
