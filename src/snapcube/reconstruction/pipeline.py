"""The whole way from a developed frame to its cube, in tensors: what runs on a device, and what is exported."""

import numpy as np
import torch
from torch import Tensor

from snapcube.camera import Camera
from snapcube.camera.tint import untinted
from snapcube.methods.method import Method, SubspaceMethod
from snapcube.methods.networks.network import Network
from snapcube.methods.refinement import Refinement
from snapcube.physics.evenness import evened, lit_part
from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.noise_meter import NoiseMeter
from snapcube.physics.subspace import NARROW, band_positions
from snapcube.reconstruction.replay import Replay
from snapcube.reconstruction.tile_run import PlainRun, RefinedRun, rig_bytes
from snapcube.reconstruction.tiles import Tile, middle, tiles

_SAMPLE_SIDE = 256
_SMALLEST_SIDE = 16  # of a scene that shows its noise and its finer spectra
_KEPT_BYTES = {"cpu": 450_000_000, "cuda": 2_000_000_000}  # of rigs; a larger camera's are made anew each frame
_STRIP = 2**15  # pixels
_GPU_ROOM = 16  # how much larger tiles are on a GPU, which has no use for ones that fit a cache


class Pipeline:
    """Frames are 1 x 1 x rows x columns and turned, so that light is dispersed to the right."""

    def __init__(self, camera: Camera, method: Method, device: torch.device, tiled: bool = True) -> None:
        camera, tint = untinted(camera)
        self.tint = None if tint is None else torch.from_numpy(tint).float()
        self.camera, self.method, self.device = camera, method, device
        self.positions = band_positions(camera.wavelengths, camera.bands)
        rows, columns = camera.turned(camera.mask).shape[:2]
        self.shape = (rows, columns, camera.bands)

        self.centre = (middle(rows, _SAMPLE_SIDE), slice(None) if camera.spread else middle(columns, _SAMPLE_SIDE))
        self.sample = camera.optics(middle(rows, _SAMPLE_SIDE), middle(columns, _SAMPLE_SIDE)).to(device)
        self.meter = None
        if camera.noise is None and min(rows, columns) >= _SMALLEST_SIDE:
            self.meter = NoiseMeter(camera.optics(*self.centre), self.positions)
        self.refinement = None
        if isinstance(method, SubspaceMethod):
            self.sample = lit_part(evened(self.sample, self.sample)[0])
            if camera.bands >= NARROW and min(rows, columns) >= _SMALLEST_SIDE:
                self.refinement = Refinement(self.sample, self.positions)

        room = _GPU_ROOM if device.type == "cuda" else 1
        pixels = room * method.tile_pixels if tiled else rows * columns
        self.tiles = tiles(rows, columns, pixels, method.margin, whole_rows=camera.spread > 0)
        kept = len(self.tiles) == 1 or rows * columns * rig_bytes(method) <= _KEPT_BYTES[device.type]
        self.runs = [self._prepared(tile) for tile in self.tiles] if kept else []
        if len(self.tiles) == 1:
            self.whole = Replay(self.runs[0].whole) if isinstance(method, Network) else self.runs[0].whole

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

    def __call__(self, measurement: Measurement) -> Tensor:
        """The cube, rows x columns x bands: on the device if it is one tile, and otherwise in the CPU's memory."""
        cube = self.whole(measurement)[0].permute(1, 2, 0) if len(self.tiles) == 1 else self._assembled(measurement)
        return cube if self.tint is None else cube.div_(self.tint.to(cube.device))

    def _assembled(self, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        cube = torch.from_numpy(np.empty(self.shape, np.float32))  # NumPy asks for huge pages
        evidence = []
        for tile, run in zip(self.tiles, self.runs or map(self._prepared, self.tiles), strict=True):
            window = (..., tile.rows.seen, slice(tile.columns.seen.start, tile.columns.seen.stop + self.camera.spread))
            seen = Measurement(frame[window], noise, None if weight is None else weight[window], exposure)
            maps, found = run.part(seen)
            inner = maps[0, :, tile.rows.inner, tile.columns.inner].permute(1, 2, 0)
            cube[tile.rows.kept, tile.columns.kept, : inner.shape[2]] = inner
            evidence += [] if found is None else [found]
        if self.refinement:  # the coefficients have waited for their basis in the cube's first bands
            basis = self.refinement.basis(torch.stack(evidence).sum(0)).cpu()
            for strip in cube.flatten(0, 1).split(_STRIP):
                torch.mm(strip[:, :NARROW].clone(), basis.T, out=strip)
        return cube

    def _prepared(self, tile: Tile) -> PlainRun | RefinedRun:
        optics = self.camera.optics(tile.rows.seen, tile.columns.seen).to(self.device)
        shading = None
        if isinstance(self.method, SubspaceMethod):
            optics, shading = evened(optics, self.sample)
        rig = self.method.rig(optics, self.positions, self.sample)
        if self.refinement and isinstance(self.method, SubspaceMethod):
            fit = self.refinement.rig(optics, tile.rows.inner, tile.columns.inner)
            return RefinedRun(self.method, rig, shading, self.refinement, fit)
        return PlainRun(self.method, rig, shading)
