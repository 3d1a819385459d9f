"""The reconstructor."""

from pathlib import Path

import torch
from numpy.typing import ArrayLike

from snapcube.camera import Camera
from snapcube.camera.camera import as_batch
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.methods.networks.network import Network, fastest_precision
from snapcube.methods.networks.weights import Weights
from snapcube.reconstruction.agreement import Agreement, Verdict
from snapcube.reconstruction.choice import choose
from snapcube.reconstruction.devices import pick_device, wait_for
from snapcube.reconstruction.memory import WorkingMemory
from snapcube.reconstruction.pipeline import Pipeline


class Reconstructor:
    """Turns one camera's snapshots into cubes, in the snapshots' units. Per-camera work happens once, here.

    `method` and `reason` say what was chosen, and why. After a call, `agreement` says how well that frame showed the
    camera's mask, and `noise` is its noise level. With `check`, a frame that is plainly not this camera's is refused.

    >>> import numpy as np
    >>> camera = Camera.cassi(np.random.default_rng(0).integers(2, size=(32, 48)), step=2, bands=8)
    >>> Reconstructor(camera)(camera.capture(Cube(np.ones(camera.cube_shape))))
    Cube(32 x 48 x 8)
    """

    def __init__(
        self,
        camera: Camera,
        method: str = "auto",
        weights: str | Path | Weights | None = None,
        device: str = "auto",
        check: bool = True,
    ) -> None:
        self.camera, self.device = camera, pick_device(device)
        self.method, engine, self.reason = choose(camera, method, weights)
        if isinstance(engine, Network):
            engine.to(self.device).precision = fastest_precision(self.device)
        with torch.inference_mode():
            self.pipeline = Pipeline(camera, engine, self.device)
        self._memory = WorkingMemory()
        self._judge = Agreement(camera) if check else None
        self.agreement: Verdict | None = None
        self.noise: float | None = None

    @torch.inference_mode()
    def __call__(self, snapshot: ArrayLike) -> Cube:
        camera, pipeline = self.camera, self.pipeline
        frame, weight = camera.develop(snapshot)
        if self._judge:
            self.agreement = self._judge(frame, weight)
            if self.agreement.wrong:
                raise SnapcubeError(f"{self.agreement.message}; run `snapcube camera check`, or turn the check off")
        measurement = pipeline.measure(
            as_batch(camera.turned(frame)), None if weight is None else as_batch(camera.turned(weight))
        )
        self.noise = float(measurement.noise)
        with self._memory:
            # Without blocking, a GPU copies to page-locked memory, which is many times quicker.
            cube = pipeline(measurement.to(self.device)).contiguous().to("cpu", non_blocking=True)
            wait_for(self.device)
        return Cube(camera.unturned(cube.numpy()), camera.wavelengths)
