"""Hyperspectral cubes from snapshot spectral cameras."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from snapcube.camera import Camera
    from snapcube.camera.side import SideCamera
    from snapcube.cube import Cube, read_cube, read_cubes
    from snapcube.errors import SnapcubeError
    from snapcube.files import read_frame, read_picture
    from snapcube.metrics import evaluate, evaluate_spectrum
    from snapcube.physics.noise import Noise
    from snapcube.reconstruction.reconstructor import Reconstructor
    from snapcube.reconstruction.references import White

__all__ = [
    "Camera",
    "Cube",
    "Noise",
    "Reconstructor",
    "SideCamera",
    "SnapcubeError",
    "White",
    "evaluate",
    "evaluate_spectrum",
    "read_cube",
    "read_cubes",
    "read_frame",
    "read_picture",
]

# Imported on first use, so that the command starts without NumPy or PyTorch.
_MODULES = {
    "Camera": "camera",
    "Cube": "cube",
    "Noise": "physics.noise",
    "Reconstructor": "reconstruction.reconstructor",
    "SideCamera": "camera.side",
    "SnapcubeError": "errors",
    "White": "reconstruction.references",
    "evaluate": "metrics",
    "evaluate_spectrum": "metrics",
    "read_cube": "cube",
    "read_cubes": "cube",
    "read_frame": "files",
    "read_picture": "files",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'snapcube' has no attribute {name!r}")
    return getattr(import_module(f"snapcube.{_MODULES[name]}"), name)
