import io

import numpy as np
import pytest
from PIL import Image

from snapcube.cube import Cube, read_cube
from snapcube.reports.colour import band_tints, is_true_colour, to_srgb

VISIBLE = np.arange(400, 701, 10)


@pytest.mark.parametrize("wavelengths", [VISIBLE, [453, 550, 648], [900, 1200], [550], np.arange(400, 2500, 7)])
def test_a_flat_spectrum_is_grey(wavelengths):
    cube = Cube(np.full((1, 1, len(wavelengths)), 0.18), wavelengths)
    assert to_srgb(cube, white=1).tolist() == [[[118, 118, 118]]]


@pytest.mark.filterwarnings("ignore:Trimming", "ignore:Aligning", "ignore:.*could not be honoured")
def test_the_colour_checker_has_its_colorimetric_colours():
    with np.printoptions():
        import colour

    patches = colour.SDS_COLOURCHECKERS["BabelColor Average"].values()
    expected = [
        colour.XYZ_to_sRGB(colour.sd_to_XYZ(p, illuminant=colour.SDS_ILLUMINANTS["D65"]) / 100) for p in patches
    ]
    cube = Cube([[patch[VISIBLE] for patch in patches]], VISIBLE)
    np.testing.assert_allclose(to_srgb(cube, white=1)[0], 255 * np.clip(expected, 0, 1), atol=3)


@pytest.mark.parametrize("wavelengths", [None, [900, 1200, 1500], [450, 900, 1500]])
def test_false_colour_shows_the_longest_third_as_red(wavelengths):
    cube = Cube([np.eye(3)], wavelengths)
    assert not is_true_colour(cube)
    assert to_srgb(cube).tolist() == [[[0, 0, 255], [0, 255, 0], [255, 0, 0]]]


def test_colour_ignores_units_and_band_order(truth):
    other = Cube(4096 * truth.data[..., ::-1], truth.wavelengths[::-1])
    np.testing.assert_allclose(to_srgb(other), to_srgb(truth), atol=1)


@pytest.mark.parametrize("value", [0, -0.01, np.nan])
def test_no_light_is_black(value):
    assert not to_srgb(Cube(np.full((2, 2, 4), value))).any()


def test_tints_follow_the_rainbow():
    tints = band_tints(Cube(np.zeros((1, 1, 4)), [640, 530, 460, 900]))
    assert tints[:3].argmax(axis=1).tolist() == [0, 1, 2]
    assert tints[3].tolist() == [255, 255, 255]


def test_a_cube_shows_itself_in_a_notebook(truth):
    np.testing.assert_array_equal(Image.open(io.BytesIO(truth._repr_png_())), to_srgb(truth))
    assert Image.open(io.BytesIO(Cube(np.ones((8, 1024, 1)))._repr_png_())).size == (512, 4)


def test_real_balloons_are_yellow_and_blue(real_data):
    picture = to_srgb(read_cube(real_data / "cave/val/balloons_ms")).astype(int)
    red, green, blue = picture[96, 80]
    assert min(red, green) > blue + 40
    red, green, blue = picture[170, 180]
    assert blue > green > red + 40
