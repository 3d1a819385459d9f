"""Finding the wanted array in a file, its wavelengths and its axis order."""

import math
from collections.abc import Callable

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.stored import Contents, Stored, shape_text
from snapcube.files.wavelengths import ARRAY_NAME, listed

_MOST_BANDS = 256  # a longer last axis is taken for columns, if the first is short
_FEWEST_COLUMNS = 32  # a shorter last axis is taken for bands


def choose(contents: Contents, key: str, wanted: str, fits: Callable[[Stored], bool]) -> str:
    """The name of the array that `key` asks for, or of the only one that fits."""

    def listing(names: list[str]) -> str:
        return ", ".join(f"{name} ({shape_text(contents[name].shape)})" for name in names) or "no numeric array"

    key = key.lstrip("/")
    if key not in contents and key.replace(".", "/") in contents:  # a struct's field, as MATLAB spells it
        key = key.replace(".", "/")
    if key and key not in contents:
        raise SnapcubeError(f"has no array called {key!r}; it holds {listing(list(contents))}")
    names = [key] if key else list(contents)
    fitting = [name for name in names if all(contents[name].shape) and fits(contents[name])]
    fitting = [name for name in fitting if not contents[name].spare] or fitting
    if not fitting:
        raise SnapcubeError(f"expected {wanted}, found {listing(names)}")
    if len(fitting) > 1:
        raise SnapcubeError(f"several arrays fit: {listing(fitting)}; add one to the file's name, as in :{fitting[0]}")
    return fitting[0]


def is_plane(shape: tuple[int, ...]) -> bool:
    """Two axes, and more than the row or column in which MATLAB keeps a vector."""
    return len(shape) == 2 and min(shape) > 1


def grey(stored: Stored, pixels: np.ndarray) -> np.ndarray:
    """One channel of a grey picture that was saved as RGB or RGBA. Other arrays pass through."""
    if not stored.colour:
        return pixels
    if not is_grey(pixels):
        raise SnapcubeError("is a colour picture, whose red, green and blue differ; expected a grey one")
    return np.ascontiguousarray(pixels[..., 0])


def is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels[..., 1:3] == pixels[..., :1]).all())


def bands_last(
    contents: Contents, name: str, array: np.ndarray, bands: int | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """A 3-D array of `contents[name]` as rows x columns x bands, and its wavelengths if the file has them."""
    vectors = [
        key
        for key, entry in contents.items()
        if ARRAY_NAME.fullmatch(key.rpartition("/")[2]) and math.prod(entry.shape) == max((1, *entry.shape))
    ]
    vectors.sort(key=lambda key: -sum(map(str.__eq__, key.split("/"), name.split("/"))))  # its own group's first
    found = [contents[key].read().astype(np.float64).ravel() for key in vectors]
    axis = contents[name].band_axis
    if axis is None:
        axis = _band_axis(array.shape, found, bands, contents[name].pages)
    matching = (listed(vector) for vector in found if vector.size == array.shape[axis])
    return np.moveaxis(array, axis, 2), next((vector for vector in matching if vector is not None), None)


def _band_axis(shape: tuple[int, ...], vectors: list[np.ndarray], bands: int | None, pages: bool) -> int:
    """The axis that has a known band count; failing that, the first only where it plainly is not rows."""
    known = [(vector[0], (2, 0)) if vector.size == 1 else (vector.size, (2, 0, 1)) for vector in vectors]
    for count, axes in [*known, (bands, (2, 0))]:
        for axis in axes:
            if shape[axis] == count:
                return axis
    first, middle, last = shape
    odd_one_out = abs(math.log(first / middle)) > abs(math.log(last / middle))
    plainly_shortest = first < min(middle, last) and last >= _FEWEST_COLUMNS
    if odd_one_out and plainly_shortest and not pages and last < min(middle / 2, _MOST_BANDS):
        raise SnapcubeError(
            f"{shape_text(shape)} may have {first} bands or {last}; give `bands`, or save it with its wavelengths"
        )
    return 0 if odd_one_out and (pages or plainly_shortest) else 2
