"""Cubes as compact bytes for the page, with a known bound on the error. `assets/cubes.js` unpacks them."""

import itertools
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_VALUES = 12_500_000  # in one cube: 660 x 660 x 28 fits
MAX_BYTES = 11_000_000  # for one cube: 14.7 MB in base64
_FULL_SIZE_CUBES = 2  # more cubes share the room of this many
_MAX_SIDE = 8192  # browsers limit the size of a canvas
_MIN_BITS, _MAX_BITS = 8, 16


@dataclass(frozen=True)
class Packed:
    """A value is `offsets[band] + steps[band] * level`, give or take half a step."""

    offsets: np.ndarray
    steps: np.ndarray
    levels: bytes


def pack_all(arrays: Sequence[np.ndarray]) -> tuple[int, list[Packed]]:
    """Pack every n-th row and column of cubes of one shape, for the least n that fits. Returns n too."""
    share = min(1, _FULL_SIZE_CUBES / len(arrays))
    for stride in itertools.count(math.ceil(max(arrays[0].shape[:2]) / _MAX_SIDE)):
        kept = [array[::stride, ::stride] for array in arrays]
        if kept[0].size <= share * MAX_VALUES:
            packed = [_pack_within(array, share * MAX_BYTES) for array in kept]
            if all(len(cube.levels) <= share * MAX_BYTES for cube in packed):
                break
    return stride, packed


def _pack_within(array: np.ndarray, budget: float) -> Packed:
    """The most precise packing that fits the budget, or else the coarsest allowed."""
    bands = np.ascontiguousarray(array.transpose(2, 0, 1))
    bits = _MAX_BITS
    while len((packed := _pack(bands, bits)).levels) > budget and bits > _MIN_BITS:
        excess_bits = 8 * (len(packed.levels) - budget) / array.size
        bits = max(bits - math.ceil(excess_bits), _MIN_BITS)
    return packed


def _pack(bands: np.ndarray, bits: int) -> Packed:
    """Quantise each band, take differences across bands and then along rows, and deflate low bytes, then high."""
    offsets = bands.min(axis=(1, 2)).astype(np.float64)
    steps = (bands.max(axis=(1, 2)) - offsets) / (2**bits - 1)
    levels = np.empty(bands.shape, np.uint16)
    for band, (offset, step) in enumerate(zip(offsets, steps, strict=True)):
        levels[band] = np.rint((bands[band] - offset) / (step or 1))
    across_bands = np.diff(levels.reshape(len(bands), -1), axis=0, prepend=np.uint16(0))  # modulo 2^16
    change = np.diff(across_bands, axis=1, prepend=np.uint16(0)).view(np.int16)
    zigzag = ((change << 1) ^ (change >> 15)).astype("<u2")  # 0, -1, 1, -2 become 0, 1, 2, 3
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    return Packed(offsets, steps, deflate.compress(zigzag.view(np.uint8).reshape(-1, 2).T.tobytes()) + deflate.flush())
