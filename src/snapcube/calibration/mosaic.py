"""Checking a repeating mosaic. Every cell shows the same few values, so its pattern cannot be sought as a mask's is.

But spectra are smooth. With the right layout, the logarithms v of a patch's readings are a Gaussian process over
wavelength seen through the filters T, plus independent errors:

    v ~ N(0, s^2 (T K T^T + e I))

Each layout is scored by that likelihood, with the best s and e, in two parts. The mean over the patches holds the lamp
and the filters' gains, which show whether frames are flat-fielded. The patches' departures from it hold neither.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from snapcube.calibration.findings import misplacements
from snapcube.calibration.orientation import ORIENTATIONS
from snapcube.calibration.placement import Placement
from snapcube.calibration.regression import Developed
from snapcube.camera import Camera
from snapcube.camera.masks import repeated
from snapcube.camera.recording import flat_fielded
from snapcube.errors import SnapcubeError
from snapcube.physics.spectra import band_positions

_CELLS, _FEWEST_CELLS = 12, 3  # along a patch's side
_FEWEST = 8  # patches
_DIM = 0.2  # of the bright patches: dimmer ones are left out
_FLOOR = 0.02  # of a patch's mean, below which a reading is mostly noise
_LENGTH = 0.3  # of the Matern kernel, as a share of the camera's range
_ERRORS = np.geomspace(1e-5, 10, 19)  # e
_LEAST_ERROR = 0.01, 0.002  # of the mean's readings, and of departures from it
_SPECTRA = 4  # independent ones, for which the departures count: a scene has few materials
_TURNED, _FLAT = 5, 4  # in log-likelihood, against the rarer mistakes
_SURE, _POSSIBLE = 12, 4  # gains in log-likelihood
_LEAD = 3  # that a correction needs over any other
_FITTING = 0.6  # the least score of a correction


class Finding(NamedTuple):
    camera: Camera | None  # corrected, if the frames tell how
    mistakes: list[str]
    undecided: list[str]
    score: float  # how much of each filter's reading follows from the others'


class _Layout(NamedTuple):
    cell: np.ndarray  # which of the file's places each of the sensor's holds
    turn: str
    move: Placement
    flat: bool = False

    def findings(self, camera: Camera) -> list[str]:
        flat = ["the frames are flat-fielded already, and the camera file does not say so"] * self.flat
        return [f"the mask is {self.turn}"] * bool(self.turn) + [*misplacements(camera, self.move).values(), *flat]

    def words(self, camera: Camera) -> str:
        return " and ".join(self.findings(camera))


def check_mosaic(camera: Camera, cell: np.ndarray, frames: Sequence[Developed]) -> Finding:
    """Look for a cell that starts elsewhere or lies another way round, and for frames that are flat-fielded."""
    shape = cell.shape[:2]
    readings = _readings(frames, shape)
    table = camera.transmission(cell).reshape(-1, camera.bands).clip(0).astype(float)
    sums = table.sum(1).clip(_FLOOR * table.sum(1).mean())
    model = _Smoothness(table / sums[:, None], band_positions(camera.wavelengths, camera.bands))
    mean = readings.mean(0)
    moments = np.cov(readings.T, bias=True)

    scores, layouts = [], []
    for layout in _layouts(camera.mask.shape[:2], shape):
        places = np.argsort(layout.cell.ravel())
        varying = _SPECTRA * model.likelihood(moments[np.ix_(places, places)], _LEAST_ERROR[1])
        for flat in False, True:
            levelled = mean[places] - (0 if flat else np.log(sums))
            common = model.likelihood(np.outer(levelled, levelled), _LEAST_ERROR[0])
            scores.append(
                varying + common - _TURNED * bool(layout.turn) - _FLAT * flat - 1e-6 * np.hypot(*layout.move[:2])
            )
            layouts.append(layout._replace(flat=flat))
    ranked = [layouts[index] for index in np.argsort(scores)[::-1] if scores[index] > max(scores) - _LEAD]
    best, gain = ranked[0], max(scores) - scores[0]
    given, corrected = (
        model.predicted(readings[:, np.argsort(one.cell.ravel())] - (0 if one.flat else np.log(sums)))
        for one in (layouts[0], best)
    )
    if gain <= _POSSIBLE:
        return Finding(camera, [], [], given)
    if corrected < _FITTING:
        doubt = (
            "no layout of these filters gives smooth spectra, so the light has peaks or the file is another sensor's"
        )
        return Finding(camera, [], [doubt], given)
    if gain <= _SURE:
        return Finding(camera, [], [f"whether the light has narrow peaks, or {best.words(camera)}"], given)
    if rivals := [one for one in ranked if one.flat != best.flat or (table[one.cell] != table[best.cell]).any()]:
        either = "; or ".join(one.words(camera) for one in (best, rivals[0]))
        return Finding(None, [f"the layout is wrong, but the frames do not tell how: {either}"], [], given)
    entries = cell.reshape(-1, *cell.shape[2:])[best.cell]
    moved = replace(camera, mask=repeated(entries, camera.mask.shape[:2]))
    return Finding(flat_fielded(moved) if best.flat else moved, best.findings(camera), [], corrected)


class _Smoothness:
    """The prior T K T^T, less a patch's brightness, on its eigenvectors."""

    def __init__(self, table: np.ndarray, positions: np.ndarray) -> None:
        distance = np.abs(positions[:, None] - positions) * 3**0.5 / _LENGTH
        contrasts = np.linalg.qr(np.ones((len(table), 1)), "complete").Q[:, 1:]
        seen = contrasts.T @ table
        variances, vectors = np.linalg.eigh(seen @ ((1 + distance) * np.exp(-distance)) @ seen.T)
        self.axes = contrasts @ vectors
        self.variances = variances.clip(0) / (variances.mean() or 1) + _ERRORS[:, None]

    def likelihood(self, moments: np.ndarray, least_error: float) -> float:
        """The log-likelihood of one spectrum with these second moments."""
        return float(self._likelihoods(moments, least_error).max())

    def predicted(self, readings: np.ndarray) -> float:
        """The share of the readings' contrast that is predicted when each is left out in turn."""
        moments = readings.T @ readings / len(readings)
        precision = self.axes / self.variances[self._likelihoods(moments, _LEAST_ERROR[0]).argmax()] @ self.axes.T
        errors = readings @ precision / precision.diagonal()
        return max(1 - float(np.square(errors).mean() / (readings.var(1).mean() + _LEAST_ERROR[0] ** 2)), 0)

    def _likelihoods(self, moments: np.ndarray, least_error: float) -> np.ndarray:
        energies = (moments @ self.axes * self.axes).sum(0) + least_error**2
        scales = (energies / self.variances).mean(1, keepdims=True)
        return -np.log(scales * self.variances).sum(1) / 2


def _layouts(size: tuple[int, ...], shape: tuple[int, ...]) -> list[_Layout]:
    """Every way round and every start, the file's own first."""
    places, layouts = repeated(np.arange(shape[0] * shape[1]).reshape(shape), size), []
    starts = [sorted(range(-((length - 1) // 2), length // 2 + 1), key=abs) for length in shape]
    for (transposed, row_order, column_order), turn in ORIENTATIONS.items():
        if not transposed or shape[0] == shape[1]:
            cell = (places.T if transposed else places)[::row_order, ::column_order][: shape[0], : shape[1]]
            layouts += [_Layout(np.roll(cell, move, (0, 1)), turn, Placement(*move)) for move in product(*starts)]
    return layouts


def _readings(frames: Sequence[Developed], shape: tuple[int, ...]) -> np.ndarray:
    """Patches x places in the cell: the logarithm of each place's mean in well-lit patches.

    The window tapers, so that all places see the same part of the scene.
    """
    count = max(min(_CELLS, *(np.array(frames[0][0].shape) // shape // 4)), _FEWEST_CELLS)
    down, across = (np.hanning(count * length + 2)[1:-1].reshape(count, length) for length in shape)
    rows, columns = np.array(frames[0][0].shape) // shape // count

    def sums(frame: np.ndarray) -> np.ndarray:
        patches = frame[: rows * down.size, : columns * across.size].reshape(rows, *down.shape, columns, *across.shape)
        return np.einsum("aipbjq,ip,jq->abpq", patches, down, across, optimize=True).reshape(-1, shape[0] * shape[1])

    if rows * columns < _FEWEST:
        raise SnapcubeError("the frame is too small to check: that takes about 10 x 10 cells")
    whole, parts = sums(np.ones_like(frames[0][0])), []
    for snapshot, weight in frames:
        seen = whole if weight is None else sums(weight)
        sound = (seen > 0.9 * whole).all(1)
        parts.append(sums(snapshot if weight is None else snapshot * weight)[sound] / seen[sound])
    means = np.concatenate(parts).clip(0)
    light = means.mean(1)
    means = means[light > _DIM * np.quantile(light, 0.9)] if len(light) else means
    if len(means) < _FEWEST:
        raise SnapcubeError("too little of the frame is lit and unsaturated; check with a well-lit scene")
    return np.log(means / means.mean(1, keepdims=True) + _FLOOR)
