"""The reconstructor."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from snapcube.camera import Camera, recording
from snapcube.camera.side import SideFit
from snapcube.cube import Cube, as_array
from snapcube.errors import SnapcubeError
from snapcube.files.record import Record, record_of
from snapcube.methods.weights import Weights
from snapcube.physics.tensors import as_tensor, needs_gradient, torch_defaults
from snapcube.reconstruction.agreement import Agreement, Verdict
from snapcube.reconstruction.choice import choose
from snapcube.reconstruction.clipping import raise_in_strips
from snapcube.reconstruction.defects import Defects
from snapcube.reconstruction.devices import pick_device, wait_for
from snapcube.reconstruction.pipeline import Pipeline
from snapcube.reconstruction.references import Frames, Lighting, White, darkened
from snapcube.reconstruction.rig import Rig, RigFit


class Reconstructor:
    """Turns one camera's snapshots into cubes, in the snapshots' units. Per-camera work happens once, here.

    With `check`, a frame that is plainly not this camera's is refused. With `white`, frames of a white target or a
    `White`, cubes are reflectance; `exposure` is then the frames' own. `dark` replaces the camera's dark level.
    `flat_fielded` frames have been divided by a white already. `method` and `reason` say what was chosen, and why.
    After a call, `agreement`, `noise`, `defects`, `rig` and `side` describe that frame, and do not affect the next.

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
        white: Frames | White | None = None,
        dark: Frames | None = None,
        exposure: float | None = None,
        flat_fielded: bool = False,
    ) -> None:
        self.camera, self.device = camera, pick_device(device)
        with torch.random.fork_rng(devices=[]):  # new layers draw their weights
            self.method, engine, self.reason = choose(camera, method, weights)
        self._engine, self._check = engine.place(self.device).eval(), check
        self.agreement: Verdict | None = None
        self.noise: float | None = None
        self.defects: Defects | None = None
        self.rig = Rig()
        self.side: SideFit | None = None
        camera, self._bands = recording.widened(camera) if engine.any_bands else (camera, slice(None))
        self._camera = darkened(recording.flat_fielded(camera) if flat_fielded else camera, dark)
        self._lighting = self._lighting_by(white, exposure)
        self._camera = self._lighting.camera if self._lighting else self._camera
        self._record = Record()
        self._prepare(self._camera)

    @torch_defaults()
    def __call__(self, snapshot: ArrayLike, *, side: Any = None, on_device: bool = False) -> Any:
        """A `Cube`, or a list of them for a batch of frames. `on_device` makes each a tensor on `device` instead.

        `side` is a side camera's picture of the same scene, or one for each of a batch.
        A tensor that requires a gradient gives a tensor, through which gradients reach it and the camera's mask.
        """
        frames = self._batch(snapshot)
        if not needs_gradient(snapshot):
            if self.camera.learned is not None:  # an optimiser may have changed it
                self._prepare(self.pipeline.camera)
            pairs = [(snapshot, side)] if frames is None else _paired(frames, side)
            cubes = [self._cube(frame, picture, on_device) for frame, picture in pairs]
            cubes = [cube.clone() for cube in cubes] if on_device else cubes  # out of inference mode
            return cubes[0] if frames is None else cubes
        if side is not None:
            raise SnapcubeError("gradients do not pass through a side picture; detach the snapshot")
        if not self._engine.learned:
            raise SnapcubeError(f"gradients pass only through networks, not {self.method}; detach the snapshot")
        pipeline = Pipeline(self._camera, self._engine, self.device, adaptive=False)
        cubes = [self._differentiable(pipeline, frame) for frame in ([snapshot] if frames is None else frames)]
        return cubes[0] if frames is None else torch.stack(cubes)

    def identity(self) -> object:
        """All that a cube depends on, besides its frame."""
        return self._camera, self._bands, self._engine.identity(), self._lighting and self._lighting.identity()

    @torch.inference_mode()
    def _prepare(self, camera: Camera) -> None:
        self.pipeline = Pipeline(camera, self._engine, self.device)
        self._judge = Agreement(camera) if self._check else None
        self._fit_rig = RigFit(camera)

    @torch.inference_mode()
    def _lighting_by(self, white: Frames | White | None, exposure: float | None) -> Lighting | None:
        def solve(camera: Camera, frame: np.ndarray) -> Tensor:
            self._prepare(camera)
            return self._turned_cube(frame)

        if white is None:
            if exposure is not None:
                raise SnapcubeError("an exposure counts only against a white's; give a white, or leave it out")
            return None
        white = white if isinstance(white, White) else White(white)
        return Lighting(self._camera, white, exposure, self._bands, self._engine.any_lamp, solve)

    def _follow(self, record: Record) -> None:
        """Prepare for the region and the corrections that a frame's file records, unless the last one's were alike."""
        if (record := record._replace(exposure=None, gain=None, eight_bit=False)) != self._record:
            self._prepare(recording.as_recorded(self._camera, record))
            self._record = record

    @torch.inference_mode()
    def _cube(self, raw: ArrayLike, picture: Any, on_device: bool) -> Any:
        lighting, record = self._lighting, record_of(raw)
        self._follow(record)
        cube = self._turned_cube(raw, lighting.scale(as_array(raw), record) if lighting else 1, on_device, picture)
        if lighting:
            cube, self.noise = lighting(cube, self.pipeline.camera), self.noise and self.noise * lighting.counts
        if on_device:
            return self.camera.unturned(cube)[..., self._bands]
        return Cube(self.camera.unturned(cube.numpy())[..., self._bands], self.camera.wavelengths)

    def _turned_cube(self, raw: ArrayLike, scale: float = 1, on_device: bool = False, picture: Any = None) -> Tensor:
        camera, pipeline, raw = self.pipeline.camera, self.pipeline, as_array(raw)
        snapshot, _ = camera.develop(raw)
        snapshot = snapshot if scale == 1 else snapshot * np.float32(scale)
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
        self.noise = float(measurement.noise) / scale
        pipeline.tiling.home = self.device if on_device else torch.device("cpu")
        # Without blocking, a GPU copies to page-locked memory, which is many times quicker.
        cube = pipeline.solve(measurement).contiguous().to(pipeline.tiling.home, non_blocking=True)
        if not on_device:
            wait_for(self.device)
        raise_in_strips(cube, pipeline.camera, snapshot, self.defects.clipped)
        self.side = None
        if picture is None:
            return cube
        from snapcube.reconstruction.side.pair import fuse  # OpenCV takes a while to load

        self.side = fuse(fused := cube.cpu(), picture, pipeline.camera, measurement.to(torch.device("cpu")))
        return fused.to(cube.device)

    def _differentiable(self, pipeline: Pipeline, raw: Any) -> Tensor:
        camera, lighting = pipeline.camera, self._lighting
        camera.develop(raw)  # which refuses a bad frame
        cube = pipeline.forward(camera.sensor.cut(raw, "the frame").float())
        if lighting:
            cube = camera.unturned(lighting(camera.turned(cube), camera)) * lighting.scale(as_array(raw), Record())
        return cube[..., self._bands]

    def _batch(self, snapshots: Any) -> list[Any] | None:
        """The frames of a list, or of batch x (1 x) rows x columns. A colour picture is no batch."""
        if isinstance(snapshots, list | tuple):
            return list(snapshots) if snapshots and as_array(snapshots[0]).ndim == 2 else None
        shape = np.shape(snapshots)
        if len(shape) == 4 and shape[1] == 1:
            return list(snapshots[:, 0])
        return list(snapshots) if len(shape) == 3 and shape[2] >= self.camera.snapshot_shape[1] else None


def _paired(frames: list[Any], pictures: Any) -> list[tuple[Any, Any]]:
    if pictures is not None and (not hasattr(pictures, "__len__") or len(pictures) != len(frames)):
        raise SnapcubeError(f"a batch of {len(frames)} frames needs as many side pictures")
    return list(zip(frames, [None] * len(frames) if pictures is None else pictures, strict=True))
