"""An ordinary camera that sees the same scene, as through a beam splitter."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from snapcube.camera.validation import checked_array
from snapcube.errors import SnapcubeError
from snapcube.files.stored import check_size, shape_text
from snapcube.physics.spectra import band_positions

MOST_CHANNELS = 4


@dataclass(frozen=True, eq=False)
class SideCamera:
    """What is known of it. The rest is fitted to each picture."""

    responses: np.ndarray | None = None  # channels x bands, in any units
    transform: np.ndarray | None = None  # 2 x 3, from a cube's (column, row, 1) to the picture's column and row

    def __post_init__(self) -> None:
        if self.responses is not None:
            responses = np.atleast_2d(checked_array("the side camera's responses", self.responses, (1, 2)))
            if len(responses) > MOST_CHANNELS:
                raise SnapcubeError(
                    f"a side camera has 1 to {MOST_CHANNELS} channels, but its responses are "
                    f"{shape_text(responses.shape)}; give a column of wavelengths, then one for each channel"
                )
            if responses.max() <= 0:
                raise SnapcubeError("the side camera responds to none of the bands")
            object.__setattr__(self, "responses", responses)
        if self.transform is not None:
            transform = checked_array("transform", self.transform, (2,), float)
            if transform.shape != (2, 3) or abs(np.linalg.det(transform[:, :2])) < 1e-6:
                raise SnapcubeError("transform must be two rows of three numbers, and must not flatten the picture")
            object.__setattr__(self, "transform", transform)

    def curves(self, channels: int, wavelengths: np.ndarray | None, bands: int) -> np.ndarray:
        """For a picture with so many channels, each summing to 1. Unknown ones are broad, from red to blue."""
        if self.responses is None:
            centres = 1 - (np.arange(channels)[:, None] + 0.5) / channels
            curves = np.exp(-(((band_positions(wavelengths, bands) - centres) * (channels - 1)) ** 2) * 4)
        elif channels in (1, len(self.responses)):
            curves = self.responses if channels > 1 else self.responses.sum(0, keepdims=True)
        else:
            raise SnapcubeError(
                f"the side picture varies in {channels} channels, but there are responses for {len(self.responses)}"
            )
        return curves / (np.abs(curves).sum(1, keepdims=True) + 1e-30)

    def picture(self, cube: np.ndarray, wavelengths: np.ndarray | None) -> np.ndarray:
        """R x, moved by the transform. It ends at the cube's furthest corner."""
        from scipy.ndimage import affine_transform

        channels = 3 if self.responses is None else len(self.responses)
        picture = cube @ self.curves(channels, wavelengths, cube.shape[2]).T.astype(np.float32)
        if self.transform is None:
            return picture
        bottom, right = np.subtract(cube.shape[:2], 1)
        corners = self.transform @ [[0, right, 0, right], [0, 0, bottom, bottom], [1, 1, 1, 1]]
        shape = tuple(corners.max(1)[::-1].clip(0).round().astype(int) + 1)
        check_size(shape)
        inverse = np.linalg.inv(np.vstack([self.transform[::-1, [1, 0, 2]], [0, 0, 1]]))
        planes = np.moveaxis(picture, 2, 0)
        return np.dstack([affine_transform(plane, inverse, output_shape=shape, mode="nearest") for plane in planes])

    def under(self, lamp: np.ndarray) -> "SideCamera":
        """For cubes that have been divided by this spectrum."""
        return self if self.responses is None else replace(self, responses=self.responses * lamp)

    def widened(self, below: int, above: int) -> "SideCamera":
        """For cubes with so many more bands, where its responses are unknown."""
        more = (0, 0), (below, above)
        return self if self.responses is None else replace(self, responses=np.pad(self.responses, more))

    def cropped(self, top: int, left: int) -> "SideCamera":
        """For cubes that start at this pixel."""
        move = [[1, 0, left], [0, 1, top], [0, 0, 1]]
        return self if self.transform is None else replace(self, transform=self.transform @ move)


class SideFit(NamedTuple):
    """What was found of one picture."""

    transform: np.ndarray
    registered: bool  # whether the transform was searched for, as none was stored or that one did not fit
    gamma: float | None  # the power that made it linear, or None for sRGB
    used: float  # the share of the cube where the picture had a say

    @property
    def encoding(self) -> str:
        return "sRGB" if self.gamma is None else "linear" if self.gamma == 1 else f"gamma {self.gamma:g}"
