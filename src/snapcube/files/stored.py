"""What every format shares: arrays known by their header, size limits, and errors that name the file."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from snapcube.errors import SnapcubeError
from snapcube.files.record import Record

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
    white: int | None = None  # the count that stands for 1 in a cube, where the format says
    pages: bool = False  # the first axis counts images
    colour: bool = False  # the last axis is RGB or RGBA
    spare: bool = False  # taken unasked only if nothing else fits
    record: Record | None = None  # of a frame

    @classmethod
    def of(cls, values: object) -> "Stored":
        """Wrap a few numbers from a header."""
        array = np.asarray(values, np.float64)
        return cls(array.shape, lambda: array)

    def read(self, part: int | None = None) -> np.ndarray:
        """Load the array, or one entry of its first axis, unless that is past the size limit."""
        if part is not None and self.load_part:
            check_size(self.shape[1:])
            with parsing():
                return self.load_part(part)
        check_size(self.shape)
        with parsing():
            whole = self.load()
        return whole if part is None else whole[part]


Contents = dict[str, Stored]


def wavelength_entry(wavelengths: ArrayLike | None) -> Contents:
    return {} if wavelengths is None else {"wavelengths": Stored.of(wavelengths)}


def is_scaled(gain: ArrayLike, offset: ArrayLike) -> bool:
    return bool(np.any(np.not_equal(gain, 1)) or np.any(offset))


def calibrated(raw: np.ndarray, gain: ArrayLike, offset: ArrayLike, no_data: float | None) -> np.ndarray:
    """gain x raw + offset, and 0 where `raw` is the mark of no data. It may change `raw`."""
    with np.errstate(over="ignore"):  # the mark is often the end of a type's range
        missing = None if no_data is None else np.isnan(raw) if math.isnan(no_data) else raw == no_data
        if is_scaled(gain, offset):
            raw = np.multiply(raw, gain, dtype=np.float32)
            raw += np.asarray(offset, np.float32)
    if missing is not None:
        raw[missing] = 0
    return raw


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
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32, copy=False)
        total = array.sum()  # which needs no array of flags
    if not np.isfinite(total) and (count := array.size - np.count_nonzero(np.isfinite(array))):
        raise SnapcubeError(f"{count:,} of {array.size:,} values are NaN or infinite")
    return array


def variables(name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> dict[str, np.ndarray]:
    """What a file of named arrays holds. The wavelengths, or else the band count, settle the axis order."""
    if wavelengths is not None:
        return {name: array, "wavelengths": wavelengths}
    return {name: array, "bands": np.array([array.shape[2]], np.float64)} if array.ndim == 3 else {name: array}


@contextmanager
def naming(label: str | Path) -> Iterator[None]:
    """Put a file's name, or another label, before any error that bad input causes. Other exceptions pass."""
    try:
        yield
    except SnapcubeError as error:
        raise SnapcubeError(f"{label}: {error}") from error
    except FileNotFoundError as error:
        raise SnapcubeError(f"{label}: no such file or folder") from error
    except MemoryError as error:
        raise SnapcubeError(f"{label}: does not fit in memory") from error
    except OSError as error:
        if not _is_refusal(error):
            raise
        raise SnapcubeError(f"{label}: {error.strerror or error}") from error


@contextmanager
def parsing(path: str | Path | None = None) -> Iterator[None]:
    """Goes around a parser alone: libraries report a damaged file with every kind of exception.

    Leave `path` out within `naming`, which names the file already.
    """
    with nullcontext() if path is None else naming(path):
        try:
            yield
        except Exception as error:
            if isinstance(error, SnapcubeError | MemoryError | ImportError) or _is_refusal(error):
                raise
            cause = " ".join(str(error).split()) or type(error).__name__
            raise SnapcubeError(f"is truncated, damaged or not what its extension says ({cause})") from error


def _is_refusal(error: Exception) -> bool:
    """Whether the system refused a path."""
    kinds = FileNotFoundError | PermissionError | IsADirectoryError
    return isinstance(error, kinds) or (isinstance(error, OSError) and error.filename is not None)
