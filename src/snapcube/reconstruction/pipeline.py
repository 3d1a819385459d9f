"""The whole way from a developed frame to its cube, in tensors: what runs on a device, and what is exported."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from snapcube.camera import Camera
from snapcube.methods.method import Method
from snapcube.methods.networks.network import Network
from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.noise_meter import NoiseMeter
from snapcube.physics.subspace import band_positions
from snapcube.reconstruction.replay import Replay
from snapcube.reconstruction.tiles import Tile, middle, tiles

_SAMPLE_SIDE = 256
_SMALLEST_METERED_SIDE = 16
_GPU_ROOM = 16  # how much larger tiles are on a GPU, which has no use for ones that fit a cache


class Pipeline:
    """Frames are 1 x 1 x rows x columns and turned, so that light is dispersed to the right."""

    def __init__(self, camera: Camera, method: Method, device: torch.device, tiled: bool = True) -> None:
        # With one mask for all bands CASSI is a convolution. Sensitivity would spoil that, and can be divided out.
        self.sensitivity = None
        if camera.kind == "cassi" and camera.sensitivity is not None:
            self.sensitivity = torch.from_numpy(camera.sensitivity).float().to(device)[:, None, None]
            camera = replace(camera, sensitivity=None)
        self.camera, self.method, self.device = camera, method, device
        self.positions = band_positions(camera.wavelengths, camera.bands)
        rows, columns = camera.turned(camera.mask).shape[:2]
        self.shape = (rows, columns, camera.bands)

        self.centre = (middle(rows, _SAMPLE_SIDE), slice(None) if camera.spread else middle(columns, _SAMPLE_SIDE))
        self.sample = camera.optics(middle(rows, _SAMPLE_SIDE), middle(columns, _SAMPLE_SIDE)).to(device)
        self.meter = None
        if camera.noise is None and min(rows, columns) >= _SMALLEST_METERED_SIDE:
            self.meter = NoiseMeter(camera.optics(*self.centre), self.positions)

        room = _GPU_ROOM if device.type == "cuda" else 1
        pixels = room * method.tile_pixels if tiled else rows * columns
        self.tiles = tiles(rows, columns, pixels, method.margin, whole_rows=camera.spread > 0)
        kept = max(len(self.tiles) * room * method.cached_pixels // (rows * columns), 1)
        self.runs = [self._prepared(tile) for tile in self.tiles[:kept]]
        if device.type == "cuda" and isinstance(method, Network) and len(self.tiles) == 1:
            self.runs = [Replay(self.runs[0])]

    def measure(self, frame: Tensor, weight: Tensor | None) -> Measurement:
        """The frame with its exposure and noise level."""
        frame = frame if weight is None else frame * weight
        exposure = exposure_of(frame)
        if self.camera.noise is not None:
            noise = self.camera.noise.deviation(frame)
        elif self.meter is None:
            noise = torch.zeros_like(exposure)
        else:
            window = (..., *self.centre)
            noise = self.meter(frame[window] / exposure, None if weight is None else weight[window]) * exposure
        return Measurement(frame, noise, weight, exposure)

    def parts(self, measurement: Measurement) -> Iterator[tuple[Tile, Tensor]]:
        """Each tile's part of the cube, rows x columns x bands."""
        frame, noise, weight, exposure = measurement
        for index, tile in enumerate(self.tiles):
            run = self.runs[index] if index < len(self.runs) else self._prepared(tile)
            window = (..., tile.rows.seen, slice(tile.columns.seen.start, tile.columns.seen.stop + self.camera.spread))
            cube = run(Measurement(frame[window], noise, None if weight is None else weight[window], exposure))
            cube = cube if self.sensitivity is None else cube / self.sensitivity
            yield tile, cube[0, :, tile.rows.inner, tile.columns.inner].permute(1, 2, 0)

    def _prepared(self, tile: Tile) -> Callable[[Measurement], Tensor]:
        """The method, with its rig for one tile."""
        optics = self.camera.optics(tile.rows.seen, tile.columns.seen).to(self.device)
        return partial(self.method, self.method.rig(optics, self.positions, self.sample))
