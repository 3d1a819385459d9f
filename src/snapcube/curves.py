"""Reading what varies with wavelength: lists with an entry per band, filter responses and measured spectra."""

import re
from pathlib import Path

import numpy as np

from snapcube.cube import Cube, interpolation
from snapcube.errors import SnapcubeError
from snapcube.files import FRAME_SUFFIXES, Table, read_mask, read_table, split_key
from snapcube.files.stored import naming, shape_text
from snapcube.files.wavelengths import COLUMN_NAME, listed, nanometres

_MOST_BEYOND = 1 / 3  # of the light in a table of filters; a table with more lacks its band-pass
_LEAST_NANOMETRES = 150  # above any percentage
_WAVENUMBERS = re.compile(r"wave.?number|cm\W*1|1/cm")


def read_numbers(path: Path) -> Table:
    """A CSV table, or an array in any other format."""
    return Table(read_mask(path), []) if split_key(path)[0].suffix.lower() in FRAME_SUFFIXES else read_table(path)


def read_wavelengths(path: Path) -> np.ndarray:
    """A table's only row or column, or its column of wavelengths."""
    table = read_table(path)
    found = nanometres(table.values.ravel()) if 1 in table.values.shape else _split_wavelengths(table)[0]
    if found is None:
        raise SnapcubeError(f"{path}: has {shape_text(table.values.shape)} numbers, and no column headed wavelength")
    return found


def read_per_band(path: Path, wavelengths: np.ndarray | None) -> np.ndarray:
    """A table's only row or column, or a curve over wavelength taken at the camera's."""
    table = read_table(path)
    known, curves = (None, table.values.reshape(1, -1)) if 1 in table.values.shape else _split_wavelengths(table)
    with naming(path):
        if len(curves) != 1:
            raise SnapcubeError("must have one column of numbers, with or without a column of wavelengths")
        return curves[0] if known is None or wavelengths is None else _resampled(curves, known, wavelengths)[0]


def read_filters(
    path: Path, wavelengths: np.ndarray | None, bands: int | None, span: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Filters x bands responses at the camera's wavelengths, or else at the table's own, and those wavelengths.

    `span` gives the first and last wavelength of an evenly sampled table that does not list them.
    """
    table = read_numbers(path)
    with naming(path):
        if table.values.ndim != 2:
            raise SnapcubeError(f"a table of filters is 2-D, not {shape_text(table.values.shape)}")
        known, curves = _filter_curves(table, span)
        if known is None:
            count = bands if wavelengths is None else len(wavelengths)
            return (curves.T if len(curves) == count != curves.shape[1] else curves), wavelengths
        if wavelengths is None:
            wavelengths = known if bands in (None, len(known)) else np.linspace(known.min(), known.max(), bands)
        return _band_means(curves, known, wavelengths), wavelengths


def read_responses(path: Path, wavelengths: np.ndarray | None, bands: int) -> np.ndarray:
    """Channels x bands: what each curve of an ordinary camera collects. They are 0 beyond their table."""
    table = read_numbers(path)
    known, curves = _split_wavelengths(table)
    if known is None or wavelengths is None:
        if bands not in curves.shape:
            raise SnapcubeError(
                f"{path}: needs a row for each of the {bands} bands, or wavelengths here and in the camera"
            )
        return curves if curves.shape[1] == bands else curves.T
    if len(known) == bands and np.allclose(known, wavelengths, 0, 0.5):  # one weight for each band
        return curves
    inside = (wavelengths >= known.min()) & (wavelengths <= known.max())
    return _interpolated(curves, known, wavelengths) * inside


def blocked_share(path: Path, wavelengths: np.ndarray | None, span: np.ndarray | None) -> float:
    """How much of the light in a table of filters `read_filters` takes to be blocked."""
    known, curves = _filter_curves(read_numbers(path), span)
    if known is None or wavelengths is None or (share := _share_beyond(curves, known, wavelengths)) <= _MOST_BEYOND:
        return 0
    return share


def _filter_curves(table: Table, span: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray]:
    known, curves = _split_wavelengths(table)
    return np.linspace(span[0], span[-1], curves.shape[1]) if known is None and span is not None else known, curves


def read_spectrum(path: str | Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The one curve of a spectrometer's export, and its wavelengths if it lists them."""
    table = read_table(path)
    if 1 in table.values.shape:
        return table.values.ravel(), None
    with naming(path):
        if any(map(_WAVENUMBERS.search, table.names)):
            raise SnapcubeError("is in wavenumbers; export the spectrum over wavelength")
        known, curves = _split_wavelengths(table)
        if known is None:  # with no header, they may be micrometres or have repeats
            first, *others = table.values.T if len(table.values) >= table.values.shape[1] else table.values
            known, curves = listed(first), np.array(others)
        measured = [curve for curve in curves if len(curves) == 1 or (np.abs(np.diff(curve)) != 1).any()]  # no index
        if len(measured) != 1:
            raise SnapcubeError(f"has {len(measured)} curves; keep only the wavelengths and the spectrum to compare")
    return measured[0], known


def spectrum_in_bands(spectrum: np.ndarray, known: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """What bands at these wavelengths see of a spectrum. An end band reaches as far outwards as inwards."""
    order = np.argsort(wavelengths)
    centres = np.pad(wavelengths[order], 1, mode="reflect", reflect_type="odd")
    inside = (known >= centres[0]) & (known <= centres[-1])
    means = _interpolated(spectrum[None], known, centres)
    if inside.sum() >= 2 * len(wavelengths):
        means = _tent_means(spectrum[None, inside], known[inside], centres, means)
    return means[0, 1:-1][np.argsort(order)]


def band_integrals(curves: np.ndarray, known: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Filters x bands: what each curve collects of a spectrum that is linear between the bands, and level beyond."""
    return curves @ (interpolation(wavelengths, known) * np.abs(np.gradient(known))).T


def _share_beyond(curves: np.ndarray, known: np.ndarray, wavelengths: np.ndarray) -> float:
    """How much of the light that these curves pass lies outside the bands' range."""
    light = curves.clip(0).sum(0) * (np.abs(np.gradient(known)) if len(known) > 1 else 1)
    return float(light[(known < wavelengths.min()) | (known > wavelengths.max())].sum() / (light.sum() or 1))


def _split_wavelengths(table: Table) -> tuple[np.ndarray | None, np.ndarray]:
    """The wavelengths in a table, if any, and its other numbers with one curve in each row."""
    named = [index for index, name in enumerate(table.names) if COLUMN_NAME.search(name)]
    if len(named) == 1:
        return nanometres(table.values[:, named[0]]), np.delete(table.values, named[0], 1).T
    for lines in (table.values.T, table.values):
        numbered = len(lines) > 1 and np.array_equal(lines[0], np.arange(lines.shape[1]) + (lines[0, 0] == 1))
        first, rest = lines[int(numbered)], lines[numbered + 1 :]
        if first.min() >= _LEAST_NANOMETRES and abs(np.sign(np.diff(first)).sum()) == len(first) - 1:
            return first.astype(float), rest
    return None, table.values


def _interpolated(curves: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    order = np.argsort(known, kind="stable")
    return np.array([np.interp(wanted, known[order], curve[order]) for curve in curves])


def _resampled(curves: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    try:
        return Cube(curves[None], known).resample(wanted).data[0]
    except SnapcubeError as error:
        raise SnapcubeError(str(error).replace("the cube", "the table")) from error


def _band_means(curves: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Finely sampled curves are averaged around each band, so that a narrow peak between two bands is not lost.

    Their tails beyond the bands count towards the end bands. More light than a tail holds is taken to be blocked.
    """
    nearest = _resampled(curves, known, wanted)
    inside = (known >= wanted.min()) & (known <= wanted.max())
    if 0 < _share_beyond(curves, known, wanted) <= _MOST_BEYOND and inside.sum() >= len(wanted):
        integrals = band_integrals(curves, known, wanted)
        return integrals / max(np.ptp(wanted) / max(len(wanted) - 1, 1), integrals.max() / curves.max())
    if inside.sum() < 2 * len(wanted):
        return nearest
    return _tent_means(curves[:, inside], known[inside], wanted, nearest)


def _tent_means(curves: np.ndarray, known: np.ndarray, centres: np.ndarray, default: np.ndarray) -> np.ndarray:
    """Each band's mean under a triangle that falls to 0 at its neighbours, or `default` if no sample lies there."""
    weights = interpolation(centres, known) * np.abs(np.gradient(known))
    return np.divide(curves @ weights.T, weights.sum(1), out=default, where=weights.any(1))
