"""A prism's dispersion, from frames of a plain target lit by one laser line each."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.errors import SnapcubeError
from snapcube.files.stored import shape_text
from snapcube.reconstruction.patches import detail

_BLOCK = 256  # the side of the part of the mask that is looked for
_REACH = 2  # pixels over which a line's image may be spread
_MOST_DRIFT = 1.5  # pixels across the dispersion
# A prism follows Cauchy's formula and a grating is linear. Each further line affords one more term.
_POWERS = (0, -2, 1, -4)


def position_of(mask: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The row and column, to a fraction of a pixel, of the mask's top left corner in a frame of one line."""
    from scipy.signal import correlate

    if min(np.subtract(frame.shape, mask.shape)) < 0 or min(mask.shape) < 16:
        raise SnapcubeError(f"a mask of {shape_text(mask.shape)} cannot be found in {shape_text(frame.shape)} pixels")
    corner = np.maximum(np.subtract(mask.shape, _BLOCK) // 2, _REACH)
    block = detail(mask[corner[0] : -corner[0], corner[1] : -corner[1]])
    details = detail(frame)
    matches = correlate(details, block, "valid", "fft")
    peak = np.array(np.unravel_index(matches.argmax(), matches.shape))
    seen = sliding_window_view(details, block.shape)[*peak]
    if matches.max() <= max(0.25, 10 / np.sqrt(block.size)) * np.linalg.norm(seen) * np.linalg.norm(block):
        raise SnapcubeError("does not show the mask; it must be a plain target under one laser line")
    # The frame is a blend of the mask at neighbouring whole positions: take their centre of mass.
    moves = np.arange(_REACH, -_REACH - 1, -1)
    copies = sliding_window_view(block, np.subtract(block.shape, 2 * _REACH)).reshape(len(moves) ** 2, -1)
    blend = np.linalg.lstsq(copies.T, seen[_REACH:-_REACH, _REACH:-_REACH].ravel())[0].reshape(len(moves), -1)
    return peak - corner + np.array([blend.sum(1) @ moves, blend.sum(0) @ moves]) / blend.sum()


@dataclass(frozen=True)
class Dispersion:
    """Where the mask's top left corner lands on the sensor, for any wavelength."""

    axis: int  # 0 if the prism moves it up or down
    across: float  # its position on the other axis
    coefficients: np.ndarray
    error: float  # pixels: the farthest that a line lies from the curve

    @staticmethod
    def fit(lines: dict[float, np.ndarray]) -> "Dispersion":
        """From the position at each of two or more wavelengths."""
        if len(lines) < 2:
            raise SnapcubeError("fitting the shifts takes frames of at least two laser lines")
        wavelengths, positions = np.array(sorted(lines)), np.array([lines[line] for line in sorted(lines)])
        axis = int(np.ptp(positions, 0).argmax())
        along, across = positions[:, axis], positions[:, 1 - axis]
        if np.ptp(along) < 1 or abs(np.sign(np.diff(along)).sum()) < len(lines) - 1:
            places = ", ".join(f"{line:g} nm at {at:.1f}" for line, at in zip(wavelengths, along, strict=True))
            raise SnapcubeError(f"the laser lines do not move steadily with wavelength: {places}")
        if np.ptp(across) > _MOST_DRIFT:
            raise SnapcubeError(
                f"the lines drift {np.ptp(across):.1f} pixels sideways over {np.ptp(along):.0f}; "
                "turn the prism until it disperses along the sensor's rows or columns"
            )
        terms = _terms(wavelengths, len(lines) if len(lines) <= 3 else min(len(lines) - 1, len(_POWERS)))
        coefficients = np.linalg.lstsq(terms, along)[0]
        return Dispersion(axis, float(across.mean()), coefficients, float(np.abs(terms @ coefficients - along).max()))

    def along(self, wavelengths: np.ndarray) -> np.ndarray:
        """Positions on the axis of dispersion."""
        positions = _terms(wavelengths, len(self.coefficients)) @ self.coefficients
        if abs(np.sign(np.diff(positions)).sum()) < len(positions) - 1:
            raise SnapcubeError("the curve through the laser lines turns back; add lines nearer the range's ends")
        return positions

    def wavelengths_at_step(self, span: np.ndarray, step: float) -> np.ndarray:
        """The wavelengths that land `step` pixels apart, from the whole pixel nearest the span's start."""
        dense = np.linspace(span[0] - 0.1 * np.ptp(span), span[1] + 0.1 * np.ptp(span), 2000)
        first, last = self.along(span)
        sign = np.sign(last - first)
        wanted = sign * round(first) + np.arange(0, sign * (last - round(first)) + step / 4, step)
        return np.interp(wanted, sign * self.along(dense), dense)


def _terms(wavelengths: np.ndarray, count: int) -> np.ndarray:
    return (wavelengths[:, None] / 1000) ** np.array(_POWERS[:count])
