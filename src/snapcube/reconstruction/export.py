"""One ONNX graph from snapshot to cube."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from snapcube.camera import Camera, recording
from snapcube.errors import SnapcubeError
from snapcube.files import atomic_path, check_writable
from snapcube.files.stored import shape_text
from snapcube.physics.tensors import torch_defaults
from snapcube.reconstruction.choice import choose
from snapcube.reconstruction.pipeline import Pipeline

_MAX_BYTES = 2_050_000_000  # of the plan, which the graph holds: an ONNX file ends at 2 GiB


class _Graph(nn.Module):
    def __init__(self, pipeline: Pipeline, bands: slice) -> None:
        super().__init__()
        self.pipeline, self.method = pipeline, pipeline.method  # so that the exporter finds the weights
        self.bands = bands

    def forward(self, snapshot: Tensor) -> Tensor:
        return self.pipeline.forward(snapshot)[..., self.bands]


@torch_defaults()
@torch.no_grad()
def export(
    camera: Camera, path: str | Path, method: str | nn.Module = "auto", weights: str | Path | None = None
) -> None:
    """Write a graph from `snapshot` (float32 raw values, already cropped) to `cube` (rows x columns x bands)."""
    if Path(path).suffix.lower() != ".onnx":
        raise SnapcubeError(f"{path}: the graph is written as .onnx")
    check_writable(path, kind=None)
    name, network, reason = choose(camera, method, weights)
    if not network.learned:
        raise SnapcubeError(f"only networks can be exported, and the method is {name}: {reason}")
    if np.prod(camera.cube_shape[:2]) > (limit := round(_MAX_BYTES // network.plan_bytes, -5)):
        raise SnapcubeError(
            f"{shape_text(camera.cube_shape[:2])} is too large to export: the limit is {limit:,} pixels"
        )
    camera, bands = recording.widened(camera) if network.any_bands else (camera, slice(None))
    graph = _Graph(Pipeline(camera, network.cpu(), torch.device("cpu"), adaptive=False), bands).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), atomic_path(path) as temporary:
        example = (torch.ones(camera.snapshot_shape),)
        # The exporter's optimiser takes `x + 1e-9` for `x`, and so divides by zero. Runtimes have their own.
        program = torch.onnx.export(
            graph, example, input_names=["snapshot"], output_names=["cube"], optimize=False, verbose=False
        )
        assert program
        ClearMetadataAndDocStringPass()(program.model)  # stack traces, with the paths of this installation
        program.save(temporary, external_data=False)
