"""A cube and its side picture, from registration to the fused cube."""

from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.camera import Camera
from snapcube.camera.side import SideCamera, SideFit
from snapcube.errors import SnapcubeError
from snapcube.methods.tiling import tiles
from snapcube.physics.maps import mix
from snapcube.physics.measurement import Measurement, robust_exposure
from snapcube.physics.spectra import RANK, band_positions, smooth_basis
from snapcube.physics.tensors import as_batch, as_tensor
from snapcube.reconstruction.side.fusion import Fusion
from snapcube.reconstruction.side.photometry import Photometry, fit_photometry
from snapcube.reconstruction.side.picture import LEAST_SIDE, Picture, binned, from_srgb, scaled
from snapcube.reconstruction.side.registration import locate, match, refinement

_CELLS, _FEWEST_CELLS = 64, 50  # along a side, for photometry; and in all, that the picture must cover
_SMOOTH_SHARE = 0.03  # of the basis's second moments, beside the scene's own
_CLEARLY = 0.85  # the misfit of the less likely encoding, over the other's, at which it is taken
_WHOLE = 0.1  # pixels: a transform this near to whole steps is rounded, which spares interpolation
_TILE_PIXELS, _MARGIN = 2**17, 16


class _View(NamedTuple):
    """The picture on the cube's pixels."""

    picture: Picture
    transform: np.ndarray
    values: np.ndarray
    valid: np.ndarray
    photometry: Photometry


def fuse(cube: Tensor, picture: Any, camera: Camera, measurement: Measurement) -> SideFit:
    """Improve a turned cube on the CPU, in place."""
    if min(cube.shape[:2]) < LEAST_SIDE:
        raise SnapcubeError(f"a side picture needs a cube of at least {LEAST_SIDE} x {LEAST_SIDE} pixels")
    return _Pair(cube, Picture.of(picture), camera).fuse(measurement)


class _Pair:
    def __init__(self, cube: Tensor, picture: Picture, camera: Camera) -> None:
        self.cube, self.camera, self.side = cube, camera, camera.side or SideCamera()
        self.shape = rows, columns = cube.shape[0], cube.shape[1]
        self.cell = max(min(round((rows * columns) ** 0.5 / _CELLS), min(rows, columns) // 8), 1)
        cells = F.avg_pool2d(as_batch(cube), self.cell)
        self.unit = float(robust_exposure(cells.mean(1)))
        self.cells = cells[0].permute(1, 2, 0) / self.unit
        self.smooth = smooth_basis(band_positions(camera.wavelengths, camera.bands), camera.bands)
        self.basis = _principal_spectra(self.cells.flatten(0, 1), self.smooth)
        self.nominal = as_tensor(self.side.curves(picture.pixels.shape[2], camera.wavelengths, camera.bands))
        self.turn = _turn(camera)
        stored = None if self.side.transform is None else np.vstack([self.side.transform, [0, 0, 1]]) @ self.turn
        view = None if stored is None else self._view(picture, stored)
        self.registered, view = view is None, view or self._register(picture)
        if view is None:
            raise SnapcubeError("the side picture does not show this frame's scene, or shows too little of it")
        self.view = view

    def fuse(self, measurement: Measurement) -> SideFit:
        camera, view, unit = self.camera, self.view, self.unit
        responses, black, vignetting, _ = view.photometry
        gains = responses.abs().sum(1) + 1e-30
        responses, response = responses / gains[:, None], camera.spectral_response
        fusion = Fusion(self.basis, self.smooth, responses, None if response is None else as_tensor(response))
        shading = cv2.resize(vignetting, self.shape[::-1])
        measurement, used = measurement._replace(frame=measurement.frame / unit, noise=measurement.noise / unit), 0.0
        for rows, columns in tiles(*self.shape, _TILE_PIXELS, _MARGIN, camera.physics.whole_rows):
            seen, inner = (rows.seen, columns.seen), (0, slice(None), rows.inner, columns.inner)
            cube, valid = as_batch(self.cube[seen] / unit), as_batch(view.valid[seen])
            picture = as_batch((as_tensor(view.values[seen]) - black) / gains) / as_batch(shading[seen])
            frame = measurement.cut(rows.seen, slice(columns.seen.start, columns.seen.stop + camera.spread))
            change, trust = fusion(cube, (picture - mix(responses, cube)) * valid, valid, camera.tile(*seen), frame)
            self.cube[rows.kept, columns.kept].add_(change[inner].permute(1, 2, 0), alpha=unit)
            used += float(trust[inner].sum()) / shading.size
        transform = (view.transform @ np.linalg.inv(self.turn))[:2]
        return SideFit(transform, self.registered, view.picture.srgb, used)

    def _register(self, picture: Picture) -> _View | None:
        (rows, columns, _), (height, width, _) = self.camera.cube_shape, picture.pixels.shape
        grey = (self.cube @ (self.nominal.mean(0) / self.unit)).numpy()
        transform = locate(grey, picture, scaled(width / columns, height / rows) @ self.turn)
        if transform is None:
            return None
        for _ in range(2):
            if (view := self._view(picture, transform)) is None:
                return None
            responses, black, vignetting, _ = view.photometry
            expected = (self.cube @ (responses.mean(0) / self.unit)).numpy() * cv2.resize(vignetting, self.shape[::-1])
            seen = (torch.from_numpy(view.values).mean(2) - black.mean()).numpy()
            transform = transform @ refinement(expected, seen, view.valid)
            del view, expected, seen
        corners = np.array([[0, self.shape[1], 0, self.shape[1]], [0, 0, self.shape[0], self.shape[0]], [1] * 4])
        whole = np.abs((transform - transform.round()) @ corners).mean(1).max() < _WHOLE
        return self._view(picture, transform.round() if whole else transform)

    def _view(self, picture: Picture, transform: np.ndarray) -> _View | None:
        """None if it does not match. Whether it is sRGB is told by which fits better; with 8 bits that is likelier."""
        values, valid = picture.seen(transform, self.shape)
        cells, inside = self._cells(values, valid)
        if inside.sum() < _FEWEST_CELLS or match(self._grey(), cells.mean(2), inside) <= 0:
            return None
        fit, decoded = self._fit(cells, inside), self._fit(from_srgb(cells), inside)
        if decoded.misfit < fit.misfit * _CLEARLY ** (-1 if picture.pixels.dtype == np.uint8 else 1):
            del values
            picture = replace(picture, srgb=True)
            values, valid = picture.seen(transform, self.shape)
            fit = self._fit(*self._cells(values, valid))
        return _View(picture, transform, values, valid, fit)

    def _grey(self) -> np.ndarray:
        return (self.cells @ self.nominal.mean(0)).numpy()

    def _cells(self, values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return binned(values, self.cell), binned(valid.view(np.uint8) * np.uint8(255), self.cell) == 255

    def _fit(self, cells: np.ndarray, inside: np.ndarray) -> Photometry:
        return fit_photometry(self.cells, torch.from_numpy(cells), torch.from_numpy(inside), self.basis, self.nominal)


def _principal_spectra(spectra: Tensor, smooth: Tensor) -> Tensor:
    """Bands x K, with mean squares of 1: the principal components of the scene's spectra and of smooth ones."""
    spectra = spectra / (spectra.mean(1, keepdim=True).abs() + 0.3)
    prior = smooth * torch.arange(1.0, len(smooth) + 1) ** -3 @ smooth.T
    vectors = torch.linalg.eigh(spectra.T @ spectra / len(spectra) + _SMOOTH_SHARE * prior)[1]
    return vectors.flip(1)[:, :RANK] * len(smooth) ** 0.5


def _turn(camera: Camera) -> np.ndarray:
    """The transform from the turned cube to the cube."""
    rows, columns = (
        camera.turned(axis) for axis in np.broadcast_arrays(*np.indices(camera.cube_shape[:2], sparse=True))
    )
    return np.array(
        [*([at[0, 1] - at[0, 0], at[1, 0] - at[0, 0], at[0, 0]] for at in (columns, rows)), [0, 0, 1]], float
    )
