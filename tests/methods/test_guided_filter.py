import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from snapcube.methods.guided_filter import Smoothing, guided_filter

ONE, EACH = torch.ones(1, 1, 1, 1), torch.ones(1, 8, 1, 1)


def held(maps):
    return guided_filter(maps, Smoothing(strength=0.7 * EACH, epsilon=3e-4 * ONE, noise=3e-4 * EACH, limit=0.03 * ONE))


def spectrum(*shares):
    return torch.tensor([1, *shares]).view(1, 8, 1, 1)


def textured(rows, columns):
    torch.manual_seed(0)
    return (0.4 + torch.rand(1, 1, rows, columns)) * spectrum(0.4, -0.3, 0.1, 0.05, -0.05, 0.02, 0)


@given(st.integers(1, 40), st.integers(1, 40))
def test_texture_in_one_colour_is_kept_at_any_size(rows, columns):
    maps = textured(rows, columns)
    torch.testing.assert_close(held(maps), maps, atol=0.015, rtol=0)


@pytest.mark.parametrize("grain", [1, 4])
def test_faint_errors_of_colour_are_taken_out(grain):
    maps = textured(64, 80)
    errors = 0.01 * torch.randn(1, 8, 64 // grain, 80 // grain).repeat_interleave(grain, 2).repeat_interleave(grain, 3)
    errors[:, 0] = 0
    assert (held(maps + errors) - maps).norm() < 0.5 * errors.norm()


def test_a_small_patch_of_a_rare_spectrum_keeps_its_edges():
    maps = textured(64, 64)
    maps[:, 7, 26:38, 26:38] += 0.3
    torch.testing.assert_close(held(maps), maps, atol=0.031, rtol=0)


def test_a_batch_is_held_crop_by_crop():
    maps = torch.rand(3, 8, 20, 36) / 10
    torch.testing.assert_close(held(maps), torch.cat([held(crop[None]) for crop in maps]))


@pytest.mark.parametrize("brightness", [0, 1e2, 1e3, 1e4])
def test_a_lamp_or_a_black_patch_changes_no_more_than_the_rest(brightness):
    maps = textured(96, 96)
    maps[..., 8:88, 8:88] = brightness * spectrum(1, 1, 0.5, 0.5, 0, 0, 0)
    torch.testing.assert_close(held(maps), maps, atol=0.031, rtol=0)
