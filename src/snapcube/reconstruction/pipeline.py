"""The whole way from a frame to its cube, in tensors: what runs on a device, is differentiated, and is exported."""

import torch
from torch import Tensor

from snapcube.camera import Camera
from snapcube.files.stored import MAX_PIXELS
from snapcube.methods.method import Method
from snapcube.methods.tiling import REFERENCE_SIDE, Tiling, middle
from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.noise_meter import NoiseMeter
from snapcube.physics.tensors import as_batch

_SMALLEST_SIDE = 16  # of a scene that shows its noise


class Pipeline:
    """A method bound to a camera. `solve` takes a measurement on the device to its turned cube."""

    def __init__(self, camera: Camera, method: Method, device: torch.device, tiled: bool = True) -> None:
        self.camera, self.method, self.device = camera, method, device
        self.tiling = tiling = Tiling(camera, device, method.tile_pixels if tiled else MAX_PIXELS, method.margin)
        self.solve = method.bind(tiling)
        columns = slice(None) if camera.physics.whole_rows else middle(tiling.columns, REFERENCE_SIDE)
        self._centre, self._meter = (middle(tiling.rows, REFERENCE_SIDE), columns), None
        if camera.noise is None and min(tiling.rows, tiling.columns) >= _SMALLEST_SIDE:
            with torch.no_grad():
                self._meter = NoiseMeter(camera.tile(*self._centre).to("cpu"))

    def __reduce__(self) -> tuple[type, tuple[Camera, Method, torch.device]]:
        """Another process makes its own plans."""
        return Pipeline, (self.camera, self.method, self.device)

    def forward(self, raw: Tensor) -> Tensor:
        """From a cropped raw frame to its cube, both as the sensor sees them."""
        return self.camera.unturned(self.solve(self.measure(*self.camera.sensor.correct(raw))))

    def measure(self, snapshot: Tensor, weight: Tensor | None) -> Measurement:
        """A corrected snapshot, turned and on the device, with its exposure and noise level."""
        frame = as_batch(self.camera.turned(snapshot if weight is None else snapshot * weight))
        weight = None if weight is None else as_batch(self.camera.turned(weight))
        values = frame.detach().cpu()
        exposure = exposure_of(values)
        if self.camera.noise is not None:
            noise = self.camera.noise.deviation(values)
        elif self._meter is None:
            noise = torch.zeros_like(exposure)
        else:
            window = (..., *self._centre)
            noise = self._meter(values[window] / exposure, None if weight is None else weight[window].cpu()) * exposure
        return Measurement(frame, noise, weight, exposure).to(self.device)
