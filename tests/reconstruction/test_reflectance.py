import numpy as np
import pytest

from snapcube import Cube, SnapcubeError
from snapcube.reconstruction.reflectance import reflectance


def test_the_lamp_is_divided_out_and_dark_parts_are_zero():
    lamp = np.array([[[400, 1000], [1e-3, -2]]])
    found = reflectance(Cube(lamp * [0.5, 0.25] + [[[0, 0], [1, 1]]], [500, 600]), Cube(lamp, [500, 600]))
    assert found.data.tolist() == [[[0.5, 0.25], [0, 0]]]
    assert found.wavelengths.tolist() == [500, 600]


@pytest.mark.parametrize(
    ("white", "message"), [(np.zeros((2, 2, 2)), "dark everywhere"), (np.ones((1, 2, 2)), "1 x 2")]
)
def test_a_useless_white_is_refused(white, message):
    with pytest.raises(SnapcubeError, match=f"the white reference: .*{message}"):
        reflectance(Cube(np.ones((2, 2, 2))), Cube(white))
