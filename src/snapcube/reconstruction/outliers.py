"""Finding hot and dead pixels: those that stand out alone or in pairs, as no light that came through a lens does."""

from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.physics.maps import box, high_pass
from snapcube.physics.tensors import as_batch

_CELL = 8  # pixels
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


def outliers(frame: np.ndarray, ignored: np.ndarray, smeared: bool) -> np.ndarray:
    """The map of them in a turned frame."""
    found, limits = np.zeros(frame.shape, bool), _SMEARED if smeared else _SHARP
    if min(frame.shape) < 2 * _CELL:
        return found
    rows, columns, details = _suspects(frame, ignored, smeared, limits)
    if not rows.size:
        return found
    padded = np.pad(np.where(ignored, np.nan, frame), ((2, 2), (_ALONG, _ALONG)), "reflect")
    patches = sliding_window_view(padded, (5, 2 * _ALONG + 1))[rows, columns]
    patches = np.where(np.isnan(patches), np.nanmedian(patches, (1, 2), keepdims=True), patches)
    # Turned upside down for a dead pixel, so that every outlier is a peak.
    patches *= np.sign(frame[rows, columns] - np.median(patches[:, 2], 1))[:, None, None]
    squares = patches[..., _ALONG - 2 : _ALONG + 3]
    excess = squares[:, 2, 2] - np.sort(patches[:, 2] if smeared else squares[:, _NEAR], 1)[:, -3]
    above_rows = squares - np.median(patches, 2, keepdims=True)
    peers = (above_rows[:, limits.peers] > _PEER * excess[:, None]).sum(1)
    ring, cross = squares[:, _RING].T, np.sort(squares[:, _CROSS], 1)[:, 1:-1].mean(1)
    deviation = np.median(np.abs(ring - (around := np.median(ring, 0))), 0)
    lensed = cross - around > _HALO * excess + limits.halo * deviation
    found[rows, columns] = (excess > details / 2) & (peers <= 2) & ~lensed
    return found


def _suspects(frame: np.ndarray, ignored: np.ndarray, smeared: bool, limits: _Limits) -> tuple[np.ndarray, ...]:
    """Rows and columns where detail is far above what the mask and the scene print nearby, and that detail."""
    values = F.pad(as_batch(frame), (1, 1, 1, 1), mode="reflect")
    detail = (values[..., 1:-1, :].diff(2) / 2 if smeared else high_pass(values)[..., 1:-1, 1:-1]).abs_()
    if any_ignored := ignored.any():
        detail.masked_fill_(box(as_batch(ignored), 3) > 0, 0)
    peaks = F.pad(detail, (0, -frame.shape[1] % _CELL, 0, -frame.shape[0] % _CELL))[0, 0]
    peaks = peaks.unflatten(0, (-1, _CELL)).amax(1).unflatten(1, (-1, _CELL)).amax(2)
    usual = F.unfold(F.pad(peaks[None, None], (1, 1, 1, 1), mode="reflect"), 3)[0].median(0).values.view_as(peaks)
    limit = limits.times * usual + limits.share * float(np.abs(frame[~ignored] if any_ignored else frame).mean())
    if not (peaks > limit).any():
        return (np.empty(0, int),) * 3
    limit = limit.repeat_interleave(_CELL, 0).repeat_interleave(_CELL, 1)[: len(frame), : frame.shape[1]]
    rows, columns = np.nonzero((detail[0, 0] > limit).numpy())
    return rows, columns, detail[0, 0].numpy()[rows, columns]
