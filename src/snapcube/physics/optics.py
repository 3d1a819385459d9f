"""The linear map A from cube to frame, for filter arrays and CASSI alike."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Optics:
    """`frame = sum over bands of shift(mask * cube)`.

    Cubes are batch x bands x rows x columns, and frames batch x 1 x rows x (columns + spread). Band b moves right
    by `shifts[b] >= 0` pixels; a fractional shift shares its light between the two pixels that it straddles.
    The mask is shaped like a cube, with a single band where all bands share it and a batch of one where all cubes do.

    >>> optics = Optics(torch.ones(1, 1, 1, 2), shifts=(0, 1.5))
    >>> optics.forward(torch.ones(1, 2, 1, 2)).flatten().tolist()
    [1.0, 1.5, 1.0, 0.5]
    """

    mask: Tensor
    shifts: tuple[float, ...]

    @property
    def bands(self) -> int:
        return len(self.shifts)

    @property
    def spread(self) -> int:
        """How many columns the frame has beyond the scene's."""
        return math.ceil(max(self.shifts))

    @cached_property
    def taps(self) -> list[tuple[int, int, float]]:
        """Where light lands: (band, whole shift, share of the band's light)."""
        return [
            (band, offset, 1 - abs(shift - offset))
            for band, shift in enumerate(self.shifts)
            for offset in range(math.floor(shift), math.ceil(shift) + 1)
        ]

    @cached_property
    def gram(self) -> Tensor:
        """A frame G with `A A^T <= diag(G)`, and equal where shifts are whole.

        `cube + adjoint(residual / G)` thus projects onto the frame, or with fractional shifts moves safely towards it.
        """
        return self.disperse(self.mask.square().expand(-1, self.bands, -1, -1))

    def coverage(self) -> Tensor:
        """The frame of a scene that is 1 everywhere."""
        return self.disperse(self.mask.expand(-1, self.bands, -1, -1))

    def forward(self, cube: Tensor) -> Tensor:
        return self.disperse(self.mask * cube)

    def adjoint(self, frame: Tensor) -> Tensor:
        return self.mask * self.windows(frame)

    def disperse(self, cube: Tensor) -> Tensor:
        """Shift and sum the bands, without the mask."""
        if not self.spread:
            return cube.sum(1, keepdim=True)
        batch, _, rows, columns = cube.shape
        frame, planes = cube.new_zeros(batch, rows, columns + self.spread), cube.unbind(1)
        for band, offset, share in self.taps:
            frame[..., offset : offset + columns].add_(planes[band], alpha=share)
        return frame[:, None]

    def windows(self, frame: Tensor) -> Tensor:
        """The adjoint of `disperse`: for each band, the part of the frame that it lights."""
        if not self.spread:
            return frame.expand(-1, self.bands, -1, -1)
        columns = frame.shape[-1] - self.spread

        def window(shift: float) -> Tensor:
            left, right = (frame.narrow(-1, start, columns) for start in (math.floor(shift), math.ceil(shift)))
            return torch.lerp(left, right, shift % 1) if shift % 1 else left

        return torch.cat([window(shift) for shift in self.shifts], 1)

    def to(self, device: torch.device | str) -> "Optics":
        return replace(self, mask=self.mask.to(device))
