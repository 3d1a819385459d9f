import numpy as np
import pytest

from snapcube import Camera

MASKS = np.random.default_rng(0).random((20, 30, 4), np.float32)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("noise", [0, 0.03])
def test_a_sheared_mask_with_filled_margins_is_straightened(shared, noise):
    mask = MASKS[..., :1] if shared else MASKS
    sheared = 0.4 + noise * np.random.default_rng(1).random((20, 36, 4))
    for band in range(4):
        sheared[:, 2 * band : 2 * band + 30, band] = mask[..., 0 if shared else band]
    np.testing.assert_array_equal(Camera.cassi(sheared, 2).mask, mask)


@pytest.mark.parametrize("border", [0, 0.4])
def test_a_border_that_all_bands_share_is_not_a_shear(border):
    framed = np.pad(MASKS, ((0, 0), (8, 8), (0, 0)), constant_values=border)
    np.testing.assert_array_equal(Camera.cassi(framed, 2).mask, framed)
