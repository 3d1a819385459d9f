"""What every method is given besides the optics."""

from typing import NamedTuple

from torch import Tensor


class Measurement(NamedTuple):
    """A frame, or a tile of one, with how far to trust it. All in the frame's units.

    `exposure` describes the whole frame and comes from outside, so that tiles agree.
    """

    frame: Tensor  # batch x 1 x rows x columns
    noise: Tensor  # standard deviation: shaped like the frame, or batch x 1 x 1 x 1
    weight: Tensor | None  # shaped like the frame: 1, or 0 where a pixel is saturated or dead; None if all are 1
    exposure: Tensor  # batch x 1 x 1 x 1, positive: the value of the flat cube that would give as much light
