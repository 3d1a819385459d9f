"""Unrolled demosaicing at the resolution of the cells. Nothing at full resolution exists before the cube itself."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.methods.mosaics.balance import GreyWorld
from snapcube.methods.mosaics.cells import Cell, accumulate, cell_of, cosines, times, unshuffled
from snapcube.methods.mosaics.filter_space import ROUGH_DAMPING, FilterSpace
from snapcube.methods.mosaics.method import MosaicMethod
from snapcube.methods.network import Network, root_rmse
from snapcube.methods.networks.mosaic.colour import Balanced, ColourFit
from snapcube.methods.networks.mosaic.layers import (
    CONDITIONS,
    ORDERS,
    Block,
    Gains,
    MosaicConfig,
    Tables,
    Terms,
    first_tables,
    joint,
)
from snapcube.physics.kinds.mosaic import Mosaic
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.spectra import RANK
from snapcube.physics.tensors import upload

# The shipped weights depend on these.
_ALIASED = 3  # colours whose places in the cell's spectrum describe a layout
_USUAL_CONTRAST, _CONTRAST_DAMPING = 0.5, 0.1  # of a colour's pattern
_SLOPES = (-3, 5)  # the least and greatest, where grey has 1
_LEAST_NOISE = 0.003  # of the exposure: less is as good as none
_LONGEST_STEP = 2.2  # times the one that would fit the frame; the learned ones grow far longer in small cells

_WRITERS = (".write.", ".branch.2.", "encoders.")  # the last layer on each way to the state
_PATCH, _PATCH_WEIGHT, _GRID_WEIGHT = 16, 0.5, 30  # in the loss: pixels, and the weights of two kinds of error


class MosaicPlan(NamedTuple):
    cell: Cell
    space: FilterSpace
    features: Tensor  # of the camera
    embed: Tensor  # N x state
    decode: Terms  # state x N each
    encode: list[Terms]  # N x state each
    linear: Tensor  # state x (N bands)
    slope: Tensor  # N x bands


class MosaicNetwork(MosaicMethod[MosaicPlan], Network[MosaicPlan]):
    """Stages that each take a step through the physics, and then correct the state with a block of convolutions.

    Within a cell, the scene is a few smooth spectra times cosines, plus one image of fine detail along a line in the
    space of spectra. Both follow linearly from the state, and the step is a gradient step on each factor.
    """

    name = "mosaic"
    Config = MosaicConfig
    any_bands = True

    def __init__(self, config: MosaicConfig, physics: type[Optics], bands: int) -> None:
        super().__init__(config, physics, bands)
        state, later = config.state, range(1, config.stages)
        decoder, encoder = first_tables(state)
        self.camera, self.noise = nn.Linear(_ALIASED * ORDERS + RANK + 2, CONDITIONS), nn.Linear(1, CONDITIONS)
        both = encoder.linear + F.pad(encoder.detail, (0, 0, 0, 0, 0, RANK - 1))
        self.embed = nn.Parameter(both + 0.02 * torch.randn_like(both))
        self.hints = nn.Parameter(0.02 * torch.randn(state, RANK + 2, 1, 1))
        self.decoder = Tables(decoder)
        self.encoders = nn.ModuleList(Tables(first_tables(state)[1]) for _ in later)
        self.steps = nn.ModuleList(Gains(state) for _ in later)
        depths = (config.deep * (1 - index % 2) for index in range(config.stages))
        self.blocks = nn.ModuleList(Block(state, config.hidden, deep) for deep in depths)
        self.colour_fit = ColourFit(state, CONDITIONS)
        self.margin_cells = 2 * (config.stages + 1 if config.deep else config.stages // 2 + 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def grown(self, settings: dict[str, Any]) -> Self:
        """With more stages, hidden channels or branches, none of which changes the state yet."""
        sizes = {name: max(size, settings.get(name, 0)) for name, size in self.settings().items() if name != "state"}
        grown, trained = type(self)(replace(self.config, **sizes), Mosaic, RANK), self.state_dict()
        for name, weight in grown.state_dict().items():
            if any(writer in name for writer in _WRITERS):
                weight.zero_()
            if name in trained:
                weight[tuple(map(slice, trained[name].shape))] = trained[name]
        return grown

    def prepare(self, optics: Optics, reference: Optics, damping: float | Tensor = ROUGH_DAMPING) -> MosaicPlan:
        assert isinstance(optics, Mosaic)
        cell, device = cell_of(optics.period), optics.mask.device
        space = FilterSpace.of(optics.responses(cell), optics.wavelengths, damping)
        waves, (batch, size, _) = upload(cosines(cell), device), space.patterns.shape
        # The state holds spectra, and not what they print, so it means the same through sharp filters and broad ones.
        contrasts = space.contrasts[:, None] / upload([1] + [_USUAL_CONTRAST] * (RANK - 1), device)
        duals = space.patterns * contrasts * (1 + _CONTRAST_DAMPING) / (contrasts.square() + _CONTRAST_DAMPING)
        products = joint(duals, waves) / size
        aliases = products.sum(1)[:, ORDERS : (1 + _ALIASED) * ORDERS].abs()
        sides = upload(np.tile(np.subtract(cell, 4.0), (batch, 1)), device)
        linear = (waves @ self.decoder.linear[..., 0].mT).flatten(0, 1) @ (space.smooth * contrasts.mT)
        return MosaicPlan(
            cell,
            space,
            features=self.camera(torch.cat([2 * aliases, space.contrasts.log() / 2 + 1, sides], 1)),
            embed=products @ self.embed.flatten(1).T,
            decode=Terms(*(matrix.mT for matrix in self.decoder(space.printed * contrasts, waves))),
            encode=[encoder(duals / size, waves / size) for encoder in self.encoders],
            linear=linear.view(batch, self.config.state, -1),
            slope=space.patterns @ space.smooth / size,
        )

    def adapter(self, plan: MosaicPlan, optics: Mosaic) -> Callable[[Measurement], MosaicPlan]:
        balance = GreyWorld(optics, plan.cell)

        def balanced(measurement: Measurement) -> MosaicPlan:
            optics, lamp, damping = balance(measurement)
            plan = self.prepare(optics, optics, damping)
            linear = (plan.linear.unflatten(2, (-1, optics.bands)) * lamp).flatten(2)
            space = plan.space._replace(inverse=plan.space.inverse * lamp)
            return plan._replace(space=space, linear=linear, slope=plan.slope * lamp)

        return balanced

    def renderer(self, plan: MosaicPlan, measurement: Measurement) -> Callable[[slice], Tensor]:
        space, noise = plan.space, measurement.noise / measurement.exposure
        gain = space.gains.mean(1)[:, None, None, None]
        frame = unshuffled(measurement.frame, plan.cell) * (gain / space.gains[:, None, None] / measurement.exposure)
        weight = None if measurement.weight is None else unshuffled(measurement.weight, plan.cell)
        seen = Balanced.of(frame, weight, noise, space)
        conditions = F.silu(plan.features + self.noise((noise.flatten(1) + _LEAST_NOISE).log() + 4.5))
        # The colour that was taken out, and the sizes of shot noise and of read noise.
        colour = times(seen.colour, space.patterns / frame.shape[3]) * seen.level
        hints = torch.cat([colour, 10 * noise * seen.level.sqrt(), 10 * noise.expand_as(seen.level)], 3)
        state = accumulate(times(seen.frame, plan.embed), hints, self.hints.flatten(1).T.expand(len(frame), -1, -1))
        unit, half = seen.scale.reciprocal(), frame.new_full((), 0.5)

        def decoded(state: Tensor) -> Terms:
            """At the frame's own samples, with the residual in the place of the linear term."""
            detail = times(state, plan.decode.detail)
            slope = seen.colour.addcmul(times(state, plan.decode.slope), unit).clamp_(*_SLOPES)
            residual = accumulate(seen.frame.addcmul(slope, detail, value=-1), state, -plan.decode.linear)
            return Terms(residual, detail, slope)

        state = self.blocks[0](state, conditions)
        for block, step, encode in zip(self.blocks[1:], self.steps, plan.encode, strict=True):
            residual, detail, slope = decoded(state)
            # Each factor's gradient is bounded as in Gauss-Newton, or vivid colours and lights would diverge.
            bounded = slope / half.addcmul(slope, slope, value=0.5), (detail * unit).clamp_(-1, 1)
            gradients = residual, *(residual * factor for factor in bounded)
            sizes = _stable(step(conditions)[:, None], encode, plan.decode)
            for gradient, matrix in zip(gradients, encode, strict=True):
                state = accumulate(state, gradient, matrix * sizes)
            state = block(state, conditions)
        residual, detail, slope = decoded(state)
        spectrum = self.colour_fit(space, seen, residual, state, noise, conditions)
        units = measurement.exposure / gain
        linear, offset = plan.linear * units[:, 0], spectrum * (seen.mean * units)
        slope = (spectrum + times(slope - seen.tint, plan.slope)) * units

        def render(rows: slice) -> Tensor:
            pixels = times(state[:, rows], linear).unflatten(3, (frame.shape[3], -1)).add_(offset[:, rows, :, None])
            return pixels.addcmul_(detail[:, rows, ..., None], slope[:, rows, :, None])

        return render

    def loss(self, plan: MosaicPlan, measurement: Measurement, truth: Tensor) -> Tensor:
        """Users average patches and see grids, so errors in either count extra."""
        error, (down, across) = self(plan, measurement) - truth, plan.cell
        patches = F.avg_pool2d(error, min(_PATCH, *error.shape[2:]))
        cells = error[..., : error.shape[2] // down * down, : error.shape[3] // across * across].movedim(1, 3)
        cells = cells.unflatten(2, (-1, across)).unflatten(1, (-1, down))
        energy = cells.detach().square().mean((2, 4, 5), keepdim=True)
        calm = 1 / (energy + energy.mean((1, 3), keepdim=True) + 1e-12)  # the error along an edge is no grid
        grid = (cells * calm).sum((1, 3)) / calm.sum((1, 3))
        parts = error, _PATCH_WEIGHT**0.5 * patches, _GRID_WEIGHT**0.5 * (grid - grid.mean((1, 2), keepdim=True))
        return root_rmse(torch.stack([part.square().mean((1, 2, 3)) for part in parts]).sum(0))

    def repeated(self) -> Iterable[nn.Module]:
        return self.blocks


def _stable(sizes: Tensor, encode: Terms, decode: Terms) -> Tensor:
    """A step multiplies a grey cell's residual by 1 - G. Its sizes are cut so that G's spectral radius is bounded."""
    loop = (encode.linear * sizes) @ decode.linear + (encode.detail * sizes) @ decode.detail
    power = loop.detach()
    for _ in range(3):
        power = power @ power
    radius = power.square().sum((1, 2), keepdim=True) ** (1 / 16)  # by Gelfand's formula
    return sizes / (radius / _LONGEST_STEP).clamp(min=1)
