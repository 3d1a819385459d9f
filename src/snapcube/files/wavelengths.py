"""Wavelengths as files give them, turned into nanometres."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

ARRAY_NAME = re.compile(r"(bands|wave_?lengths?|lambdas?|wl|wvl)([_ ]?[nu]m)?", re.IGNORECASE)
COLUMN_NAME = re.compile(r"wave|lambda|λ|^\W*(wl|[nuµμ]m)\b", re.IGNORECASE)
_MOST_METRES = 30e-6
_MOST_MICROMETRES = 30  # wavelengths up to here cannot be nanometres
_UNITS = {
    "nm|nanomet(?:er|re)s?": 1,
    "[uµμ]m|micromet(?:er|re)s?|microns?": 1e3,
    "mm|millimet(?:er|re)s?": 1e6,
    "cm|centimet(?:er|re)s?": 1e7,
    "m|met(?:er|re)s?": 1e9,
    "å|angstroms?": 0.1,
}
_LABEL = re.compile(rf"(\d+(?:[.,]\d+)?) ?({'|'.join([*_UNITS][:2])})(?![a-z])")


def nanometres(values: ArrayLike, unit: str = "") -> np.ndarray:
    """Lengths in `unit` as nm. Values too small to be nm are micrometres or metres, unless `unit` says otherwise."""
    lengths = np.asarray(values, np.float64)
    factor = next((factor for names, factor in _UNITS.items() if re.fullmatch(names, unit.strip().lower())), 1)
    if factor == 1 and lengths.max() <= _MOST_MICROMETRES:
        factor = 1e9 if lengths.max() <= _MOST_METRES else 1e3
    return lengths if factor == 1 else (lengths * factor).round(3)


def listed(values: ArrayLike, unit: str = "") -> np.ndarray | None:
    """A file's wavelengths in nm. None if they are blank, only number the bands, or are not lengths."""
    values = np.asarray(values, np.float64).ravel()
    if not values.any() or unit.strip().lower() in ("index", "wavenumber", "ghz", "mhz"):
        return None
    return None if values[0] in (0, 1) and (np.diff(values) == 1).all() else nanometres(values, unit)


def labelled(labels: Sequence[str]) -> np.ndarray | None:
    """The wavelengths in bands' names, such as `leaf_450nm` or `Band 1 (0.45 Micrometers)`, if each has its own."""
    matches = filter(None, (_LABEL.search(label.lower()) for label in labels))
    values = [float(nanometres(float(match[1].replace(",", ".")), match[2])) for match in matches]
    return np.array(values) if labels and len(set(values)) == len(labels) else None
