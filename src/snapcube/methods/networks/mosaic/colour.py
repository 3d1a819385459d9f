"""The local colour, in filter space: taken out of the frame before the network, and fitted again after it.

An even patch thus looks grey to the network, whatever its spectrum and however wrong the calibration. It prints no
grid, and its spectrum is not bound to the network's few smooth ones. The shipped weights depend on every constant here.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from snapcube.methods.mosaics.cells import blurred, doubled, halved, times
from snapcube.methods.mosaics.filter_space import FilterSpace
from snapcube.physics.spectra import RANK
from snapcube.physics.tensors import upload

_WINDOW = (1, 2, 1)  # like all taps here, over pairs of cells
_WINDOWS = ((1, 4, 6, 4, 1), (1, 10, 1))  # of the fit: wide against noise, then narrow for edges
_GUESS = 0.01  # the weight of a grey guess where a filter's pixels are missing
_DARKEST = 1e-6  # of the exposure
_FAINTEST = 1e-7  # power, relative to the brightness
_GROUPS = RANK + 1  # of components that share a gate: each smooth pattern, and all the rest
_DOUBTS, _GATE_WIDTH = 8, 32


class Balanced(NamedTuple):
    """A frame y = frame + mean tint, as maps of cells."""

    frame: Tensor  # N, with missing pixels filled in
    colour: Tensor  # N: each filter's local mean, over the level
    tint: Tensor  # N: what of that is not grey
    level: Tensor  # 1: the local brightness, and no less than the noise
    mean: Tensor  # 1: the cell's own brightness
    scale: Tensor  # 1: between the two, and never 0

    @staticmethod
    def of(frame: Tensor, weight: Tensor | None, noise: Tensor, space: FilterSpace) -> "Balanced":
        total, mean = blurred(halved(frame), _WINDOW), frame.mean(3, keepdim=True)
        count = blurred(torch.ones_like(total) if weight is None else halved(weight), _WINDOW)
        if weight is not None:
            grey = total.mean(3, keepdim=True) / (count.mean(3, keepdim=True) + _DARKEST)
            total, count = total + _GUESS * grey, count + _GUESS
        local = total / count
        level = doubled(local.mean(3, keepdim=True).abs() + (noise + _DARKEST), frame)
        colour = doubled(local, frame) / level
        if weight is not None:
            mean = (mean + _GUESS * level) / ((weight * colour).mean(3, keepdim=True).abs() + _GUESS)
            frame = frame.addcmul(1 - weight, mean * colour)
        tint = times(colour, space.untinted)
        return Balanced(frame.addcmul(tint, mean, value=-1), colour, tint, level, mean, (mean.abs() + level) / 2)


class ColourFit(nn.Module):
    """Regresses what the network's estimate leaves of each filter on the brightness, in a wide and a narrow window.

    Inverting the filters amplifies noise and aliasing, so each component of the wide fit, and of what the narrow one
    adds to it, passes a learned gate on their powers: wavelet shrinkage. The network says which cells to trust.
    """

    def __init__(self, state: int, conditions: int) -> None:
        super().__init__()
        self.doubts = nn.Parameter(0.2 * torch.eye(state, _DOUBTS))
        self.read = nn.Linear(len(_WINDOWS) * (_GROUPS + 1) + 1, _GATE_WIDTH)
        self.bias = nn.Linear(conditions, _GATE_WIDTH)
        self.gates = nn.Linear(_GATE_WIDTH, len(_WINDOWS) * _GROUPS)
        self.gates.bias.data = torch.where(torch.arange(len(self.gates.bias)) < RANK // 2, 3.0, 0.0)

    def forward(
        self, space: FilterSpace, seen: Balanced, residual: Tensor, state: Tensor, noise: Tensor, conditions: Tensor
    ) -> Tensor:
        """The spectrum to add for each unit of a cell's brightness."""
        size = residual.shape[3]
        trust = 1 / (1 + times(state, self.doubts[None]).square().sum(3, keepdim=True) / seen.scale.square())
        trust = trust / seen.scale  # as shot noise asks
        weight = trust * seen.mean
        products = halved(residual.addcmul(seen.tint, seen.mean) * weight)
        sums = halved(torch.cat([weight * seen.mean, residual.square().mean(3, keepdim=True) * trust], 3))
        layers, powers, misfits, wider = [], [], [], torch.zeros_like(products)
        for window in _WINDOWS:
            energy, misfit = (blurred(sums, window) + _DARKEST**2).split(1, 3)
            fit = blurred(products, window) / energy
            added, wider = fit - wider, fit
            smooth = times(added, space.patterns / size)
            rest = added - times(smooth, space.patterns.mT)
            layers.append((smooth, rest))
            powers += [smooth.square(), rest.square().mean(3, keepdim=True) / size]
            misfits.append(misfit / energy / size)
        logs = (torch.cat([*powers, *misfits, halved((noise / seen.level).square()) / size], 3) + _FAINTEST).log()
        hidden = self.read(logs / 4 + 2.5) + self.bias(conditions)[:, None, None]
        gates = (self.gates(hidden.relu()) + logs @ upload(_significances(), logs.device)).sigmoid().split(_GROUPS, 3)
        gated = zip(layers, gates, strict=True)
        wide, narrow = ((smooth * gate[..., :RANK], rest * gate[..., RANK:]) for (smooth, rest), gate in gated)
        smooth, rest = map(torch.add, wide, narrow)
        return doubled(times(rest + times(smooth, space.patterns.mT), space.inverse), residual)


def _significances() -> np.ndarray:
    """From the logarithms of the powers, misfits and noise to that of each power over its window's misfit."""
    windows = len(_WINDOWS)
    return np.vstack([np.eye(windows * _GROUPS), -np.eye(windows).repeat(_GROUPS, 1), np.zeros(windows * _GROUPS)])
