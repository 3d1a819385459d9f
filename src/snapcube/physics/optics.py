"""The linear map A from cube to frame, and all else that a kind of camera must answer. The kinds are in `kinds/`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from snapcube.physics.maps import mix
from snapcube.physics.spectra import RANK, band_positions, smooth_basis
from snapcube.physics.tensors import upload

# From rows, columns and wavelengths to a mask, or to a map of filter numbers and its table of filters.
Design = Callable[[int, int, np.ndarray, Generator], tuple[np.ndarray, np.ndarray | None]]

_CALM_BLOCK, _CALM_SPECTRA = (8, 8), 10


@dataclass(frozen=True, eq=False)
class Optics(ABC):
    """y = A x = D (M x): the cube x is multiplied by the mask M, and D moves its bands and adds them up.

    Cubes are batch x bands x rows x columns, and frames batch x 1 x rows x columns, longer by `spread` along
    `direction`. The mask is shaped like a cube, with a single band where all bands share it and a batch of one where
    all cubes do. Methods only get optics whose direction is right.
    """

    mask: Tensor
    shifts: tuple[float, ...]  # how many pixels each band moves; the least is 0
    wavelengths: np.ndarray | None = None
    direction: str = "right"

    kind: ClassVar[str]  # its name in a camera file
    subkind: ClassVar[str] = ""  # the name of a special case of a kind, which is recognised from the mask
    description: ClassVar[str] = "a camera of its own kind"  # for messages
    disperses: ClassVar[bool] = False  # whether that file has shifts and a direction
    whole_rows: ClassVar[bool] = False  # whether tiles must span whole rows
    designs: ClassVar[dict[str, Design]]  # cameras for simulations; the first is the demo's

    @classmethod
    def recognised(cls, mask: np.ndarray, filters: np.ndarray | None) -> dict[str, Any] | None:
        """For a subkind: its own fields, if a camera with this mask, or this map of these filters, is one."""
        return None

    @property
    def bands(self) -> int:
        return len(self.shifts)

    @property
    def spread(self) -> int:
        """How many pixels longer than the scene a frame is."""
        return math.ceil(max(self.shifts))

    @abstractmethod
    def disperse(self, cube: Tensor) -> Tensor:
        """D x: the frame without the mask."""

    @abstractmethod
    def windows(self, frame: Tensor) -> Tensor:
        """D^T y: for each band, the part of the frame that it lights. It may be a view of the frame."""

    def forward(self, cube: Tensor) -> Tensor:
        return self.disperse(self.mask * cube)

    def adjoint(self, frame: Tensor) -> Tensor:
        return self.mask * self.windows(frame)

    @cached_property
    def gram(self) -> Tensor:
        """A frame G with A A^T <= diag(G), and equal where shifts are whole.

        x + A^T ((y - A x) / G) thus projects onto the frame, or with fractional shifts moves safely towards it.
        """
        return self.disperse(self.mask.square().expand(-1, self.bands, -1, -1))

    def coverage(self) -> Tensor:
        """A 1: the frame of a scene that is 1 everywhere."""
        return self.disperse(self.mask.expand(-1, self.bands, -1, -1))

    def with_mask(self, mask: Tensor) -> Self:
        return replace(self, mask=mask)

    def to(self, target: torch.device | torch.dtype | str) -> Self:
        return self.with_mask(self.mask.to(target))

    def basis(self, size: int = RANK) -> Tensor:
        """Bands x `size` smooth spectra on the mask's device, running along the dispersion if there is any."""
        positions = band_positions(self.wavelengths, self.bands)
        backwards = positions[np.argmax(self.shifts)] < positions[np.argmin(self.shifts)]
        return upload(smooth_basis(1 - positions if backwards else positions, size), self.mask.device)

    def on(self, basis: Tensor) -> "SubspaceOptics":
        """A B, for a bands x K basis B."""
        return SubspaceOptics(self, basis)

    def even_frames(self, spectra: Tensor) -> Tensor:
        """1 x K x rows x columns: the frame of an even scene of each of these bands x K spectra."""
        everywhere = torch.ones_like(self.mask[:, :1])
        return torch.cat([self.on(spectrum[:, None]).forward(everywhere) for spectrum in spectra.T], 1)

    def calm_blocks(self) -> Tensor:
        """Blocks x rows x columns x K: patterns that span what a calm scene prints on `sample_blocks` of a frame.

        By default that is one smooth colour, any smooth shading, and a slope for each of the three coarsest colours.
        """
        colours = sample_blocks(self.even_frames(self.basis(_CALM_SPECTRA) / self.mask.mean()), _CALM_BLOCK)
        waves = shading(*_CALM_BLOCK)
        slopes = (colours[..., k, None] * waves[..., :2] for k in (1, 2, 3))
        return torch.cat([colours, colours[..., :1] * waves, *slopes], 3)

    def preconditioner(self, basis: Tensor) -> "Preconditioner":
        """An inverse of A B (A B)^T. By default that is taken to be diagonal."""
        operator = self.on(basis)
        gram = operator.forward(operator.adjoint(torch.ones_like(self.coverage())))
        return lambda residual, damping, weight=None: (
            (residual if weight is None else residual * weight) / (gram + damping)
        )

    def flat_fielded(self, reference: "Optics") -> tuple[Self, Tensor | None]:
        """Optics that pass about as much everywhere as `reference`, and the flat field that was divided out, if any.

        A scene times that flat field gives the same frame through them.
        """
        return self, None

    def aliases(self) -> bool:
        """Whether distant bands print one pattern within the frame, but not along its edges."""
        return False

    def stray_light(self, mean: Tensor) -> tuple[Tensor | None, Tensor]:
        """What to add to each band's mask, if anything, and each pixel's gain.

        With that added, the flat spectrum stands for light that misses the mask's pattern. `mean` is the mean frame of
        a flat scene. Dividing by the gains takes brightness's pattern out, if anything can.
        """
        return None, mean

    @staticmethod
    def spectral_response(mask: np.ndarray, sensitivity: np.ndarray | None) -> np.ndarray | None:
        """A gain per band that methods should take for part of the scene, and not of the mask."""
        return None

    @classmethod
    def random(cls, count: int, rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> Self:
        """For training: a batch of cameras of this kind that differ only in their masks."""
        masks = np.array([cls.random_mask(rows, columns, wavelengths, rng) for _ in range(count)])
        return cls(torch.from_numpy(masks).movedim(3, 1), cls.random_shifts(len(wavelengths), rng), wavelengths)

    def repeated_over(self, rows: int, columns: int) -> Self:
        """Random cameras at their full size, where `random` gave only the part that repeats."""
        return self

    @staticmethod
    @abstractmethod
    def random_mask(rows: int, columns: int, wavelengths: np.ndarray, rng: Generator) -> np.ndarray:
        """Rows x columns x (bands or 1): the mask of some camera of this kind, for training."""

    @staticmethod
    def random_shifts(bands: int, rng: Generator) -> tuple[float, ...]:
        return (0,) * bands

    def imperfect_frame(self, cube: Tensor, real: Tensor) -> Tensor:
        """For training: frames that may depart from this model, by random draws on the device, where `real` is true."""
        return self.forward(cube)


def sample_blocks(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Blocks x rows x columns x channels, for about 20 x 20 blocks of this shape."""
    down, across = (max(length // 20, side) for length, side in zip(maps.shape[2:], shape, strict=True))
    return maps[0].unfold(1, shape[0], down).unfold(2, shape[1], across).flatten(1, 2).movedim(0, 3)


def shading(rows: int, columns: int) -> Tensor:
    """Rows x columns x K: the lower half of a block's cosines, from its two slopes upwards."""
    down, across = (
        torch.cos(torch.pi * torch.arange(n)[:, None] * (torch.arange(n) + 0.5) / n) for n in (rows, columns)
    )
    orders = range(1, min(rows, columns))
    return torch.stack([down[i].outer(across[n - i]) for n in orders for i in range(n + 1)], 2)


class Preconditioner(Protocol):
    def __call__(self, residual: Tensor, damping: Tensor | float, weight: Tensor | None = None) -> Tensor:
        """P r, with P near (A A^T + damping)^-1, so that x + A^T P (y - A x) all but fits the frame in one step."""


class SubspaceOptics:
    """A B, from batch x K x rows x columns coefficients to the frame, by way of the bands. Kinds have quicker ways."""

    def __init__(self, optics: Optics, basis: Tensor) -> None:
        self.optics, self.basis = optics, basis

    def forward(self, coefficients: Tensor) -> Tensor:
        return self.optics.forward(mix(self.basis, coefficients))

    def adjoint(self, frame: Tensor) -> Tensor:
        return self.masked(self.gathered(frame))

    def gathered(self, frame: Tensor) -> Tensor:
        """The first half of the adjoint, which undoes the dispersion and is the same for any mask."""
        return self.optics.windows(frame)

    def masked(self, gathered: Tensor) -> Tensor:
        """The second half, which may overwrite what the first gave."""
        return mix(self.basis.T, self.optics.mask * gathered)
