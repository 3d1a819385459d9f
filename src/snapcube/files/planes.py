"""Writing a cube band by band, when memory holds it pixel by pixel."""

from typing import IO

import numpy as np

_STRIP_BYTES = 2**22


def write_planes(file: IO[bytes], planes: np.ndarray) -> None:
    """A 3-D view of any strides as little-endian float32 in C order, from the file's position to their end.

    Copying whole bands would read all of the cube for each. A strip is transposed within the cache, and its bands go
    to their places in the file. It has an odd number of lines, since a stride of a power of two defeats the cache.
    """
    start, (bands, lines, length) = file.tell(), planes.shape
    step = _STRIP_BYTES // (4 * bands * length) | 1
    for top in range(0, lines, step):
        for band, part in enumerate(planes[:, top : top + step].copy("K")):
            file.seek(start + 4 * (band * lines + top) * length)
            file.write(np.ascontiguousarray(part, "<f4").data)
