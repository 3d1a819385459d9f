import numpy as np
import pytest
import torch

from snapcube.physics.narrow_spectra import peaky_lamps, sharp_spectra
from snapcube.physics.spectra import RANK, smooth_basis
from snapcube.training.crops import add_narrow_features
from snapcube.training.sampler import Sampler


@pytest.mark.parametrize("generator", [sharp_spectra, peaky_lamps])
def test_spectra_are_positive_and_mostly_beyond_the_smooth_basis(generator):
    for bands in 1, 3, 200, 28:
        spectra = generator(positions := np.linspace(0, 1, bands), 300, np.random.default_rng(0))
        assert spectra.shape == (300, bands)
        assert 0 < spectra.min() <= spectra.max() <= 1 + 1e-9
    basis = smooth_basis(positions, RANK).numpy()
    beyond = np.linalg.norm(spectra - spectra @ basis @ basis.T / 28, axis=1) / np.linalg.norm(spectra, axis=1)
    assert np.median(beyond) > 0.08


def test_a_few_crops_get_a_lamp_or_a_feature_that_follows_their_materials():
    wavelengths, ramp = np.linspace(450, 650, 20), torch.linspace(0.05, 1, 20)
    plain = torch.stack([ramp, ramp.flip(0)])[:, None] * torch.linspace(0.2, 1, 4)[:, None]  # a material in each row
    torch.manual_seed(0)
    crops = plain.repeat(1000, 1, 1, 1)
    add_narrow_features(crops, wavelengths, Sampler(np.random.default_rng(0), torch.device("cpu")))
    gains = crops / plain
    changed = (gains != 1).flatten(1).any(1)
    lamps = changed & ((gains[:, 0] - gains[:, 1]).abs().amax((1, 2)) < 1e-4)
    assert 0.1 < changed.float().mean() < 0.22
    assert 0.2 < lamps.sum() / changed.sum() < 0.55
    assert gains.min() > 0
    assert torch.allclose(gains, gains[:, :, :1], atol=1e-2)  # shading changes no material
