"""The whole way from a frame to its cube, in tensors: what runs on a device, is differentiated, and is exported."""

import torch
from torch import Tensor

from snapcube.camera import Camera
from snapcube.methods.method import Method
from snapcube.methods.tiling import REFERENCE_SIDE, Tiling, middle
from snapcube.physics.measurement import WIDEST_RANGE, Measurement, exposure_of, robust_exposure
from snapcube.physics.noise_meter import NoiseMeter
from snapcube.physics.tensors import as_batch
from snapcube.reconstruction.clipping import raised

_SMALLEST_SIDE = 16  # of a scene that shows its noise
_HEADROOM = 1.5  # the most that highlights may raise the exposure
_LEAST_SIGNAL = 10  # times the noise: a dimmer scene around a light is mere background
_DEEPEST = 1e-4  # and so is one below this share of the light


class Pipeline:
    """A method bound to a camera. `solve` takes a measurement on the device to its turned cube."""

    def __init__(self, camera: Camera, method: Method, device: torch.device, adaptive: bool = True) -> None:
        self.camera, self.method, self.device = camera, method, device
        self.tiling = tiling = Tiling(camera, device, method.tile_pixels, method.margin, adaptive)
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
        """From a cropped raw frame to its cube, both as the sensor sees them, by the camera's file alone."""
        camera, (snapshot, weight) = self.camera, self.camera.sensor.correct(raw)
        cube = self.solve(self.measure(snapshot, weight))
        if (clipped := camera.sensor.clipped(raw)) is not None:
            frame, clipped = (as_batch(camera.turned(part)).to(self.device) for part in (snapshot, clipped))
            cube = raised(as_batch(cube), camera.strip().to(self.device), frame, clipped)[0].permute(1, 2, 0)
        return camera.unturned(cube)

    def measure(self, snapshot: Tensor, weight: Tensor | None) -> Measurement:
        """A corrected snapshot, turned and on the device, with its exposure and noise level."""
        frame = as_batch(self.camera.turned(snapshot if weight is None else snapshot * weight))
        weight = None if weight is None else as_batch(self.camera.turned(weight))
        values = frame.detach().cpu()
        plain = exposure_of(values)
        robust = robust_exposure(values).clamp(min=_DEEPEST * plain)
        usual = torch.minimum(plain, _HEADROOM * robust)
        noise = self._noise(values, None if weight is None else weight.cpu(), usual)
        # Methods bracket what is far brighter than the exposure, if they may and if the rest is worth it.
        seen = (robust > _LEAST_SIGNAL * noise) & (robust > _DEEPEST * plain) & self.tiling.adaptive
        exposure = torch.where(plain < WIDEST_RANGE * robust, usual, torch.where(seen, robust, plain))
        return Measurement(frame, noise, weight, exposure).to(self.device)

    def _noise(self, frame: Tensor, weight: Tensor | None, exposure: Tensor) -> Tensor:
        if self.camera.noise is not None:
            return self.camera.noise.deviation(frame)
        if self._meter is None:
            return torch.zeros_like(exposure)
        window = (..., *self._centre)
        return self._meter(frame[window] / exposure, None if weight is None else weight[window]) * exposure
