"""One ONNX graph from snapshot to cube."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.files import atomic_path, check_writable
from snapcube.files.stored import shape_text
from snapcube.methods.networks.network import Network
from snapcube.reconstruction.choice import choose
from snapcube.reconstruction.pipeline import Pipeline
from snapcube.reconstruction.tile_run import rig_bytes


class _Graph(nn.Module):
    """`Camera.develop` and `Reconstructor.__call__`, in tensors and in one tile."""

    def __init__(self, camera: Camera, network: Network) -> None:
        super().__init__()
        self.camera, self.network, sensor = camera, network, camera.sensor
        self.pipeline = Pipeline(camera, network, torch.device("cpu"), tiled=False)
        self.dark = torch.from_numpy(sensor.with_dark(np.zeros(camera.snapshot_shape, np.float32))).float()
        self.good = None if sensor.bad_pixels is None else torch.from_numpy(~sensor.cut(sensor.bad_pixels, "the map"))

    def forward(self, snapshot: Tensor) -> Tensor:
        camera, good = self.camera, self.good
        if (saturation := camera.sensor.saturation) is not None:
            good = snapshot < saturation if good is None else good & (snapshot < saturation)
        weight = None if good is None else self._turned(good.float())
        cube = self.pipeline(self.pipeline.measure(self._turned(snapshot - self.dark), weight))
        cube = cube.flip(1) if camera.direction in ("left", "up") else cube
        return cube.transpose(0, 1) if camera.vertical else cube

    def _turned(self, frame: Tensor) -> Tensor:
        frame = frame.T if self.camera.vertical else frame
        return (frame.flip(1) if self.camera.direction in ("left", "up") else frame)[None, None]


def export(camera: Camera, path: str | Path, method: str = "auto", weights: str | Path | None = None) -> None:
    """Write a graph from `snapshot` (float32 raw values, already cropped) to `cube` (rows x columns x bands)."""
    if Path(path).suffix.lower() != ".onnx":
        raise SnapcubeError(f"{path}: the graph is written as .onnx")
    check_writable(path, kind=None)
    name, network, reason = choose(camera, method, weights)
    if not isinstance(network, Network):
        raise SnapcubeError(f"only networks can be exported, and the method is {name}: {reason}")
    # The graph holds the camera's rig, and an ONNX file at most 2 GB.
    if np.prod(camera.cube_shape[:2]) > (limit := round(2_050_000_000 // rig_bytes(network), -5)):
        raise SnapcubeError(
            f"{shape_text(camera.cube_shape[:2])} is too large to export: the limit is {limit:,} pixels"
        )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), atomic_path(path) as temporary:
        example = (torch.ones(camera.snapshot_shape),)
        graph = _Graph(camera, network).eval()
        # The exporter's optimiser takes `x + 1e-9` for `x`, and so divides by zero. Runtimes have their own.
        program = torch.onnx.export(
            graph, example, input_names=["snapshot"], output_names=["cube"], optimize=False, verbose=False
        )
        assert program
        program.save(temporary, external_data=False)
