"""Reflectance, from a cube and that of a white target under the same light."""

import numpy as np

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, naming, shape_text

_DARK_SHARE = 0.02  # of the white's mean; below it, a ratio is mostly noise


def reflectance(cube: Cube, white: Cube) -> Cube:
    """`cube / white`, and 0 wherever the white is too dark to divide by.

    >>> reflectance(Cube([[[1.0, 1.0]]]), Cube([[[4.0, 0.0]]])).data.tolist()
    [[[0.25, 0.0]]]
    """
    with naming("the white reference"):
        reference = finite_float32(white.resample(cube.wavelengths).data)
        if reference.shape != cube.data.shape:
            raise SnapcubeError(f"is {shape_text(reference.shape)}, but the cube is {shape_text(cube.data.shape)}")
        floor = _DARK_SHARE * reference.mean(dtype=np.float64)
        if floor <= 0:
            raise SnapcubeError("is dark everywhere")
    ratio = np.divide(cube.data, reference, out=np.zeros_like(cube.data), where=reference > np.float32(floor))
    return Cube(ratio, cube.wavelengths)
