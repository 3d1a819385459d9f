"""Cubes that snapcube 0.1.0 wrote."""

from pathlib import Path

import numpy as np

from snapcube import read_cubes


def test_every_format_opens_whole():
    cubes = list(read_cubes(Path(__file__).parents[1] / "released" / "cubes"))
    assert len(cubes) == 16
    for name, cube in cubes:
        data = np.arange(210).reshape(6, 7, 5) / (-256 if "negated" in name else 256)
        np.testing.assert_allclose(cube.data, data, 0, 1e-5 if "png" in name else 0, err_msg=name)
        np.testing.assert_array_equal(cube.wavelengths, None if "plain" in name else [400, 453.5, 500, 600, 1000.25])
