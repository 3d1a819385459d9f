"""The scenes and snapshots of a benchmark, which other tools can be given as files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files import FRAME_SUFFIXES, read_frame, read_mask, read_picture
from snapcube.files.stored import naming
from snapcube.physics.noise import Noise
from snapcube.training.held_out import as_seen, read_scenes

_ROUNDING = 1e-5  # of a snapshot's peak: sums in float32 differ between processors
_TOOLBOX_WAVELENGTHS = (
    *(453.5, 457.5, 462.0, 466.0, 471.5, 476.5, 481.5, 487.0, 492.5, 498.0, 504.0, 510.0, 516.0, 522.5),
    *(529.5, 536.5, 544.0, 551.5, 558.5, 567.5, 575.5, 584.5, 594.5, 604.0, 614.5, 625.0, 636.5, 648.0),
)


def camera_for(data: Path, camera_file: Path | None) -> Camera:
    """That of the file, or else the one that the field's TSA_simu_data implies: its mask.mat and a step of 2."""
    if camera_file:
        return Camera.load(camera_file)
    if not (mask := data / "mask.mat").exists():
        raise SnapcubeError(f"{data}: has no mask.mat as TSA_simu_data does, so give a camera file")
    with naming(data):
        return replace(Camera.cassi(read_mask(mask), step=2, wavelengths=_TOOLBOX_WAVELENGTHS), files=(mask,))


def simulate_scenes(
    data: str | Path, camera: Camera, noise: Noise, seed: int
) -> tuple[dict[str, Cube], dict[str, np.ndarray]]:
    """Each scene as the camera sees it, and its snapshot. The noise of the n-th has the seed `seed + n`."""
    truths = as_seen(read_scenes(data, camera.bands), camera)
    return truths, {name: camera.capture(truth, noise, n) for n, (name, truth) in enumerate(truths.items(), seed)}


def side_pictures(truths: Mapping[str, Cube], camera: Camera, noise: Noise, seed: int) -> dict[str, np.ndarray]:
    """What the side camera takes beside each of those snapshots."""
    return {name: camera.capture_side(truth, noise, n) for n, (name, truth) in enumerate(truths.items(), seed)}


def holds(path: Path, snapshot: np.ndarray) -> bool:
    try:
        frame = read_frame(path) if snapshot.ndim == 2 else np.atleast_3d(read_picture(path))
    except SnapcubeError:
        return False
    return frame.shape == snapshot.shape and np.allclose(frame, snapshot, 0, _ROUNDING * np.abs(snapshot).max())


def check_snapshots(folder: Path, snapshots: Mapping[str, np.ndarray]) -> None:
    """Refuse a folder unless it has these very snapshots, each under its scene's name."""
    for name, snapshot in snapshots.items():
        spellings = (folder / f"{name}{suffix}" for suffix in (*FRAME_SUFFIXES, ".ome.tif"))
        if not (files := list(filter(Path.exists, spellings))):
            raise SnapcubeError(f"{folder}: has no snapshot of {name}; write them with `snapcube simulate`")
        for file in files:
            if not holds(file, snapshot):
                raise SnapcubeError(
                    f"{file}: is not this benchmark's snapshot; give the camera, noise and seed that `simulate` had"
                )
