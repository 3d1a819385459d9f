"""Training batches: crops of scenes, photographed by a camera that may be imperfect."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.files.stored import naming
from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.noise import Noise
from snapcube.physics.optics import Optics
from snapcube.physics.scenes import dead_leaves
from snapcube.physics.subspace import band_positions
from snapcube.training.cameras import random_camera
from snapcube.training.crops import Scenes
from snapcube.training.recipe import Recipe

_GENERATED_SCENES = 48


class Batch(NamedTuple):
    optics: Optics
    positions: np.ndarray
    measurement: Measurement
    truth: Tensor


class Examples:
    """A batch depends on its random generator alone, so a resumed run goes on as an unbroken one would."""

    def __init__(self, cubes: Mapping[str, Cube], camera: Camera, recipe: Recipe, device: torch.device) -> None:
        self.camera, self.recipe, self.device = camera, recipe, device
        self.optics = camera.optics().to(device)
        placed = [_placed(name, cube, camera) for name, cube in cubes.items()]
        known = np.concatenate([_wavelengths(camera), *(cube.wavelengths for cube in placed)])
        self.spectrum = (known.min(), known.max())
        self.sources = [Scenes(placed, device)] if placed else []
        if recipe.procedural or not cubes:
            rng, wavelengths = np.random.default_rng(recipe.seed), np.linspace(*self.spectrum, 40)
            generated = [dead_leaves(256, 256, wavelengths, rng) for _ in range(_GENERATED_SCENES)]
            self.sources.append(Scenes(generated, device))

    def draw(self, rng: Generator) -> Batch:
        recipe, camera = self.recipe, self.camera
        if rng.random() < recipe.other_cameras:
            camera = random_camera(camera.kind, recipe.rows, recipe.columns, self.spectrum, rng)
            optics = camera.optics().to(self.device)
        else:
            optics = self._part_of_camera(rng)
        rows, columns = optics.mask.shape[2:]
        scenes = [self._scene(camera, rows, columns, rng).movedim(0, -1) for _ in range(recipe.batch)]
        truth = torch.stack(scenes).movedim(-1, 1)  # channels-last
        measurement = self._measure(optics, truth, rng)
        return Batch(optics, band_positions(camera.wavelengths, camera.bands), measurement, truth)

    def _part_of_camera(self, rng: Generator) -> Optics:
        mask = self.optics.mask
        trimmed = (
            int(rng.integers(4)) * (rng.random() < 0.2) if self.recipe.augment else 0
        )  # so that padding is learned
        for axis, size in ((2, self.recipe.rows), (3, self.recipe.columns - trimmed)):
            size = min(size, mask.shape[axis])
            mask = mask.narrow(axis, int(rng.integers(mask.shape[axis] - size + 1)), size)
        return Optics(mask, self.optics.shifts)

    def _scene(self, camera: Camera, rows: int, columns: int, rng: Generator) -> Tensor:
        def crop() -> Tensor:
            scenes = self.sources[-1 if rng.random() < self.recipe.procedural else 0]
            return scenes.crop(rows, columns, _wavelengths(camera), rng, self.recipe.augment)

        scene = crop()
        if not self.recipe.augment:
            return scene
        if (choice := rng.random()) < 0.1:
            scene = scene + crop() * rng.uniform(0.2, 1)
        elif choice < 0.25:  # another scene beyond a straight edge
            down, across = (
                torch.arange(size, device=self.device) - rng.uniform(0.2, 0.8) * size for size in (rows, columns)
            )
            angle = rng.uniform(0, 2 * np.pi)
            edge = (down[:, None] * np.sin(angle) + across * np.cos(angle)) / rng.uniform(0.3, 1)
            scene = torch.lerp(scene, crop() * rng.uniform(0.5, 2), edge.sigmoid())
        return scene * (0.2 / (scene.mean() + 0.02)) ** 0.6

    def _measure(self, optics: Optics, truth: Tensor, rng: Generator) -> Measurement:
        frame, noise, weight = optics.forward(truth), Noise(self.recipe.shot_bits), None
        if rng.random() < self.recipe.imperfect:
            read, bits = 0.003 * 20 ** rng.random() ** 1.5, rng.uniform(8, 16)
            noise = Noise(read=read) if rng.random() < 0.55 else Noise(bits, read / 3)
            if self.camera.kind == "cassi" and rng.random() < 0.6:
                frame = _through_real_rig(optics, truth, rng)
        generator = torch.Generator(self.device).manual_seed(int(rng.integers(2**62)))
        deviation, frame = noise.deviation(frame), noise.add(frame, generator)
        if rng.random() < self.recipe.imperfect / 4:
            weight = torch.empty_like(frame).bernoulli_(1 - 0.1 * rng.random() ** 2, generator=generator)
            if rng.random() < 0.5:
                weight *= frame < frame.amax((1, 2, 3), keepdim=True) * rng.uniform(0.7, 1)
            if rng.random() < 0.3:
                weight[:, :, rng.integers(frame.shape[2])] = 0
            frame = frame * weight
        # In use both come from a whole frame, and the noise level is an estimate that fine texture leaks into.
        exposure = exposure_of(frame) * np.exp(rng.normal(0, 0.25))
        leak = 0.008 * rng.random() ** 2 * exposure
        return Measurement(frame, torch.hypot(deviation * np.exp(rng.normal(0, 0.25)), leak), weight, exposure)


def _wavelengths(camera: Camera) -> np.ndarray:
    """A camera's wavelengths, or nominal ones if it has none."""
    return np.linspace(400, 700, camera.bands) if camera.wavelengths is None else camera.wavelengths


def _placed(name: str, cube: Cube, camera: Camera) -> Cube:
    """The cube with wavelengths that cover the camera's. If the camera has none, it sees the cube's whole range."""
    if camera.wavelengths is None:
        return Cube(cube.data, np.linspace(400, 700, cube.bands))
    with naming(name):
        corner = Cube(cube.data[:1, :1], cube.wavelengths).resample(camera.wavelengths)
    return Cube(cube.data, corner.wavelengths) if cube.wavelengths is None else cube


def _through_real_rig(optics: Optics, truth: Tensor, rng: Generator) -> Tensor:
    """With what the model leaves out of CASSI: a mask that is softer and slightly off, and light between the bands."""

    def taps(centre: float, width: float) -> Tensor:
        return torch.from_numpy(-0.5 * ((np.arange(-2, 3) - centre) / width) ** 2).softmax(0).to(truth)

    def blurred(maps: Tensor, kernel: Tensor) -> Tensor:
        padded = F.pad(maps, (2, 2, len(kernel) // 2, len(kernel) // 2), mode="replicate")
        return F.conv2d(padded.transpose(0, 1), kernel[None, None]).transpose(0, 1)

    down, across = (taps(rng.normal(0, 0.35), rng.uniform(0.35, 0.9)) for _ in range(2))
    mask = torch.lerp(blurred(optics.mask, down.outer(across)), optics.mask.mean(), 0.3 * rng.random() ** 2)
    frame = Optics(mask, optics.shifts).forward(truth).transpose(0, 1)
    return blurred(frame, taps(0, 0.1 + 0.35 * optics.spread / optics.bands)[None]).transpose(0, 1)
