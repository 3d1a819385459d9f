"""PNG, BMP and JPEG, through Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import atomic_path
from snapcube.files.stored import MAX_PIXELS, Contents, Stored, shape_text

PNG_PEAK = 65535
_PNG_DEPTH = 24  # the byte that holds it


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):  # our limit is lower
            picture = Image.open(path, formats=["PNG", "BMP", "PPM", "JPEG"])
    except Image.DecompressionBombError as error:
        raise SnapcubeError(f"is too large: the limit is {MAX_PIXELS:,} values") from error
    with picture:
        plane = (picture.height, picture.width)
        white = _white(picture, path)
        if len(picture.getbands()) == 1 and picture.mode != "P":
            yield {"picture": Stored(plane, lambda: np.array(picture), white=white)}
        else:
            yield {"picture": Stored((*plane, 3), lambda: _rgb(picture, path), band_axis=2, white=white, colour=True)}


def _white(picture: Image.Image, path: Path) -> int | None:
    if picture.mode in ("1", "F"):
        return None
    with path.open("rb") as file:
        return PNG_PEAK if picture.format == "PNG" and file.read(_PNG_DEPTH + 1)[_PNG_DEPTH] == 16 else 255


def _rgb(picture: Image.Image, path: Path) -> np.ndarray:
    if picture.format != "PNG":
        return np.array(picture.convert("RGB"))
    from imagecodecs import png_decode  # Pillow cuts 16-bit colour to 8 bits

    pixels = np.atleast_3d(png_decode(path.read_bytes()))
    return pixels[..., [0, 1, 2] if pixels.shape[2] > 2 else [0, 0, 0]]


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    """16-bit grey PNG, for values that it holds exactly."""
    if array.ndim != 2:
        raise SnapcubeError(f"{path}: a PNG cannot hold {shape_text(array.shape)} values; use .tif or .npy")
    counts = array.clip(0, PNG_PEAK).astype(np.uint16)
    if not np.array_equal(counts, array):
        raise SnapcubeError(
            f"{path}: a PNG holds only whole numbers from 0 to {PNG_PEAK}, and these values "
            f"({array.min():g} to {array.max():g}) would change; use .tif or .npy"
        )
    with atomic_path(path) as temporary:
        Image.fromarray(counts).save(temporary, "PNG", compress_level=1)
