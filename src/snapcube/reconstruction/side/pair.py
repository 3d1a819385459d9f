"""A cube and its side picture, from registration to the fused cube."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, product
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapcube.camera import Camera
from snapcube.camera.side import SideCamera, SideFit
from snapcube.errors import SnapcubeError
from snapcube.methods.tiling import Tile, tiles
from snapcube.physics.measurement import Measurement, robust_exposure
from snapcube.physics.spectra import RANK, band_positions, smooth_basis
from snapcube.physics.tensors import as_batch, as_tensor
from snapcube.reconstruction.side.fusion import Fusion, Spectra
from snapcube.reconstruction.side.photometry import Photometry, fit_photometry
from snapcube.reconstruction.side.picture import LEAST_SIDE, Picture, binned, decoded, encoded, scaled, softening
from snapcube.reconstruction.side.registration import locate, match

_CELLS = 64  # along a side of the scene, for its statistics. Photometry takes them 2 x 2 at a time.
_FEWEST_CELLS = 32  # of those, that the picture must cover
_SMOOTH_SHARE, _DIM = 0.03, 0.3  # of the basis: smooth spectra's share, and the brightness below which cells count less
_GAMMAS = 1.1, 1.25, 1.43, 1.67, 2.0, 2.2, 2.5  # of cameras that are neither linear nor sRGB
_UNUSUAL, _RARE = 1.15, 1.3  # how many times better the less likely of those two must fit, and one of these
_MOST_STEPS, _SAMPLED_TILES = 8, 8  # of registration against the frame
_SETTLED, _FARTHEST = 0.03, 3  # pixels that such a step may move a corner
_TRUSTED, _STALE = 0.9, 0.25  # a stored transform is dropped below this mean trust, if a step moves this many pixels
_TILE_PIXELS, _MARGIN = 2**17, 16


class _View(NamedTuple):
    """The picture on the turned cube's pixels."""

    transform: np.ndarray
    gamma: float | None
    values: np.ndarray
    valid: np.ndarray
    photometry: Photometry


def fuse(cube: Tensor, picture: Any, camera: Camera, measurement: Measurement) -> SideFit:
    """Improve a turned cube on the CPU, in place."""
    if min(cube.shape[:2]) < LEAST_SIDE:
        raise SnapcubeError(f"a side picture needs a cube of at least {LEAST_SIDE} x {LEAST_SIDE} pixels")
    pair, stored = _Pair(cube, Picture.of(picture), camera, measurement), (camera.side or SideCamera()).transform
    (rows, columns, _), (height, width, _) = camera.cube_shape, pair.picture.pixels.shape
    guess = (scaled(width / columns, height / rows) if stored is None else np.vstack([stored, [0, 0, 1]])) @ pair.turn
    if stored is not None and (view := pair.view(guess)):
        # A picture that is little trusted may only be out of place.
        first = next(fusions := pair.fusions(view, pair.tiles))
        if first[1].trust.sum() >= _TRUSTED * first[1].valid.sum() or pair.step([first])[1] < _STALE:
            return pair.fused(view, chain([first], fusions), registered=False)
        del view, first, fusions
    if (view := pair.register(guess)) is None:
        raise SnapcubeError("the side picture does not show this frame's scene, or shows too little of it")
    return pair.fused(view, pair.fusions(view, pair.tiles), registered=True)


class _Pair:
    def __init__(self, cube: Tensor, picture: Picture, camera: Camera, measurement: Measurement) -> None:
        self.cube, self.picture, self.camera, self.turn = cube, picture, camera, _turn(camera)
        self.shape = rows, columns = cube.shape[0], cube.shape[1]
        self.tiles = tiles(rows, columns, _TILE_PIXELS, _MARGIN, camera.physics.whole_rows)
        Random(0).shuffle(self.tiles)  # so that the first are a fair sample
        self.cell = max(min(round((rows * columns) ** 0.5 / _CELLS), min(rows, columns) // 8), 1)
        cells = _means(cube, self.cell)
        self.unit = unit = float(robust_exposure(cells.mean(2)))
        self.measurement = measurement._replace(frame=measurement.frame / unit, noise=measurement.noise / unit)
        self.cells = cells / unit
        self.smooth = smooth_basis(band_positions(camera.wavelengths, camera.bands), camera.bands)
        self.basis = _principal_spectra(self.cells.flatten(0, 1), self.smooth)
        side = camera.side or SideCamera()
        self.nominal = as_tensor(side.curves(picture.pixels.shape[2], camera.wavelengths, camera.bands))

    def view(self, transform: np.ndarray) -> _View | None:
        """In the encoding that fits best, or None if it does not match. 8 bits are likely to be sRGB."""
        usual, other = (None, 1.0) if self.picture.pixels.dtype == np.uint8 else (1.0, None)
        odds = {usual: 1, other: _UNUSUAL} | dict.fromkeys(_GAMMAS, _RARE)
        gammas = list(odds)
        while view := self._decoded(transform, gammas):
            if not (best := int((view.photometry.errors * torch.tensor([odds[one] for one in gammas])).argmin())):
                break
            gammas, view = [gammas[best], *gammas[1:best], *gammas[best + 1 :]], None
        return view

    def _decoded(self, transform: np.ndarray, gammas: list[float | None]) -> _View | None:
        """In the first of these encodings. The others are judged roughly, from its cells."""
        values, valid = replace(self.picture, gamma=gammas[0]).seen(transform, self.shape)
        cells, inside = binned(values, self.cell), binned(valid.view(np.uint8) * np.uint8(255), self.cell) == 255
        whole = _means(as_tensor(inside[..., None]), 2)[..., 0] == 1
        grey = (self.cells @ self.nominal.mean(0)).numpy()
        if whole.sum() < _FEWEST_CELLS or match(grey, cells.mean(2), inside) <= 0:
            return None
        stored = encoded(cells, gammas[0])
        pictures = [binned(one, 2) for one in (cells, *(decoded(stored, gamma) for gamma in gammas[1:]))]
        fit = fit_photometry(_means(self.cells, 2), as_tensor(np.array(pictures)), whole, self.basis, self.nominal)
        return _View(transform, gammas[0], values, valid, fit)

    def register(self, guess: np.ndarray) -> _View | None:
        """Against the cube, and then by Gauss-Newton steps against the frame, which lacks the cube's errors."""
        transform = locate((self.cube @ (self.nominal.mean(0) / self.unit)).numpy(), self.picture, guess)
        for remaining in reversed(range(_MOST_STEPS)):
            if transform is None or (view := self.view(transform)) is None:
                return None
            step, length = self.step(self.fusions(view, self.tiles[:_SAMPLED_TILES]))
            if not (remaining and _SETTLED < length < _FARTHEST):
                break
            transform, view = transform @ step, None
        return view

    def step(self, fusions: Iterable[tuple[Tile, Fusion]]) -> tuple[np.ndarray, float]:
        """The move of the picture that fits the frame better, and how far it takes any corner of these tiles."""
        normal, corners = np.zeros((6, 7)), []
        for (rows, columns), fusion in fusions:
            normal += fusion.drift(rows.seen.start, columns.seen.start).numpy()
            corners += list(product((columns.seen.start, columns.seen.stop), (rows.seen.start, rows.seen.stop), [1]))
        move = np.linalg.lstsq(normal[:, :6], normal[:, 6], rcond=1e-14)[0].reshape(2, 3)
        return np.eye(3) + np.vstack([move, [0, 0, 0]]), float(np.abs(move @ np.transpose(corners)).max())

    def fused(self, view: _View, fusions: Iterable[tuple[Tile, Fusion]], registered: bool) -> SideFit:
        used = 0.0
        for (rows, columns), fusion in fusions:
            change, trust = (part[0, :, rows.inner, columns.inner] for part in (fusion(), fusion.trust))
            self.cube[rows.kept, columns.kept].add_(change.permute(1, 2, 0), alpha=self.unit)
            used += float(trust.sum()) / view.valid.size
        return SideFit((view.transform @ np.linalg.inv(self.turn))[:2], registered, view.gamma, used)

    def fusions(self, view: _View, chosen: list[Tile]) -> Iterator[tuple[Tile, Fusion]]:
        camera, (responses, black, vignetting, _) = self.camera, view.photometry
        gains, response = responses.abs().sum(1) + 1e-30, camera.spectral_response
        left_out = None if response is None else as_tensor(response)
        spectra = Spectra(
            self.basis, responses / gains[:, None], self.smooth, left_out, softening(view.transform, self.shape)
        )
        for tile in chosen:
            seen = rows, columns = tile.rows.seen, tile.columns.seen
            cube, valid = as_batch(self.cube[seen] / self.unit), as_batch(view.valid[seen])
            down, across = (
                _tents(part, count, 2 * self.cell) for part, count in zip(seen, vignetting.shape[2:], strict=True)
            )
            picture = as_batch((as_tensor(view.values[seen]) - black) / gains).div_(down @ vignetting @ across.T)
            frame = self.measurement.cut(rows, slice(columns.start, columns.stop + camera.spread))
            yield tile, Fusion(spectra, cube, picture, valid, camera.tile(*seen), frame)


def _means(cube: Tensor, side: int) -> Tensor:
    """Of whole squares of this side."""
    rows, columns = (length // side * side for length in cube.shape[:2])
    return cube[:rows, :columns].unflatten(0, (-1, side)).mean(1).unflatten(1, (-1, side)).mean(2)


def _tents(pixels: slice, count: int, side: int) -> Tensor:
    """Pixels x count: the weights that interpolate between cells of this side."""
    places = ((torch.arange(pixels.start, pixels.stop) + 0.5) / side - 0.5).clamp(0, count - 1)
    return (1 - (places[:, None] - torch.arange(count)).abs()).clamp(min=0)


def _principal_spectra(spectra: Tensor, smooth: Tensor) -> Tensor:
    """Bands x K, with mean squares of 1: the principal components of the scene's spectra and of smooth ones."""
    spectra = spectra / (spectra.mean(1, keepdim=True).abs() + _DIM)
    prior = smooth * torch.arange(1.0, len(smooth) + 1) ** -3 @ smooth.T
    vectors = torch.linalg.eigh(spectra.T @ spectra / len(spectra) + _SMOOTH_SHARE * prior)[1]
    return vectors.flip(1)[:, :RANK] * len(smooth) ** 0.5


def _turn(camera: Camera) -> np.ndarray:
    """The transform from the turned cube to the cube."""
    rows, columns = map(camera.turned, np.broadcast_arrays(*np.indices(camera.cube_shape[:2], sparse=True)))
    lines = ([at[0, 1] - at[0, 0], at[1, 0] - at[0, 0], at[0, 0]] for at in (columns, rows))
    return np.array([*lines, [0, 0, 1]], float)
