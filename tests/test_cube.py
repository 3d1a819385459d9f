import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError


def test_float32_data_is_not_copied():
    view = np.ones((5, 3, 4), np.float32).transpose(1, 2, 0)
    cube = Cube(view, [400, 450, 500, 550, 600])
    assert np.shares_memory(cube.data, view)
    assert cube.bands == 5
    assert repr(cube) == "Cube(3 x 4 x 5, 400 to 600 nm)"
    assert Cube(np.ones((2, 2, 2), np.uint8)).data.dtype == np.float32


@pytest.mark.parametrize(
    ("shape", "wavelengths", "message"),
    [
        ((4, 5), None, "not 4 x 5"),
        ((4, 0, 2), None, "not 4 x 0 x 2"),
        ((4, 5, 3), [400, 500], "3 bands, but 2 wavelengths"),
        ((4, 5, 2), [400, np.nan], "positive numbers"),
    ],
)
def test_malformed_cubes_are_refused(shape, wavelengths, message):
    with pytest.raises(SnapcubeError, match=message):
        Cube(np.zeros(shape), wavelengths)


@given(st.lists(st.integers(380, 1000), min_size=2, max_size=9, unique=True), st.integers(0, 99))
def test_resampling_is_linear_interpolation_in_any_band_order(known, seed):
    rng = np.random.default_rng(seed)
    cube = Cube(rng.random((2, 3, len(known))), known)
    wanted = rng.uniform(min(known), max(known), 5)
    order = np.argsort(known)
    expected = np.apply_along_axis(lambda spectrum: np.interp(wanted, np.sort(known), spectrum[order]), 2, cube.data)
    resampled = cube.resample(wanted)
    np.testing.assert_allclose(resampled.data, expected, atol=1e-6)
    np.testing.assert_array_equal(resampled.wavelengths, wanted)


def test_resampling_reaches_half_a_band_past_the_ends_and_no_further():
    cube = Cube([[[1, 2, 4]]], [400, 410, 430])
    assert cube.resample([395, 440]).data.tolist() == [[[1, 4]]]
    for outside in (394, 441):
        with pytest.raises(SnapcubeError, match="covers 400 to 430 nm"):
            cube.resample([410, outside])


def test_a_cube_without_wavelengths_takes_them_if_the_count_matches():
    cube = Cube([[[1, 2]]])
    assert cube.resample(None) is cube
    assert cube.resample([500, 600]).wavelengths.tolist() == [500, 600]
    with pytest.raises(SnapcubeError, match=r"2 bands and no wavelengths.* 3 bands"):
        cube.resample([500, 550, 600])


def test_npy_needs_no_heavy_library(tmp_path):
    script = (
        "import sys; from snapcube.cube import Cube, read_cube; import snapcube.metrics;"
        "Cube([[[1, 2]]]).save('a.npy'); read_cube('a.npy');"
        "print(*{'torch', 'scipy', 'h5py', 'tifffile', 'PIL', 'spectral', 'OpenEXR'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split() == []
