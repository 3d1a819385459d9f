"""Scenes to score on, kept apart from those to train on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files.cubes import read_all
from snapcube.files.stored import naming, shape_text
from snapcube.fingerprint import fingerprint
from snapcube.methods.tiling import middle

_TOOLBOX_ARRAYS = (".mat:img", ".mat:img_expand", ".mat:data_slice")


def read_scenes(source: str | Path, bands: int | None = None) -> Iterator[tuple[str, Cube]]:
    """As `read_cubes`, with the MST toolbox's cubes from 0 to 1.

    It keeps test scenes in that range and training scenes in 16-bit counts, under the same names.
    Highlights pass 1 in both, but only counts have a mean above it.
    """
    for name, (data, wavelengths, origin, stored_as) in read_all(source, bands):
        if origin in _TOOLBOX_ARRAYS and data.mean() > 1:
            data /= 255 if stored_as == np.uint8 else 65535
        with naming(name):
            cube = Cube(data, wavelengths)
        yield name, cube


def read_split(data: Path | None, validation: Path | None, camera: Camera) -> tuple[dict[str, Cube], dict[str, Cube]]:
    """Training and validation cubes. A cube that is in both is only validated on."""
    cubes, held_out = (dict(read_scenes(folder, camera.bands)) if folder else {} for folder in (data, validation))
    taken = {glance(cube) for cube in held_out.values()}
    cubes = {name: cube for name, cube in cubes.items() if glance(cube) not in taken}
    if data and not cubes:
        raise SnapcubeError(f"{data}: all its cubes are also validation cubes, so there is nothing to train on")
    return cubes, held_out


def glance(cube: Cube) -> str:
    """A digest of enough pixels to tell one scene from another."""
    return fingerprint(cube.data[::8, ::8])


def as_seen(cubes: Iterable[tuple[str, Cube]], camera: Camera) -> dict[str, Cube]:
    """Scenes at the camera's wavelengths, and cut to its size about their centres."""
    rows, columns, _ = shape = camera.cube_shape
    seen = {}
    for name, cube in cubes:
        window = middle(cube.data.shape[0], rows), middle(cube.data.shape[1], columns)
        cropped = Cube(cube.data[window].copy(), cube.wavelengths)
        with naming(name):
            seen[name] = cropped.resample(camera.wavelengths)
            if seen[name].data.shape != shape:
                raise SnapcubeError(f"is {shape_text(cube.data.shape)}, but the camera sees {shape_text(shape)}")
    return seen
