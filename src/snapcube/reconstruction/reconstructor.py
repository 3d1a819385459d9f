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
from snapcube.files import read_frame
from snapcube.files.stored import naming
from snapcube.methods.weights import Weights
from snapcube.physics.tensors import as_tensor, needs_gradient, torch_defaults
from snapcube.reconstruction.agreement import Agreement, Verdict
from snapcube.reconstruction.choice import choose
from snapcube.reconstruction.clipping import raise_in_strips
from snapcube.reconstruction.defects import Defects
from snapcube.reconstruction.devices import pick_device, wait_for
from snapcube.reconstruction.pipeline import Pipeline
from snapcube.reconstruction.reflectance import Reflectance
from snapcube.reconstruction.rig import Rig, RigFit


class Reconstructor:
    """Turns one camera's snapshots into cubes, in the snapshots' units. Per-camera work happens once, here.

    With `check`, a frame that is plainly not this camera's is refused. With `white`, a frame of a white target or its
    file, cubes are reflectance. `method` and `reason` say what was chosen, and why. After a call, `agreement`, `noise`,
    `defects` and `rig` describe that frame. They have no effect on the next.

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
        white: ArrayLike | str | Path | None = None,
    ) -> None:
        self.camera, self.device = camera, pick_device(device)
        with torch.random.fork_rng(devices=[]):  # new layers draw their weights
            self.method, engine, self.reason = choose(camera, method, weights)
        self._engine, self._check = engine.place(self.device).eval(), check
        self._prepare()
        self.agreement: Verdict | None = None
        self.noise: float | None = None
        self.defects: Defects | None = None
        self.rig = Rig()
        self._reflectance = None if white is None else self._reflectance_for(white)

    @torch_defaults()
    def __call__(self, snapshot: ArrayLike) -> Any:
        """A `Cube`, or a list of them for a batch of frames.

        A tensor that requires a gradient gives a tensor, through which gradients reach it and the camera's mask.
        """
        frames = self._batch(snapshot)
        if not needs_gradient(snapshot):
            if self.camera.learned is not None:  # an optimiser may have changed it
                self._prepare()
            return self._cube(snapshot) if frames is None else [self._cube(frame) for frame in frames]
        if not self._engine.learned:
            raise SnapcubeError(f"gradients pass only through networks, not {self.method}; detach the snapshot")
        pipeline = Pipeline(self.camera, self._engine, self.device, adaptive=False)
        cubes = [self._differentiable(pipeline, frame) for frame in ([snapshot] if frames is None else frames)]
        return cubes[0] if frames is None else torch.stack(cubes)

    def identity(self) -> object:
        """All that a cube depends on, besides its frame."""
        return self.camera, self._engine.identity(), self._reflectance and vars(self._reflectance)

    @torch.inference_mode()
    def _prepare(self) -> None:
        self.pipeline = Pipeline(self.camera, self._engine, self.device)
        self._judge = Agreement(self.camera) if self._check else None
        self._fit_rig = RigFit(self.camera)

    @torch.inference_mode()
    def _reflectance_for(self, white: ArrayLike | str | Path) -> Reflectance:
        frame, label = (read_frame(white), white) if isinstance(white, str | Path) else (white, "the white frame")
        with naming(label):
            return Reflectance(self._turned_cube(frame), self.camera.wavelengths)

    @torch.inference_mode()
    def _cube(self, raw: ArrayLike) -> Cube:
        cube = self._turned_cube(raw)
        cube = self._reflectance(cube) if self._reflectance else cube
        return Cube(self.camera.unturned(cube.numpy()), self.camera.wavelengths)

    def _turned_cube(self, raw: ArrayLike) -> Tensor:
        camera, pipeline, raw = self.camera, self.pipeline, as_array(raw)
        snapshot, _ = camera.develop(raw)
        self.defects = Defects.of(camera, raw, snapshot)
        weight = self.defects.weight()
        if self._judge:
            self.agreement = self._judge(snapshot, weight)
            if self.agreement.wrong:
                raise SnapcubeError(f"{self.agreement.message}; run `snapcube camera check`, or turn the check off")
        self.rig = self._fit_rig(snapshot, weight)
        if self.rig.kernel is not None:
            pipeline = Pipeline(self.rig.applied(camera), self._engine, self.device)
        snapshot = snapshot - np.float32(self.rig.dark) if self.rig.dark else snapshot
        measurement = pipeline.measure(as_tensor(snapshot), None if weight is None else as_tensor(weight))
        self.noise = float(measurement.noise)
        # Without blocking, a GPU copies to page-locked memory, which is many times quicker.
        cube = pipeline.solve(measurement).contiguous().to("cpu", non_blocking=True)
        wait_for(self.device)
        raise_in_strips(cube, pipeline.camera, snapshot, self.defects.clipped)
        return cube

    def _differentiable(self, pipeline: Pipeline, raw: Any) -> Tensor:
        self.camera.develop(raw)  # which refuses a bad frame
        cube = pipeline.forward(self.camera.sensor.cut(raw, "the frame").float())
        return self.camera.unturned(self._reflectance(self.camera.turned(cube))) if self._reflectance else cube

    def _batch(self, snapshots: Any) -> list[Any] | None:
        """The frames of a list, or of batch x (1 x) rows x columns. A colour picture is no batch."""
        if isinstance(snapshots, list | tuple):
            return list(snapshots) if snapshots and as_array(snapshots[0]).ndim == 2 else None
        shape = np.shape(snapshots)
        if len(shape) == 4 and shape[1] == 1:
            return list(snapshots[:, 0])
        return list(snapshots) if len(shape) == 3 and shape[2] >= self.camera.snapshot_shape[1] else None
