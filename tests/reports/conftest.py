import numpy as np
import pytest

from snapcube.cube import Cube


@pytest.fixture
def truth():
    """24 x 32 pixels, each with a spectrum of its own, at 450, 475, ... 650 nm."""
    return Cube(np.random.default_rng(0).uniform(0.1, 0.8, (24, 32, 9)), np.linspace(450, 650, 9))


@pytest.fixture
def result(truth):
    """Too bright by 0.01 (40 dB), but by 0.1 (20 dB) in the first band."""
    return Cube(truth.data + np.array([0.1] + 8 * [0.01]), truth.wavelengths)
