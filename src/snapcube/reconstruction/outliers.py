"""Finding hot and dead pixels: those that stand out alone or in pairs, as no light that came through a lens does."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from snapcube.physics.maps import inner_high_pass
from snapcube.physics.tensors import as_batch

_ROUNDS = 3  # outliers that crowd together hide one another
_CELL = 8  # pixels
_STRIDE = 7  # between the rows that give the frame's mean, in step with no mosaic
_ALONG = 6  # pixels to either side, within which a dispersed point lights others
_PEER = 0.3  # the share of an outlier's excess at which another pixel is its peer
_HALO = 0.12  # the share of its excess by which a true light lifts the four pixels next to it
_DISTANCES = np.abs(np.mgrid[-2:3, -2:3])
_CROSS, _NEAR, _RING = _DISTANCES.sum(0) == 1, _DISTANCES.max(0) < 2, _DISTANCES.max(0) == 2


class _Limits(NamedTuple):
    """An outlier's detail exceeds `times` the greatest in a typical cell nearby, plus `share` of the frame's mean."""

    times: float
    share: float
    halo: float  # that it may have by chance, in deviations of the pixels around
    peers: np.ndarray  # where they are sought


# A smeared frame has little fine detail along its rows, and a faint outlier does it more harm.
_SMEARED, _SHARP = _Limits(2.5, 0.05, halo=2, peers=_NEAR), _Limits(3, 0.5, halo=0.5, peers=_NEAR | _RING)


def outliers(frame: np.ndarray, ignored: np.ndarray, smeared: bool) -> tuple[np.ndarray, np.ndarray]:
    """Their rows and columns in a turned frame. Only the first look at its detail takes in every pixel."""
    found, limits = np.empty((2, 0), int), _SMEARED if smeared else _SHARP
    if min(frame.shape) < 2 * _CELL:
        return found[0], found[1]
    detail, ignored = _detail(frame, smeared), ignored.copy()
    newest = np.divmod(np.flatnonzero(ignored), frame.shape[1])
    for _ in range(_ROUNDS):
        detail[_around(frame.shape, *newest, 1, 1)] = 0
        good = ~ignored[::_STRIDE]
        mean = (np.abs(frame[::_STRIDE]) * good).sum() / max(np.count_nonzero(good), 1)
        suspects = _suspects(detail, limits.times, limits.share * mean)
        if not suspects.size:
            break
        near = _around(frame.shape, suspects[0], suspects[1], 2, _ALONG)
        alone = _stand_alone(np.where(ignored[near], np.nan, frame[near]), detail[*suspects], smeared, limits)
        if not alone.any():
            break
        newest, found = tuple(suspects[:, alone]), np.hstack([found, suspects[:, alone]])
        ignored[newest] = True
    return found[0], found[1]


def _detail(frame: np.ndarray, smeared: bool) -> np.ndarray:
    """Its size at each pixel, with zeros up to whole cells."""
    (rows, columns), values = frame.shape, F.pad(as_batch(frame), (1, 1, 1, 1), mode="reflect")[0, 0]
    detail = torch.empty(rows + -rows % _CELL, columns + -columns % _CELL)
    detail[rows:] = detail[:, columns:] = 0
    torch.abs(values[1:-1].diff(2).div_(2) if smeared else inner_high_pass(values), out=detail[:rows, :columns])
    return detail.numpy()


def _suspects(detail: np.ndarray, times: float, floor: float) -> np.ndarray:
    """Rows and columns where detail is far above what the mask and the scene print nearby."""
    cells = detail.reshape(-1, _CELL, detail.shape[1] // _CELL, _CELL)
    peaks = torch.from_numpy(cells).amax(1).numpy()
    peaks = reduce(np.maximum, peaks.transpose(2, 0, 1))
    # The median of 3 x 3 cells is no less than their least, which rules most of them out.
    padded = np.pad(peaks, 1, "reflect")
    least = reduce(np.minimum, (padded[:-2], padded[1:-1], padded[2:]))
    least = reduce(np.minimum, (least[:, :-2], least[:, 1:-1], least[:, 2:]))
    down, across = np.divmod(np.flatnonzero(peaks > times * least + floor), peaks.shape[1])
    usual = np.sort(peaks[_around(peaks.shape, down, across, 1, 1)].reshape(-1, 9))[:, 4]
    cell, row, column = np.nonzero(cells[down, :, across] > (times * usual + floor)[:, None, None])
    return np.stack([_CELL * down[cell] + row, _CELL * across[cell] + column])


def _stand_alone(patches: np.ndarray, details: np.ndarray, smeared: bool, limits: _Limits) -> np.ndarray:
    """Whether the centre of each patch is an outlier. Ignored pixels are NaN."""
    if (holed := np.isnan(patches).any((1, 2))).any():
        holes = patches[holed]
        patches[holed] = np.where(np.isnan(holes), np.nanmedian(holes, (1, 2), keepdims=True), holes)
    # Turned upside down for a dead pixel, so that every outlier is a peak.
    medians = np.sort(patches)[..., _ALONG, None]
    signs = np.sign(patches[:, 2:3, _ALONG, None] - medians[:, 2:3])
    patches, medians = signs * patches, signs * medians
    squares = patches[..., _ALONG - 2 : _ALONG + 3]
    excess = squares[:, 2, 2] - np.sort(patches[:, 2] if smeared else squares[:, _NEAR], 1)[:, -3]
    peers = ((squares - medians)[:, limits.peers] > _PEER * excess[:, None]).sum(1)
    ring, cross = squares[:, _RING].T, np.sort(squares[:, _CROSS], 1)[:, 1:-1].mean(1)
    deviation = np.median(np.abs(ring - (around := np.median(ring, 0))), 0)
    lensed = cross - around > _HALO * excess + limits.halo * deviation
    return (excess > details / 2) & (peers <= 2) & ~lensed


def _around(
    shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray, down: int, across: int
) -> tuple[np.ndarray, np.ndarray]:
    """An index of the rectangles that reach this far from these pixels, mirrored at the edges."""

    def mirrored(centres: np.ndarray, reach: int, last: int) -> np.ndarray:
        return last - np.abs(last - np.abs(centres[:, None] + np.arange(-reach, reach + 1)))

    return mirrored(rows, down, shape[0] - 1)[:, :, None], mirrored(columns, across, shape[1] - 1)[:, None]
