"""OpenEXR with one channel per band: KAIST's w420nm, or the spectral layout's S0.420,000000nm and T.420,000000nm."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import OpenEXR

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import Sink, atomic_path
from snapcube.files.folders import natural_key
from snapcube.files.stored import Contents, Stored
from snapcube.files.wavelengths import nanometres

_NUMBER = r"\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_SPECTRAL = re.compile(rf"(?:((?:.*\.)?(?:S0|T))\.|w)?({_NUMBER})(?:-({_NUMBER}))?([nu]?m)")  # Mitsuba gives ranges


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    header = OpenEXR.File(str(path), header_only=True).header()
    (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
    plane = (bottom - top + 1, right - left + 1)
    names = sorted((channel.name for channel in header["channels"]), key=natural_key)

    def load(bands: list[str]) -> np.ndarray:
        file = OpenEXR.File(str(path), separate_channels=True)
        if not file.parts:  # it drops a part whose pixels it cannot read
            raise SnapcubeError("is truncated or damaged")
        channels = file.channels()
        return np.moveaxis(np.stack([channels[name].pixels for name in bands], dtype=np.float32), 0, 2)

    def cube(bands: list[str]) -> Stored:
        return Stored((*plane, len(bands)), partial(load, bands), band_axis=2, colour=bands == list("RGB"))

    found = {}
    for layer, wavelengths in _spectral_layers(names).items():
        found[layer] = cube(sorted(wavelengths, key=wavelengths.__getitem__))
        found[f"{layer}/wavelengths"] = Stored.of(sorted(wavelengths.values()))
    if not found:
        names = [name for name in names if name != "A"] or names
        grey = Stored(plane, lambda: load(names)[..., 0])
        found["array"] = grey if names == ["Y"] else cube(list("RGB") if names == list("BGR") else names)
    yield found


def _spectral_layers(names: list[str]) -> dict[str, dict[str, float]]:
    """Each layer's channels and their wavelengths, without previews, polarisation and fluorescence."""
    layers: dict[str, dict[str, float]] = defaultdict(dict)
    for match in filter(None, map(_SPECTRAL.fullmatch, names)):
        centre = np.mean([float(end.replace(",", ".")) for end in match.group(2, 3) if end])
        layers[match[1] or "array"][match[0]] = float(nanometres(centre, match[4]))
    return layers


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    if wavelengths is None:
        names = ["Y"] if array.ndim == 2 else [f"band{number:03}" for number in range(1, array.shape[2] + 1)]
    elif (np.diff(wavelengths) > 0).all():
        names = [f"w{np.format_float_positional(wavelength, trim='-')}nm" for wavelength in wavelengths]
    else:
        raise SnapcubeError(f"{path}: OpenEXR orders bands by wavelength, and these do not increase; use .hdr or .tif")
    bands = np.moveaxis(np.atleast_3d(array), 2, 0)
    channels = {key: np.ascontiguousarray(band) for key, band in zip(names, bands, strict=True)}  # it ignores strides
    with atomic_path(path) as temporary, Sink(temporary, "w") as file:
        header = {"type": OpenEXR.scanlineimage, "compression": OpenEXR.ZIP_COMPRESSION}
        OpenEXR.File(header, channels).write(file)
