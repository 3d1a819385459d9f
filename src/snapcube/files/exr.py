"""OpenEXR with one channel per band, named as in the KAIST data set: w420nm, w430nm, ..."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import OpenEXR

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import atomic_path
from snapcube.files.folders import natural_key
from snapcube.files.stored import Contents, Stored


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    header = OpenEXR.File(str(path), header_only=True).header()
    (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
    plane = (bottom - top + 1, right - left + 1)
    names = sorted((channel.name for channel in header["channels"]), key=natural_key)
    spectral = {name: float(match[1]) for name in names if (match := re.fullmatch(r"w([\d.]+)nm", name))}
    colour = set(names) - {"A"} == set("RGB")
    bands = list("RGB") if colour else sorted(spectral, key=spectral.__getitem__) or names

    def load() -> np.ndarray:
        file = OpenEXR.File(str(path), separate_channels=True)
        if not file.parts:  # it drops a part whose pixels it cannot read
            raise SnapcubeError("is truncated or damaged")
        channels = file.channels()
        return np.moveaxis(np.stack([channels[name].pixels for name in bands], dtype=np.float32), 0, 2)

    if bands == ["Y"]:
        yield {"array": Stored(plane, lambda: load()[..., 0])}
    else:
        found = {"array": Stored((*plane, len(bands)), load, band_axis=2, colour=colour)}
        yield found | ({"wavelengths": Stored.of(sorted(spectral.values()))} if spectral else {})


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    if wavelengths is None:
        names = ["Y"] if array.ndim == 2 else [f"band{number:03}" for number in range(1, array.shape[2] + 1)]
    elif (np.diff(wavelengths) > 0).all():
        names = [f"w{np.format_float_positional(wavelength, trim='-')}nm" for wavelength in wavelengths]
    else:
        raise SnapcubeError(f"{path}: OpenEXR orders bands by wavelength, and these do not increase; use .hdr or .tif")
    bands = np.moveaxis(np.atleast_3d(array), 2, 0)
    channels = {key: np.ascontiguousarray(band) for key, band in zip(names, bands, strict=True)}  # it ignores strides
    with atomic_path(path) as temporary:
        header = {"type": OpenEXR.scanlineimage, "compression": OpenEXR.ZIP_COMPRESSION}
        OpenEXR.File(header, channels).write(str(temporary))
