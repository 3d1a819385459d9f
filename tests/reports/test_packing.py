import numpy as np

from snapcube.reports import packing


def test_noise_that_cannot_fit_in_8_bits_loses_pixels_instead(truth, monkeypatch):
    monkeypatch.setattr(packing, "MAX_BYTES", 0.9 * truth.data.size)
    stride, (packed,) = packing.pack_all([truth.data])
    assert stride == 2
    assert len(packed.levels) <= packing.MAX_BYTES
    np.testing.assert_allclose(packed.steps, np.ptp(truth.data[::2, ::2], axis=(0, 1)) / 65535, rtol=1e-6)


def test_many_cubes_share_the_room_of_two(truth, monkeypatch):
    monkeypatch.setattr(packing, "MAX_VALUES", truth.data.size)
    assert [packing.pack_all(count * [truth.data])[0] for count in (1, 2, 3, 8, 9)] == [1, 1, 2, 2, 3]
