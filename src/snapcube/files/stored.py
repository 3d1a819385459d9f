"""What every format shares: arrays known by their header, size limits, and errors that name the file."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError

MAX_VALUES = 2**30  # 4 GiB of float32: 2704 x 3376 x 117
MAX_PIXELS = 2**26  # in one frame: 8192 x 8192
NUMERIC_KINDS = "biuf"


@dataclass(frozen=True)
class Stored:
    """An array in an open file. Its values stay on disk until asked for."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    load_part: Callable[[int], np.ndarray] | None = None  # one entry of the first axis, without the rest
    band_axis: int | None = None  # 0 or 2, where the format says which
    image: bool = False  # in a cube, 8- and 16-bit values stand for 0..1
    pages: bool = False  # the first axis counts images
    colour: bool = False  # the last axis is RGB or RGBA

    @classmethod
    def of(cls, values: object) -> "Stored":
        """Wrap a few numbers from a header."""
        array = np.asarray(values, np.float64)
        return cls(array.shape, lambda: array)

    def read(self, part: int | None = None) -> np.ndarray:
        """Load the array, or one entry of its first axis, unless that is past the size limit."""
        if part is not None and self.load_part:
            check_size(self.shape[1:])
            return self.load_part(part)
        check_size(self.shape)
        return self.load() if part is None else self.load()[part]


Contents = dict[str, Stored]


def shape_text(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) or "a single number"


def check_size(shape: tuple[int, ...]) -> None:
    limit = MAX_PIXELS if len(shape) == 2 else MAX_VALUES
    if math.prod(shape) > limit:
        raise SnapcubeError(f"{shape_text(shape)} is too large: the limit is {limit:,} values")


def finite_float32(array: np.ndarray) -> np.ndarray:
    """The same values as float32, copied only if their type differs."""
    if array.dtype.kind not in NUMERIC_KINDS:
        raise SnapcubeError(f"holds {array.dtype} values, not real numbers")
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):  # needs no array of flags
        count = array.size - np.count_nonzero(np.isfinite(array))
        raise SnapcubeError(f"{count:,} of {array.size:,} values are NaN or infinite")
    return array


def variables(name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> dict[str, np.ndarray]:
    """What a file of named arrays holds. The wavelengths, or else the band count, settle the axis order."""
    if wavelengths is not None:
        return {name: array, "wavelengths": wavelengths}
    return {name: array, "bands": np.array([array.shape[2]], np.float64)} if array.ndim == 3 else {name: array}


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Put the file's name before any error. Libraries report a damaged file with every kind of exception."""
    try:
        yield
    except SnapcubeError as error:
        raise SnapcubeError(f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise SnapcubeError(f"{path}: no such file or folder") from error
    except (PermissionError, IsADirectoryError) as error:
        raise SnapcubeError(f"{path}: {error.strerror}") from error
    except MemoryError as error:
        raise SnapcubeError(f"{path}: does not fit in memory") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise SnapcubeError(f"{path}: is truncated, damaged or not what its extension says ({cause})") from error
