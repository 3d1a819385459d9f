"""The forms in which masks come: in counts, already sheared, or as one repeating cell."""

import math

import numpy as np

from snapcube.camera.validation import MAX_TRANSMISSION
from snapcube.errors import SnapcubeError
from snapcube.files.stored import check_size, shape_text

_LONGEST_PERIOD = 32
_MARGIN_CONTRAST = 0.25  # as a share of the pattern's


def transmissions(name: str, values: np.ndarray, full_scale: float | None) -> np.ndarray:
    """Values from 0 to 1. Counts are scaled unasked only where they plainly fill the range of 8 or 16 bits."""
    peak = values.max()
    if full_scale is None:
        if peak <= MAX_TRANSMISSION:
            return values
        full_scale = next((top for top in (255, 65535) if top / 2 < peak <= top), None)
        if full_scale is None or (values != np.rint(values)).any():
            raise SnapcubeError(
                f"{name} reaches {peak:g}, but transmissions run from 0 to 1; "
                f"add the value that stands for 1, such as full_scale = {peak:g}"
            )
    if not 0 < full_scale < math.inf:
        raise SnapcubeError(f"full_scale must be above 0, not {full_scale:g}")
    return values / np.float32(full_scale)


def unsheared(mask: np.ndarray, shifts: tuple[float, ...]) -> np.ndarray | None:
    """The mask itself, if this turned one has each band moved by its shift like `mask_3d_shift`. Otherwise None."""
    if mask.shape[2] == 1:
        return None
    lit = _patterned_columns(mask)
    starts, width = [round(shift) for shift in shifts], mask.shape[1] - math.ceil(max(shifts))
    onsets = lit.argmax(0)
    slopes = np.diff(onsets)
    if len(slopes) > 1 and slopes[0] and (slopes == slopes[0]).all() and (slopes != np.diff(starts)).any():
        raise SnapcubeError(f"the mask is sheared by {abs(slopes[0])} pixels a band, unlike the step or direction")
    if width < 1:
        return None
    planes = [mask[:, start : start + width, band] for band, start in enumerate(starts)]
    if all(np.array_equal(plane, planes[0]) for plane in planes) and (mask[..., 0] != mask[..., -1]).any():
        return planes[0][..., None].copy()
    inside = not any(lit[:start, i].any() or lit[start + width :, i].any() for i, start in enumerate(starts))
    moves = np.ptp(onsets - starts) < np.ptp(onsets)  # unlike a border that all bands share
    return np.stack(planes, 2) if inside and moves else None


def _patterned_columns(mask: np.ndarray) -> np.ndarray:
    """Columns x bands: false in margins, which are zero, or else filled with a constant or the sensor's noise."""
    lit = np.asarray(mask.any(0))
    if not lit.all():
        return lit
    contrast = np.ptp(mask, 0)
    return contrast > _MARGIN_CONTRAST * contrast.max(0)


def repeated(cell: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A cell repeated from the top left corner until it covers rows x columns."""
    if len(size) != 2 or any(length < part for length, part in zip(size, cell.shape, strict=False)):
        raise SnapcubeError(f"size must be rows and columns, no fewer than the cell's {shape_text(cell.shape[:2])}")
    check_size(size)
    check_size((*size, *cell.shape[2:]))
    return cell[np.arange(size[0]) % cell.shape[0]][:, np.arange(size[1]) % cell.shape[1]]


def repeating_cell(mask: np.ndarray) -> np.ndarray | None:
    """The smallest cell of which the mask is an exact repetition, if it has a small one."""

    def period(array: np.ndarray) -> int | None:
        lengths = range(1, min(len(array) // 2, _LONGEST_PERIOD) + 1)
        return next((n for n in lengths if (array[n] == array[0]).all() and (array[n:] == array[:-n]).all()), None)

    rows, columns = period(mask), period(mask.swapaxes(0, 1))
    return mask[:rows, :columns] if rows and columns else None
