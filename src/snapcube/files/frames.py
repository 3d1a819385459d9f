"""Reading frames and masks. Their values are never rescaled."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.formats import open_contents, split_key
from snapcube.files.layout import bands_last, choose, grey, is_grey, is_plane
from snapcube.files.raw import Shapes, is_raw
from snapcube.files.record import Record, recorded
from snapcube.files.stored import Contents, Stored, check_size, finite_float32, naming


def read_frame(path: str | Path, shapes: Shapes = ()) -> np.ndarray:
    """The file's one frame, as a 2-D float32 array of raw values.

    A frame with no header must have one of `shapes`, such as a camera's `frame_shapes`.
    """
    file, key = split_key(path)
    with open_contents(file, shapes=shapes) as contents:
        stored = _frames(contents, key)
        if _count(stored) > 1:
            raise SnapcubeError(f"expected one frame, found {_count(stored)} pages")
        return _read(stored, 0)


def read_frames(path: str | Path, pages: Iterable[int] | None = None, shapes: Shapes = ()) -> Iterator[np.ndarray]:
    """The file's frames, or some by number, one at a time. After a bad page raises, `next` gives the one after."""
    return map(operator.call, _readers(path, pages, shapes))


def count_frames(path: str | Path) -> int:
    """How many frames `read_frames` gives, from the header alone."""
    file, key = split_key(path)
    if is_raw(file):
        return 1
    with open_contents(file) as contents:
        return _count(_frames(contents, key))


def read_mask(path: str | Path, bands: int | None = None) -> np.ndarray:
    """A mask's raw values as float32, rows x columns or rows x columns x bands. `bands` settles the axis order."""
    file, key = split_key(path)
    with open_contents(file) as contents:
        name = choose(contents, key, "a 2-D or 3-D mask", lambda entry: is_plane(entry.shape) or len(entry.shape) == 3)
        stored = contents[name]
        mask = stored.read()
        if mask.ndim == 2 or (stored.colour and mask.shape[2] != bands and (bands or is_grey(mask))):
            return finite_float32(grey(stored, mask))
        mask, _ = bands_last(contents, name, finite_float32(mask), bands)
        return mask[..., 0] if mask.shape[2] == 1 else mask  # ENVI has no 2-D form


def read_picture(path: str | Path) -> np.ndarray:
    """An ordinary picture, rows x columns with or without channels, in the type that it is stored in."""
    file, key = split_key(path)
    with open_contents(file) as contents:
        stored = contents[
            choose(contents, key, "a picture", lambda entry: is_plane(entry.shape) or len(entry.shape) == 3)
        ]
        pixels = stored.read()
        if pixels.ndim == 3 and stored.band_axis == 0:
            return np.moveaxis(pixels, 0, 2)
        return pixels[..., :3] if stored.colour else pixels


def white_of(path: str | Path) -> int | None:
    """The count that stands for 1, where a PGM's header says more than that it has 8 or 16 bits."""
    if Path(path).suffix.lower() != ".pgm":
        return None
    with open_contents(Path(path)) as contents:
        white = contents["picture"].white
    return None if white in (255, 65535) else white


def _readers(path: str | Path, pages: Iterable[int] | None, shapes: Shapes) -> Iterator[Callable[[], np.ndarray]]:
    file, key = split_key(path)
    with open_contents(file, shapes=shapes) as contents:
        stored = _frames(contents, key)
        count = _count(stored)

        def read(page: int) -> np.ndarray:
            with naming(f"{file}, page {page + 1}" if count > 1 else file):
                return _read(stored, page)

        for page in range(count) if pages is None else pages:
            yield partial(read, page)


def _frames(contents: Contents, key: str) -> Stored:
    stored = contents[choose(contents, key, "a 2-D frame", lambda entry: is_plane(_frame_shape(entry)))]
    check_size(_frame_shape(stored))
    return stored


def _frame_shape(stored: Stored) -> tuple[int, ...]:
    shape = stored.shape[1:] if stored.pages else stored.shape
    return tuple(length for length in (shape[:-1] if stored.colour else shape) if length != 1)


def _count(stored: Stored) -> int:
    return stored.shape[0] if stored.pages else 1


def _read(stored: Stored, page: int) -> np.ndarray:
    pixels = grey(stored, stored.read(page if stored.pages else None))
    record = (stored.record or Record())._replace(eight_bit=pixels.dtype == np.uint8)
    return recorded(np.ascontiguousarray(finite_float32(pixels).reshape(_frame_shape(stored))), record)
