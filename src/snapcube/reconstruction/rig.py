"""Fitting a dispersive rig to its own frame.

A real frame shows the mask blurred, slightly shifted and with less contrast, on a dark level:

    y = D((m + k * (M - m)) x) + d

where m is the mask's local mean, and the small kernel k sums to the contrast. Neither k nor d needs a reconstruction:
k shows in the fine detail of patches, and d in the first and last columns, which receive one band each.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.camera import Camera
from snapcube.camera.validation import MAX_TRANSMISSION
from snapcube.methods.tiling import middle
from snapcube.physics.maps import box, high_pass, inner_high_pass
from snapcube.physics.tensors import as_tensor
from snapcube.reconstruction.blur import REACH, Blur, fit_blur
from snapcube.reconstruction.patches import Patches, flat, mask_behind

_HEIGHT, _WIDTH = 8, 32  # of a patch
_RIM = REACH + 1  # with the high-pass
_FEWEST, _MOST_TESTED, _MOST_FITTED = 12, 320, 128  # patches
_LIT = 0.03  # of the brightest patches: dimmer ones are left out of the fit
_MOST_SPECTRA = 40
_MEAN_WINDOW = 41  # pixels, for m
_SURE = 3.5  # standard errors
_LEAST_DEPARTURE = 0.05  # of the pattern's contrast, or in pixels
_LEAST_DARK = 0.002  # of the frame's mean
_CALM = 0.3  # the quantile of the edge patches' variances that is added to each
_MOST_CONTRAST = 2  # no true dark level leaves the frame with more than this times the mask's


class Rig(NamedTuple):
    """How a frame departs from its camera."""

    kernel: np.ndarray | None = None  # k, as the sensor sees it
    dark: float = 0.0  # d, beyond the camera's own
    peaky: bool = False  # whether the light was, in which case k holds only for that light

    def applied(self, camera: Camera) -> Camera:
        """The camera that took the frame."""
        from scipy.ndimage import convolve, uniform_filter

        if self.kernel is not None:
            mean = uniform_filter(camera.mask, (_MEAN_WINDOW, _MEAN_WINDOW, 1))
            mask = mean + convolve(camera.mask - mean, self.kernel[..., None], mode="nearest")
            camera = replace(camera, mask=mask.clip(0, MAX_TRANSMISSION))
        if self.dark:
            level = self.dark + (0 if camera.sensor.dark is None else camera.sensor.dark)
            camera = replace(camera, sensor=replace(camera.sensor, dark=level))
        return camera


class RigFit:
    """Built once for a camera, and called on each corrected frame. Its cost does not grow with the frame."""

    def __init__(self, camera: Camera) -> None:
        self.camera, (rows, columns) = replace(camera, sensitivity=None), camera.turned(camera.mask).shape[:2]
        width = columns + camera.spread
        down, across = (
            np.arange(_RIM, end - side - _RIM + 1, side) for end, side in ((rows, _HEIGHT), (width, _WIDTH))
        )
        self.possible = camera.physics.disperses and camera.bands > 2 and len(down) * len(across) >= _FEWEST
        if not self.possible:
            return
        tops, lefts = (_evenly(part.ravel(), _MOST_TESTED) for part in np.meshgrid(down, across, indexing="ij"))
        self.patches = Patches(tops, lefts, _HEIGHT, _WIDTH)
        coverage = self._patterns(self.patches.widened(2), np.ones((1, camera.bands)))
        self.open, pattern = coverage[..., 2:-2, 2:-2].mean((2, 3)).clamp(min=1e-9), high_pass(coverage)[..., 2:-2]
        slope = (pattern[..., 1:-3, :] - pattern[..., 3:-1, :]) / 2
        self.grey = torch.cat([pattern[..., 2:-2, :], slope], 1).flatten(2) / self.open[..., None]

        edge, tops = (
            max(int(np.diff(np.sort(camera.shifts))[[0, -1]].min()), 1),
            _evenly(down, _MOST_FITTED),
        )
        self.edges = Patches(np.tile(tops, 2), np.repeat([0, width - edge], len(tops)), _HEIGHT, edge)
        taller = replace(self.edges, tops=self.edges.tops - REACH, height=_HEIGHT + 2 * REACH)
        self.edge_coverage = self._patterns(taller, np.ones((1, camera.bands)))

    def __call__(self, snapshot: np.ndarray, weight: np.ndarray | None) -> Rig:
        if not self.possible:
            return Rig()
        frame, squares = self.camera.turned(snapshot), self.patches.widened(1)
        values = as_tensor(squares.cut(frame))[:, None]
        good = None if weight is None else as_tensor(squares.cut(self.camera.turned(weight)))[:, None]
        values = values if good is None else values * good
        scale = float(values.abs().mean()) or 1.0
        detail, inner = inner_high_pass(values.div_(scale)).flatten(2), values[..., 1:-1, 1:-1].flatten(2)
        valid = torch.ones_like(detail) if good is None else (box(good, 3)[..., 1:-1, 1:-1] > 0.99).flatten(2).float()
        detail, means = (
            detail.mul_(valid),
            (inner * valid).sum(2, keepdim=True) / valid.sum(2, keepdim=True).clamp(min=1),
        )

        trusted = np.ones(1) if weight is None else self.edges.cut(self.camera.turned(weight))
        edges = partial(_dark_level, self.edges.cut(frame) / scale, trusted)
        dark = edges(self.edge_coverage[:, 0, REACH:-REACH])
        contrast, departs = self._test(detail, valid, means - dark)
        if dark and contrast > _MOST_CONTRAST:  # it is light from beyond the mask's edge
            dark, departs = 0.0, self._test(detail, valid, means)[1]
        if not (blur := departs and self._blur(detail, valid, means - dark)):
            return Rig(None, dark * scale)
        kernel, peaky = blur
        if dark:  # again, now that the mask is known
            mean = self.edge_coverage.mean((0, 2), keepdim=True)
            dark = edges((mean + F.conv2d(self.edge_coverage - mean, kernel.flip(0).sum(1).view(1, 1, -1, 1)))[:, 0])
        return Rig(self.camera.unturned(kernel.numpy()), dark * scale, peaky)

    def _test(self, detail: Tensor, valid: Tensor, means: Tensor) -> tuple[float, bool]:
        """The cheap test: the frame's contrast, and whether that or its shift across the rows surely departs.

        Whatever its spectrum, light prints its own brightness times the pattern of a grey scene. Colour adds patterns
        that are all but orthogonal to that one, and count as noise here.
        """
        patterns = self.grey * (valid * means.clamp(min=0))
        residual, energies = detail - patterns[:, :1], patterns.square().sum(2)
        precision = 1 / (residual.square().sum(2) + 1e-3 * energies[:, :1] + 1e-12)
        scores, information = (patterns * residual).sum(2) * precision, (energies * precision).sum(0) + 1e-12
        estimate, error = scores.sum(0) / information, scores.std(0) * len(scores) ** 0.5 / information
        return 1 + float(estimate[0]), bool((estimate.abs() > (_SURE * error).clamp(min=_LEAST_DEPARTURE)).any())

    def _blur(self, detail: Tensor, valid: Tensor, means: Tensor) -> Blur | None:
        if self.camera.tile(middle(len(self.camera.turned(self.camera.mask)), 64)).aliases():
            return None  # colour then prints the grey pattern, and passes for contrast
        light = (means * valid).mean((1, 2))
        order = light.argsort(descending=True)
        count = int((light > _LIT * light[order[_FEWEST // 2]]).sum())
        if count < _FEWEST // 2 or light[order[count - 1]] <= 0:
            return None
        lit = _evenly(order[:count].numpy(), _MOST_FITTED)
        spectra = self.camera.tile(slice(1), slice(1)).basis(min(self.camera.bands, _MOST_SPECTRA)).T.numpy()
        frames = self._patterns(self.patches[lit].widened(_RIM), spectra) / self.open[lit, None, None]
        # Colour may not change a patch's mean, so that the contrast is measured against the brightness.
        frames[:, 1:] -= frames[:, 1:, _RIM:-_RIM, _RIM:-_RIM].mean((2, 3), keepdim=True) * frames[:, :1]
        return fit_blur(high_pass(frames)[..., 1:-1, 1:-1], detail[lit] / means[lit], valid[lit])

    def _patterns(self, patches: Patches, spectra: np.ndarray) -> Tensor:
        """Patches x K x rows x columns of the frames of even scenes with these K x bands spectra."""
        mask, parts = partial(mask_behind, self.camera), []
        for chunk in patches.widened(left=self.camera.spread).chunks(self.camera.bands):
            parts.append(as_tensor(spectra) @ as_tensor(patches[chunk].patterns(mask, self.camera.shifts)).flatten(2))
        return torch.cat(parts).unflatten(2, (patches.height, patches.width))


def _dark_level(frame: np.ndarray, weight: np.ndarray, coverage: Tensor) -> float:
    """The intercept of frame = d + a coverage over small patches, each with an `a` of its own, or 0 if unsure."""
    y, one, m = (flat(part * weight).astype(float) for part in (frame, np.ones_like(frame), coverage.numpy()))
    m /= np.sqrt(np.vecdot(m, m))[:, None] + 1e-12
    y, one = (part - m * np.vecdot(part, m)[:, None] for part in (y, one))
    leverage = np.vecdot(one, one) + 1e-12
    intercepts = np.vecdot(y, one) / leverage
    variances = np.square(y - intercepts[:, None] * one).mean(1)
    precision = leverage / (variances + np.sort(variances)[int(_CALM * len(variances))] + 1e-10)
    level = precision @ intercepts / precision.sum()
    error = np.linalg.norm(precision * (intercepts - level)) / precision.sum()
    return float(level) if abs(level) > max(_SURE * error, _LEAST_DARK) else 0.0


def _evenly(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).astype(int)]
