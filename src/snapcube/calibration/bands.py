"""The bands that a user asks of a new camera."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snapcube.camera.validation import band_count
from snapcube.curves import read_wavelengths
from snapcube.errors import SnapcubeError
from snapcube.files.wavelengths import nanometres

_NUMBER = r"\s*\d+\.?\d*\s*"


@dataclass(frozen=True)
class Bands:
    """Any of it may be unknown."""

    wavelengths: np.ndarray | None = None
    count: int | None = None
    span: np.ndarray | None = None  # the first and last wavelength, while the count is open

    @staticmethod
    def parse(wavelengths: str | None, count: int | None) -> "Bands":
        """From a range such as `450-650`, a list such as `450,500,550`, or a table's path.

        >>> Bands.parse("450-650", 3).wavelengths.tolist()
        [450.0, 550.0, 650.0]
        """
        if wavelengths is None:
            return Bands(count=None if count is None else band_count(count))
        if re.fullmatch(f"{_NUMBER}-{_NUMBER}", wavelengths):
            span = nanometres(np.array(wavelengths.split("-"), float))
            if not 0 < span[0] < span[1]:
                raise SnapcubeError(f"a range of wavelengths must rise, unlike {wavelengths}")
            return Bands(span=span) if count is None else Bands(span=span).settled(band_count(count))
        if re.fullmatch(f"{_NUMBER}(,{_NUMBER})*", wavelengths):
            listed = nanometres(np.array(wavelengths.split(","), float))
        elif Path(wavelengths).is_file():
            listed = read_wavelengths(Path(wavelengths))
        else:
            raise SnapcubeError(f"{wavelengths}: is not a range like 450-650, a list like 450,500,550, or a file")
        return Bands(listed, band_count(count, wavelengths=listed))

    def settled(self, count: int | None = None) -> "Bands":
        """With a range divided into `count` bands, which it then needs."""
        if self.span is None:
            return self
        if count is None:
            raise SnapcubeError("a range of wavelengths needs the number of bands")
        return Bands(np.linspace(self.span[0], self.span[1], count).round(3), count)
