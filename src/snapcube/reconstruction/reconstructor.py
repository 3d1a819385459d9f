"""The reconstructor."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from snapcube.camera import Camera
from snapcube.cube import Cube, as_array
from snapcube.errors import SnapcubeError
from snapcube.methods.weights import Weights
from snapcube.physics.tensors import as_tensor, needs_gradient, torch_defaults
from snapcube.reconstruction.agreement import Agreement, Verdict
from snapcube.reconstruction.choice import choose
from snapcube.reconstruction.devices import pick_device, wait_for
from snapcube.reconstruction.pipeline import Pipeline


class Reconstructor:
    """Turns one camera's snapshots into cubes, in the snapshots' units. Per-camera work happens once, here.

    `method` and `reason` say what was chosen, and why. After a call, `agreement` says how well that frame showed the
    camera's mask, and `noise` is its noise level. With `check`, a frame that is plainly not this camera's is refused.

    >>> camera = Camera.cassi(np.random.default_rng(0).integers(2, size=(32, 48)), step=2, bands=8)
    >>> Reconstructor(camera)(camera.capture(np.ones(camera.cube_shape)))
    Cube(32 x 48 x 8)
    """

    @torch_defaults()
    def __init__(
        self,
        camera: Camera,
        method: str | nn.Module = "auto",
        weights: str | Path | Weights | None = None,
        device: str = "auto",
        check: bool = True,
    ) -> None:
        self.camera, self.device = camera, pick_device(device)
        with torch.random.fork_rng(devices=[]):  # new layers draw their weights
            self.method, engine, self.reason = choose(camera, method, weights)
        engine.place(self.device).eval()
        with torch.inference_mode():
            self.pipeline = Pipeline(camera, engine, self.device)
            self._judge = Agreement(camera) if check else None
        self.agreement: Verdict | None = None
        self.noise: float | None = None

    @torch_defaults()
    def __call__(self, snapshot: ArrayLike) -> Any:
        """A `Cube`, or a list of them for a batch of frames.

        A tensor that requires a gradient gives a tensor, through which gradients reach it and the camera's mask.
        """
        frames = self._batch(snapshot)
        if not needs_gradient(snapshot):
            return self._cube(snapshot) if frames is None else [self._cube(frame) for frame in frames]
        if not self.pipeline.method.learned:
            raise SnapcubeError(f"gradients pass only through networks, not {self.method}; detach the snapshot")
        pipeline = Pipeline(self.camera, self.pipeline.method, self.device, tiled=False)  # with the mask as it is now
        cubes = [self._differentiable(pipeline, frame) for frame in ([snapshot] if frames is None else frames)]
        return cubes[0] if frames is None else torch.stack(cubes)

    def identity(self) -> object:
        """All that a cube depends on, besides its frame."""
        return self.camera, self.pipeline.method.identity()

    @torch.inference_mode()
    def _cube(self, raw: ArrayLike) -> Cube:
        snapshot, weight = self.camera.develop(raw)
        if self._judge:
            self.agreement = self._judge(snapshot, weight)
            if self.agreement.wrong:
                raise SnapcubeError(f"{self.agreement.message}; run `snapcube camera check`, or turn the check off")
        measurement = self.pipeline.measure(as_tensor(snapshot), None if weight is None else as_tensor(weight))
        self.noise = float(measurement.noise)
        # Without blocking, a GPU copies to page-locked memory, which is many times quicker.
        cube = self.pipeline.solve(measurement).contiguous().to("cpu", non_blocking=True)
        wait_for(self.device)
        return Cube(self.camera.unturned(cube.numpy()), self.camera.wavelengths)

    def _differentiable(self, pipeline: Pipeline, raw: Any) -> Tensor:
        self.camera.develop(raw)  # which refuses a bad frame
        return pipeline.forward(self.camera.sensor.cut(raw, "the frame").float())

    def _batch(self, snapshots: Any) -> list[Any] | None:
        """The frames of a list, or of batch x (1 x) rows x columns. A colour picture is no batch."""
        if isinstance(snapshots, list | tuple):
            return list(snapshots) if snapshots and as_array(snapshots[0]).ndim == 2 else None
        shape = np.shape(snapshots)
        if len(shape) == 4 and shape[1] == 1:
            return list(snapshots[:, 0])
        return list(snapshots) if len(shape) == 3 and shape[2] >= self.camera.snapshot_shape[1] else None
