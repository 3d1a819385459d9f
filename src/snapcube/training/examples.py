"""Training batches: crops of scenes, photographed by the camera or by random ones of its kind."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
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
from snapcube.training.sampler import Sampler

_BANDS = (8, 64)  # of random cameras
_GENERATED_SCENES = 48
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill 0 to 1 evenly, so even a few setups have their share of missing pixels
_RANDOM_MASKS = 8  # that a step needs, at most


class Setup(NamedTuple):
    """Seeds all that the host chooses for a batch: its shapes, its bands and prism, and its `Sampler`'s banks."""

    process: int
    number: int
    other: bool  # whether its cameras are random ones
    spare: int


class Batch(NamedTuple):
    optics: Optics  # with a mask for each crop
    measurement: Measurement
    truth: Tensor


class Examples:
    """A batch depends on its setup and on PyTorch's seed alone, so a resumed run goes on as an unbroken one would.

    Drawing one takes the same few calls whatever its size, and never waits for the device.
    """

    def __init__(
        self, cubes: Mapping[str, Cube], camera: Camera, network: Network, recipe: Recipe, device: torch.device
    ) -> None:
        self.camera, self.network, self.recipe, self.device = camera, network, recipe, device
        response = camera.spectral_response
        self.response = None if response is None else upload(response / response.max(), device)[:, None, None]
        self.optics = camera.tile()
        self.mask = self.optics.mask[0].detach().movedim(0, 2).to(device)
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

    def draw(self, setup: Setup) -> Batch:
        recipe, own, other = self.recipe, _wavelengths(self.camera), setup.other
        sampler = Sampler(np.random.default_rng([recipe.seed, *setup]), self.device, setup.spare)
        missing = (setup.number + 1) * _GOLDEN % 1 < recipe.imperfect / 4
        any_bands = other and self.network.any_bands and sampler.rng.random() < 0.8
        positions = _random_positions(sampler.rng) if any_bands else None

        def places() -> np.ndarray:
            """A network knows only where the bands lie in their range, so each crop may have its own range."""
            return own if positions is None else _random_range(self.spectrum, positions, sampler.rng)

        optics = self._other_cameras(places(), sampler) if other else self._parts_of_camera(sampler)
        optics = optics if any_bands else replace(optics, shifts=self.camera.shifts)
        truth = self._scenes((optics.mask.shape[2], optics.mask.shape[3]), places, sampler)
        truth = truth if other or self.response is None else truth * self.response
        return Batch(optics, photograph(optics, truth, recipe, sampler, missing), truth)

    def _parts_of_camera(self, sampler: Sampler) -> Optics:
        recipe, mask, rng = self.recipe, self.mask, sampler.rng
        trimmed = int(rng.integers(self.network.cell)) * (rng.random() < 0.15)  # so that it learns its padding

        def span(size: int, length: int) -> Tensor:
            size = min(size, length)
            pixels = sampler.among(length - size + 1, recipe.batch, 1) + torch.arange(size, device=self.device)
            # Beside other cameras, the network is to learn this kind of mask, and not this one.
            return torch.where(
                sampler.uniform(recipe.batch, 1) < 0.5 * bool(recipe.other_cameras), pixels.flip(1), pixels
            )

        down, across = span(recipe.rows, mask.shape[0]), span(recipe.columns - trimmed, mask.shape[1])
        masks = mask[down[:, :, None], across[:, None]]
        return replace(self.optics, mask=masks.movedim(3, 1), wavelengths=_wavelengths(self.camera))

    def _other_cameras(self, wavelengths: np.ndarray, sampler: Sampler) -> Optics:
        recipe = self.recipe
        count = min(recipe.batch, _RANDOM_MASKS) * sampler.spare
        bank = self.camera.physics.random(count, recipe.rows, recipe.columns, wavelengths, sampler.rng)
        chosen = sampler.order(max(count, recipe.batch))[: recipe.batch] % count
        masks = upload(bank.mask.movedim(1, 3), self.device)[chosen].movedim(3, 1)
        return bank.with_mask(masks).repeated_over(recipe.rows, recipe.columns)

    def _scenes(self, size: tuple[int, int], places: Callable[[], np.ndarray], sampler: Sampler) -> Tensor:
        recipe = self.recipe
        counts = sampler.rng.multinomial(recipe.batch, self.shares).tolist()
        crops = [
            source.crops(count, size, places, sampler, recipe.augment)
            for source, count in zip(self.sources, counts, strict=True)
            if count
        ]
        scenes = torch.cat(crops)[sampler.order(recipe.batch)]
        if recipe.augment:
            add_narrow_features(scenes, places(), sampler, recipe.sharp)
            scenes = _blended(scenes, sampler)
        return scenes.movedim(3, 1)


def _blended(scenes: Tensor, sampler: Sampler) -> Tensor:
    """Some scenes with their neighbour added, or beyond a straight edge. All are brought nearer to one brightness."""
    rng, (rows, columns) = sampler.rng, scenes.shape[1:3]

    def settings(count: int) -> np.ndarray:
        choice, angle = rng.random(count), rng.uniform(0, 2 * np.pi, count)
        slopes = np.array([np.sin(angle), np.cos(angle)]) / rng.uniform(0.3, 1, count)
        centre = (slopes * rng.uniform(0.2, 0.8, (2, count)) * [[rows], [columns]]).sum(0)
        added, beyond = (choice < 0.1) * rng.uniform(0.2, 1, count), choice > 0.85
        return np.stack([*slopes, centre, added, beyond, rng.uniform(0.5, 2, count)], 1)

    slope_down, slope_across, offset, share, split, gain = sampler.rows(len(scenes), settings).T[..., None, None, None]
    down, across = (torch.arange(length, device=scenes.device)[:, None] for length in (rows, columns))
    edge = (down[:, None] * slope_down + across * slope_across - offset).sigmoid() * split
    scenes = (scenes * (1 - edge)).addcmul_(scenes.roll(1, 0), edge * gain + share)
    return scenes.mul_((0.2 / (scenes.mean((1, 2, 3), keepdim=True) + 0.02)) ** 0.6)


def _random_positions(rng: Generator) -> np.ndarray:
    """Of a random camera's bands in its range, from 0 to 1."""
    bands = int(np.clip(rng.triangular(0, 20, _BANDS[1] + 8), *_BANDS))  # the ends are not rare
    return np.linspace(0, 1, bands) ** rng.choice([1, rng.uniform(1, 1.3)])


def _random_range(spectrum: tuple[float, float], positions: np.ndarray, rng: Generator) -> np.ndarray:
    """Wavelengths that cover at least a third of `spectrum`, the least and greatest wavelength."""
    width = spectrum[1] - spectrum[0]
    span = rng.uniform(width / 3, width) if rng.random() < 0.7 else width
    return spectrum[0] + rng.uniform(0, width - span) + span * positions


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
