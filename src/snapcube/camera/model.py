"""What a camera is made of, and the optics that follow from it."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.camera.sensor import Sensor
from snapcube.camera.side import SideCamera
from snapcube.camera.validation import (
    band_count,
    checked_beyond,
    checked_shifts,
    checked_transmissions,
    checked_word,
    filter_map,
    positive_list,
)
from snapcube.errors import SnapcubeError
from snapcube.files.raw import Shapes
from snapcube.files.stored import check_size
from snapcube.physics import orientation
from snapcube.physics.kinds import KINDS
from snapcube.physics.noise import Noise
from snapcube.physics.optics import Optics
from snapcube.physics.orientation import Array
from snapcube.physics.tensors import as_batch, as_tensor

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class CameraModel:
    """A mask, a shift per band and a sensor. Arrays are as the sensor sees them."""

    kind: str
    mask: np.ndarray  # rows x columns x (bands or 1), or with `filters` the rows x columns map of their numbers
    shifts: tuple[float, ...]  # pixels along `direction`; the least is 0
    wavelengths: np.ndarray | None = None
    direction: str = "right"
    filters: np.ndarray | None = None  # filters x bands
    sensitivity: np.ndarray | None = None  # per band
    noise: Noise | None = None  # None if unknown
    sensor: Sensor = field(default_factory=Sensor)
    _: KW_ONLY
    # Bands outside `wavelengths` that are modelled and not delivered: a row of their nm, then one for each filter.
    beyond: np.ndarray | None = None
    side: SideCamera | None = None
    files: tuple[Path, ...] = field(default=(), compare=False)  # that it was loaded from
    # The mask or the filters as they were given, if that was as a tensor that requires a gradient.
    learned: Tensor | None = field(default=None, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        """Give each field its proper type, and raise if any is wrong or contradicts another."""
        checked_word("kind", self.kind, KINDS)
        checked_word("direction", self.direction, orientation.OPPOSITE)
        given = self.mask if self.filters is None else self.filters
        shifts = checked_shifts(self.shifts, self.direction, KINDS[self.kind])
        filters = None if self.filters is None else checked_transmissions("filters", self.filters, 2)
        mask = (
            checked_transmissions("the mask", self.mask, 3) if filters is None else filter_map(self.mask, len(filters))
        )
        wavelengths = positive_list("wavelengths", self.wavelengths, float)
        sensitivity = positive_list("sensitivity", self.sensitivity, np.float32)
        band_count(
            None,
            mask=mask[0, 0] if filters is None and (mask.shape[2] > 1 or not KINDS[self.kind].disperses) else None,
            filters=None if filters is None else filters[0],
            shifts=shifts,
            wavelengths=wavelengths,
            sensitivity=sensitivity,
            side=None if self.side is None or self.side.responses is None else self.side.responses[0],
        )
        if wavelengths is not None and not ((np.diff(wavelengths) > 0).all() or (np.diff(wavelengths) < 0).all()):
            raise SnapcubeError("wavelengths must rise or fall from band to band, without repeats")
        vars(self).update(mask=mask, filters=filters, wavelengths=wavelengths, sensitivity=sensitivity)
        vars(self).update(shifts=tuple(shifts.tolist()), learned=given if getattr(given, "requires_grad", 0) else None)
        if self.beyond is not None:
            vars(self).update(beyond=checked_beyond(self.beyond, filters, wavelengths))
        check_size(self.cube_shape)
        check_size(self.snapshot_shape)

    @property
    def physics(self) -> type[Optics]:
        """The class of this camera's optics: that of its kind, or of a special case such as a mosaic."""
        return self._recognised[0]

    @property
    def subkind(self) -> str:
        """The name of that class, by which shipped weights and recipes are found."""
        return self.physics.subkind or self.kind

    @cached_property
    def _recognised(self) -> tuple[type[Optics], dict[str, Any]]:
        """A mask that is being optimised will not stay a special case."""
        kind = KINDS[self.kind]
        for special in kind.__subclasses__() if self.learned is None or self.filters is not None else ():
            if (fields := special.recognised(self.mask, self.filters)) is not None:
                return special, fields
        return kind, {}

    @property
    def bands(self) -> int:
        return len(self.shifts)

    @property
    def spread(self) -> int:
        """How many pixels longer than the scene a snapshot is, along `direction`."""
        return math.ceil(max(self.shifts))

    @property
    def step(self) -> float | None:
        """Pixels from each band to the next, or None if that varies."""
        step = self.shifts[-1] / max(self.bands - 1, 1)
        return round(step, 9) if np.allclose(self.shifts, step * np.arange(self.bands), 0, 2e-6) else None

    @property
    def vertical(self) -> bool:
        """Whether light is dispersed along the sensor's columns."""
        return self.direction in orientation.VERTICAL

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        return self.mask.shape[0], self.mask.shape[1], self.bands

    @property
    def snapshot_shape(self) -> tuple[int, int]:
        rows, columns, _ = self.cube_shape
        return (rows + self.spread, columns) if self.vertical else (rows, columns + self.spread)

    @property
    def frame_shapes(self) -> Shapes:
        """Those that a raw frame with no header may have."""
        return self.sensor.frame_shapes(self.snapshot_shape)

    @cached_property
    def spectral_response(self) -> np.ndarray | None:
        """The gain per band that `tile` leaves out, if any. Methods find the scene times it."""
        return self.physics.spectral_response(self.mask, self.sensitivity)

    def turned(self, array: Array) -> Array:
        """A snapshot, cube or mask in which light is dispersed to the right."""
        return orientation.turned(array, self.direction)

    def unturned(self, array: Array) -> Array:
        """The inverse of `turned`."""
        return orientation.unturned(array, self.direction)

    def transmission(self, entries: np.ndarray) -> np.ndarray:
        """For any pixels of `mask`, the share of each band (or of all bands alike) that is recorded."""
        return self._transmission(entries, self.sensitivity).detach().cpu().numpy()

    def optics(self) -> Optics:
        """The differentiable map from a cube to its snapshot, both as the sensor sees them."""
        optics = self.strip()
        return replace(optics, mask=orientation.unturned(optics.mask, self.direction, rows=2), direction=self.direction)

    def strip(self, rows: slice = _ALL) -> Optics:
        """The optics of some rows of the turned scene."""
        return self._turned_optics(rows, _ALL, self.sensitivity)

    def tile(self, rows: slice = _ALL, columns: slice = _ALL) -> Optics:
        """The optics of part of the turned scene, as methods get them: without the spectral response."""
        gains, response = self.sensitivity, self.spectral_response
        if response is not None:
            gains = None if response is gains else (1 if gains is None else gains) / response
        return self._turned_optics(rows, columns, gains)

    def _turned_optics(self, rows: slice, columns: slice, gains: np.ndarray | None) -> Optics:
        mask = self.learned if self.learned is not None and self.filters is None else self.mask
        entries = orientation.turned(mask, self.direction)[rows, columns]  # type: ignore[type-var]
        physics, fields = self._recognised
        return physics(as_batch(self._transmission(entries, gains)), self.shifts, self.wavelengths, **fields)

    def _transmission(self, entries: np.ndarray | Tensor, gains: np.ndarray | None) -> Tensor:
        if self.filters is None:
            shares = as_tensor(entries)
        else:
            table = as_tensor(self.filters if self.learned is None else self.learned)
            shares = F.embedding(torch.from_numpy(np.array(entries, np.int32)).to(table.device), table)
        return shares if gains is None else shares * as_tensor(gains).to(shares.device)
