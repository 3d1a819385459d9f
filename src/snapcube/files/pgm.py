"""Netpbm's grey maps, binary and plain. Pillow would stretch their counts to fill 8 or 16 bits."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files import picture
from snapcube.files.stored import Contents, Stored

_MAX_HEADER_BYTES = 2**16
_COMMENT = rb"#[^\r\n]*+"
_HEADER = re.compile(rb"P([25])" + 3 * (rb"(?:\s|" + _COMMENT + rb")++(\d++)") + rb"(?:" + _COMMENT + rb")?\s")


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    with path.open("rb") as file:
        header = _HEADER.match(file.read(_MAX_HEADER_BYTES))
    if header is None:  # such as a bitmap or a colour map under this extension
        with picture.contents(path) as found:
            yield found
        return
    kind, columns, rows, maxval = map(int, header.groups())
    dtype = np.dtype(">u2" if maxval > 255 else "u1")

    def load() -> np.ndarray:
        raster = np.fromfile(path, np.uint8, offset=header.end())
        if kind == 2:
            counts = np.fromstring(re.sub(_COMMENT, b"", raster.tobytes()), np.uint32, sep=" ")
        else:
            size = math.prod((rows, columns, dtype.itemsize))
            if _HEADER.match(raster[size:].data):
                raise SnapcubeError("holds several pictures; give each its own file")
            counts = raster[:size].view(dtype)
        if counts.max() > maxval:
            raise SnapcubeError(f"holds {counts.max()}, above the {maxval} in its header; is its byte order swapped?")
        return counts.reshape(rows, columns).astype(dtype.newbyteorder("="))

    yield {"picture": Stored((rows, columns), load, white=maxval)}
