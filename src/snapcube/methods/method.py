"""What a method is. Subclassing with a `name` registers one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from torch import Tensor, nn

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.methods.bracketing import bracketed
from snapcube.methods.replay import Replay
from snapcube.methods.tiling import Tiling
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics

Plan = TypeVar("Plan")
Solve = Callable[[Measurement], Tensor]

REGISTERED: list[type["Method"]] = []


@dataclass(frozen=True)
class NoSettings:
    pass


class Method(nn.Module, ABC, Generic[Plan]):
    """A way from frames to cubes in two steps: `prepare` once for each tile of a camera, then a call for each frame."""

    name: str
    Config: ClassVar[type] = NoSettings  # a dataclass, filled from a recipe's [network] table and stored with weights
    serves: ClassVar[type[Optics]] = Optics  # type: ignore[type-abstract]  # the kind of camera, or all kinds
    learned: ClassVar[bool] = False

    any_bands = True  # whether it serves other bands and shifts than those it was built for
    any_lamp = False  # whether it does as well with filters that a lamp's spectrum has been multiplied into
    margin = 32  # pixels of context that a tile needs
    tile_pixels = 2**17  # the size of tile that suits it
    plan_bytes = 0  # about what it keeps for each pixel
    static = False  # whether its steps are the same for every frame, so that a GPU can replay them

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            REGISTERED.append(cls)

    def __init__(self, config: Any, physics: type[Optics], bands: int) -> None:
        super().__init__()
        self.config = config

    def place(self, device: torch.device) -> Self:
        """Make ready to run there."""
        return self.to(device)

    def check_serves(self, camera: Camera) -> None:
        if not issubclass(camera.physics, self.serves):
            raise SnapcubeError(f"{self.name} serves only {self.serves.description}, and this camera is none")

    def identity(self) -> object:
        """All that its results depend on, besides the camera and the frame."""
        return self.name, self.config, self.state_dict()

    @abstractmethod
    def prepare(self, optics: Optics, reference: Optics) -> Plan:
        """All that depends on the camera alone. Camera-wide statistics come from `reference`, so that tiles agree."""

    @abstractmethod
    def forward(self, plan: Plan, measurement: Measurement) -> Tensor:
        """Batch x bands x rows x columns, in the frames' units."""

    def bind(self, tiling: Tiling) -> Solve:
        """A function from a whole turned frame of this camera to its cube, rows x columns x bands."""

        def prepare(optics: Optics, _: object) -> Solve:
            return self.tile_solver(partial(self, self.prepare(optics, tiling.reference)), optics, tiling)

        plans = tiling.planned(prepare, self.plan_bytes)
        return lambda measurement: tiling.stitched(solve(seen) for solve, seen in plans(measurement))

    def tile_solver(self, solve: Solve, optics: Optics, tiling: Tiling) -> Solve:
        """`solve` as it runs on a tile. A CUDA graph has working memory of its own, so only a lone tile gets one."""
        if not tiling.adaptive:
            return solve
        replayed = self.static and tiling.device.type == "cuda" and len(tiling.tiles) == 1
        return bracketed(Replay(solve) if replayed else solve, optics)
