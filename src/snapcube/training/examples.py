"""Training batches: crops of scenes, photographed by the camera or by random ones of its kind."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.files.stored import naming
from snapcube.methods.network import Network
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.scenes import dead_leaves
from snapcube.physics.tensors import upload
from snapcube.training.crops import Scenes, add_narrow_features
from snapcube.training.imperfections import photograph
from snapcube.training.recipe import Recipe

_BANDS = (8, 64)  # of random cameras
_GENERATED_SCENES = 48
_RANDOM_MASKS = 8  # in a batch, at most


class Batch(NamedTuple):
    optics: Optics  # with a mask for each crop
    measurement: Measurement
    truth: Tensor


class Examples:
    """A batch depends on its random generator alone, so a resumed run goes on as an unbroken one would.

    Drawing one takes the same few calls whatever its size, and never waits for the device.
    """

    def __init__(
        self, cubes: Mapping[str, Cube], camera: Camera, network: Network, recipe: Recipe, device: torch.device
    ) -> None:
        self.camera, self.network, self.recipe, self.device = camera, network, recipe, device
        response = camera.spectral_response
        self.response = None if response is None else upload(response / response.max(), device)[:, None, None]
        self.mask = camera.tile().mask[0].detach().movedim(0, 2).to(device)
        alike = defaultdict(list)
        for name, cube in cubes.items():
            placed = _placed(name, cube, camera)
            alike[tuple(np.asarray(placed.wavelengths))].append(placed)
        known = np.concatenate([_wavelengths(camera), *alike])
        self.spectrum = (known.min(), known.max())
        self.sources = [Scenes(group, device) for group in alike.values()]
        self.shares = [(1 - recipe.procedural) * len(group) / len(cubes) for group in alike.values()]
        if recipe.procedural or not cubes:
            rng, wavelengths = np.random.default_rng(recipe.seed), np.linspace(*self.spectrum, 40)
            generated = [dead_leaves(256, 256, wavelengths, rng) for _ in range(_GENERATED_SCENES)]
            self.sources.append(Scenes(generated, device))
            self.shares.append(1 - sum(self.shares))

    def draw(self, rng: Generator) -> Batch:
        other = rng.random() < self.recipe.other_cameras
        optics = self._other_cameras(rng) if other else self._parts_of_camera(rng)
        truth = self._scenes((optics.mask.shape[2], optics.mask.shape[3]), np.asarray(optics.wavelengths), rng)
        truth = truth if other or self.response is None else truth * self.response
        return Batch(optics, photograph(optics, truth, self.recipe, rng), truth)

    def _parts_of_camera(self, rng: Generator) -> Optics:
        recipe, mask = self.recipe, self.mask
        trimmed = int(rng.integers(self.network.cell)) * (rng.random() < 0.15)  # so that it learns its padding
        rows, columns = min(recipe.rows, mask.shape[0]), min(recipe.columns - trimmed, mask.shape[1])
        corners = rng.integers((mask.shape[0] - rows + 1, mask.shape[1] - columns + 1), size=(recipe.batch, 2))
        masks = torch.stack([mask[top : top + rows, left : left + columns] for top, left in corners.tolist()])
        if recipe.other_cameras:  # the network is to learn this kind of mask, not this one
            masks = masks.flip([axis for axis in (1, 2) if rng.random() < 0.5])
        return self.camera.physics(masks.movedim(3, 1), self.camera.shifts, _wavelengths(self.camera))

    def _other_cameras(self, rng: Generator) -> Optics:
        """Several masks, behind the camera's own bands and prism or, if the network takes any, behind random ones."""
        recipe, physics = self.recipe, self.camera.physics
        wavelengths, shifts = _wavelengths(self.camera), self.camera.shifts
        if self.network.any_bands and rng.random() < 0.8:
            wavelengths = _random_wavelengths(self.spectrum, rng)
            shifts = physics.random_shifts(len(wavelengths), rng)
        count = min(recipe.batch, _RANDOM_MASKS)
        masks = np.array([physics.random_mask(recipe.rows, recipe.columns, wavelengths, rng) for _ in range(count)])
        repeated = upload(masks, self.device)[torch.arange(recipe.batch, device=self.device) % count]
        return physics(repeated.movedim(3, 1), shifts, wavelengths)

    def _scenes(self, size: tuple[int, int], wavelengths: np.ndarray, rng: Generator) -> Tensor:
        recipe = self.recipe
        counts = rng.multinomial(recipe.batch, self.shares).tolist()
        crops = [
            source.crops(count, size, wavelengths, rng, recipe.augment).movedim(1, 3)
            for source, count in zip(self.sources, counts, strict=True)
            if count
        ]
        scenes = torch.cat(crops)[upload(rng.permutation(recipe.batch), self.device)]
        if recipe.augment:
            add_narrow_features(scenes, wavelengths, rng.spawn(1)[0])  # which leaves the other draws as they are
            scenes = _blended(scenes, rng)
        return scenes.movedim(3, 1)


def _blended(scenes: Tensor, rng: Generator) -> Tensor:
    """Some scenes with their neighbour added, or beyond a straight edge. All are brought nearer to one brightness."""
    count, rows, columns, _ = scenes.shape
    choice, angle = rng.random(count), rng.uniform(0, 2 * np.pi, count)
    slopes = np.array([np.sin(angle), np.cos(angle)]) / rng.uniform(0.3, 1, count)
    centre = (slopes * rng.uniform(0.2, 0.8, (2, count)) * [[rows], [columns]]).sum(0)
    added, beyond = (choice < 0.1) * rng.uniform(0.2, 1, count), choice > 0.85
    settings = np.array([*slopes, centre, added, beyond, rng.uniform(0.5, 2, count)])
    slope_down, slope_across, offset, share, split, gain = upload(settings[..., None, None, None], scenes.device)
    down, across = (torch.arange(length, device=scenes.device)[:, None] for length in (rows, columns))
    edge = (down[:, None] * slope_down + across * slope_across - offset).sigmoid() * split
    scenes = (scenes * (1 - edge)).addcmul_(scenes.roll(1, 0), edge * gain + share)
    return scenes.mul_((0.2 / (scenes.mean((1, 2, 3), keepdim=True) + 0.02)) ** 0.6)


def _random_wavelengths(spectrum: tuple[float, float], rng: Generator) -> np.ndarray:
    """Bands that cover at least a third of `spectrum`, the least and greatest wavelength."""
    width = spectrum[1] - spectrum[0]
    span = rng.uniform(width / 3, width) if rng.random() < 0.7 else width
    start = spectrum[0] + rng.uniform(0, width - span)
    bands = int(np.clip(rng.triangular(0, 20, _BANDS[1] + 8), *_BANDS))  # the ends are not rare
    return start + span * np.linspace(0, 1, bands) ** rng.choice([1, rng.uniform(1, 1.3)])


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
