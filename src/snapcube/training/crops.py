"""Random crops of the training scenes, which stay on the training device."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from snapcube.cube import Cube, interpolation
from snapcube.physics.narrow_spectra import peaky_lamps, sharp_spectra
from snapcube.physics.spectra import band_positions
from snapcube.physics.tensors import upload
from snapcube.training.sampler import Sampler

_CELL = 16  # pixels
_PEAKY_SHARE = 0.06  # of crops, which are under a peaky lamp
_MATERIALS = 3  # that get a sharp spectrum, in such a crop
_MATERIAL_ANGLES = (0.08, 0.3)  # radians between spectra that still count as one material
_BLACK = 0.01  # a spectrum this faint is of no material


class Scenes:
    """Scenes with the same wavelengths, in half precision, and where they have detail, to draw crops there.

    All pixels lie in one table, so that one look-up cuts a whole batch.
    """

    def __init__(self, cubes: Sequence[Cube], device: torch.device) -> None:
        self.wavelengths = np.asarray(cubes[0].wavelengths)
        shapes = np.array([cube.data.shape[:2] for cube in cubes])
        starts = np.r_[0, shapes.prod(1).cumsum()]
        self.pixels = torch.empty(starts[-1], cubes[0].bands, dtype=torch.half, device=device)
        details = []
        for cube, start, stop in zip(cubes, starts, starts[1:], strict=False):
            scene = torch.tensor(cube.data, device=device).div_(max(cube.data.max(), 1))
            self.pixels[start:stop] = scene.flatten(0, 1)
            details.append(_detail(scene))
        cells = np.array([(i, *cell) for i, detail in enumerate(details) for cell in np.ndindex(detail.shape)])
        odds = np.concatenate([detail.ravel() for detail in details]).cumsum(dtype=np.float64)
        self.shapes, self.starts, self.cells, self.odds = (
            upload(array, device) for array in (shapes, starts, cells, odds / odds[-1])
        )

    def crops(
        self, count: int, size: tuple[int, int], places: Callable[[], np.ndarray], sampler: Sampler, augment: bool
    ) -> Tensor:
        """Count x rows x columns x bands, flipped and turned at random, each at the wavelengths that `places` gives.

        Augmented crops are also rescaled, lit by another lamp, and have their spectra moved or reversed.
        """
        rng = sampler.rng
        rescaled = rng.binomial(count, 0.35 * augment)
        parts = [self._cut(count - rescaled, size, sampler, augment)]
        if rescaled:
            zoom = np.exp(rng.uniform(-0.3, 0.6))
            part = self._cut(rescaled, (round(size[0] * zoom), round(size[1] * zoom)), sampler, augment)
            parts.append(F.interpolate(part.movedim(3, 1), size, mode="bicubic").movedim(1, 3).clamp(min=0))
        altering = rng if augment else None
        spectra = sampler.rows(
            count, lambda n: _resampling(self.wavelengths, np.array([places() for _ in range(n)]), altering)
        )
        return (torch.cat(parts).flatten(1, 2) @ spectra).unflatten(1, size)

    def _cut(self, count: int, size: tuple[int, int], sampler: Sampler, by_detail: bool) -> Tensor:
        odds = sampler.uniform(count)
        cells = self.cells[torch.searchsorted(self.odds, odds) if by_detail else sampler.among(len(self.cells), count)]
        centres, shapes = (cells[:, 1:] + sampler.uniform(count, 2)) * _CELL, self.shapes[cells[:, 0]]
        strides, turn = F.pad(shapes[:, 1:], (0, 1), value=1), sampler.uniform(count, 1) < 0.5
        centres, shapes, strides = (
            torch.where(turn, pair.flip(1), pair).T[..., None] for pair in (centres, shapes, strides)
        )
        down, across = (_span(centres[a], size[a], shapes[a], sampler) * strides[a] for a in (0, 1))
        return F.embedding((down + self.starts[cells[:, :1]])[:, :, None] + across[:, None], self.pixels).float()


def add_narrow_features(crops: Tensor, wavelengths: np.ndarray, sampler: Sampler, share: float = 0.1) -> None:
    """In place, give the first `share` of count x rows x columns x bands sharp spectra, and the next a peaky lamp."""
    rng, positions = sampler.rng, band_positions(wavelengths, len(wavelengths))
    sharp, peaky, _ = rng.multinomial(len(crops), [share, _PEAKY_SHARE, 1 - share - _PEAKY_SHARE])
    if sharp:
        gains = sampler.rows(sharp * _MATERIALS, lambda n: _brightened(sharp_spectra(positions, n, rng)))
        shares = _materials(crops[:sharp].flatten(1, 2), sampler)
        crops[:sharp] *= (shares @ (gains.view(sharp, _MATERIALS, -1) - 1)).add_(1).view_as(crops[:sharp])
    if peaky:
        lamps = sampler.rows(peaky, lambda n: _brightened(peaky_lamps(positions, n, rng)))
        crops[sharp : sharp + peaky] *= lamps[:, None, None]


def _materials(spectra: Tensor, sampler: Sampler) -> Tensor:
    """Count x pixels x materials: how far each pixel has the colour of a random one. Its shares add up to 1 at most."""
    count, pixels, bands = spectra.shape
    colours = F.normalize(spectra, dim=2, eps=_BLACK)
    chosen = sampler.among(pixels, count, _MATERIALS, 1).expand(-1, -1, bands)
    reach = sampler.rows(count, lambda n: 1 - np.cos(sampler.rng.uniform(*_MATERIAL_ANGLES, (n, 1, _MATERIALS))))
    distances = (1 - colours @ colours.gather(1, chosen).mT) / reach
    return F.pad(5 * (1 - distances), (0, 1)).softmax(2)[..., :_MATERIALS]  # the last share is of no material


def _brightened(gains: np.ndarray) -> np.ndarray:
    """Half-way, in ratio, from a peak of 1 to a mean of 1, so that a line is neither faint nor blinding."""
    return gains / np.sqrt(gains.mean(-1, keepdims=True))


def _span(centres: Tensor, size: int, lengths: Tensor, sampler: Sampler) -> Tensor:
    """For each crop the `size` pixels of an axis, forwards or backwards. A scene that is too short is mirrored."""
    starts, steps = (
        (centres - size / 2).long().minimum(lengths - size).clamp(min=0),
        torch.arange(size, device=centres.device),
    )
    pixels = (starts + torch.where(sampler.uniform(len(starts), 1) < 0.5, size - 1 - steps, steps)) % (2 * lengths)
    return pixels.minimum(2 * lengths - 1 - pixels)


def _detail(scene: Tensor) -> np.ndarray:
    grey = scene.mean(2)[None]
    contrast = (grey - F.avg_pool2d(grey, 5, 1, 2, count_include_pad=False)).square()
    cells = F.avg_pool2d(contrast, min(_CELL, *scene.shape[:2]))
    return (F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)[0] ** 0.35 + 1e-9).cpu().numpy()


def _resampling(known: np.ndarray, places: np.ndarray, rng: Generator | None) -> np.ndarray:
    """For each row of `places`, the known x places matrix that resamples spectra, and with `rng` also alters them."""
    lamps, each = np.ones_like(places), (len(places), 1)
    if rng:
        position = band_positions(places[0], places.shape[1])
        lamps = np.exp(sum(rng.normal(0, 0.22 / wave, each) * np.cos(np.pi * wave * position) for wave in (1, 2, 3)))
        # The peaks of an LED or a fluorescent tube, and the soft edges of a band-pass filter.
        peaks = 0.5 + np.exp(-(((position - rng.random((2, *each))) / rng.uniform(0.04, 0.15, each)) ** 2)).sum(0)
        edges = (0.15 + np.minimum(position, 1 - position) / rng.uniform(0.05, 0.25, each)).clip(max=1)
        lamps *= np.where(rng.random(each) < 0.08, peaks, 1) * np.where(rng.random(each) < 0.08, edges, 1)
        places = np.where(rng.random(each) < 0.12, places.min() + places.max() - places, places)
        places = places + np.ptp(known) * rng.normal(0, 0.03, each)
    return (interpolation(known, places) * lamps).swapaxes(0, 1)
