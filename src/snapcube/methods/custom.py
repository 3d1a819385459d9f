"""A researcher's own network: a plain `torch.nn.Module` with `forward(frame, optics)`."""

import inspect
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from snapcube.errors import SnapcubeError
from snapcube.files.stored import MAX_PIXELS, naming, shape_text
from snapcube.methods.method import Solve
from snapcube.methods.network import Network
from snapcube.methods.tiling import Tiling
from snapcube.physics.maps import inpaint
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics

_LEAST_COVERAGE = 0.01  # of the mean


class CustomNetwork(Network[Optics]):
    """The module gets whole frames unless it has a `margin`, and one camera's bands unless `any_bands` is true."""

    def __init__(self, module: nn.Module, name: str | None = None, settings: dict[str, Any] | None = None) -> None:
        super().__init__(settings or {}, Optics, 0)  # type: ignore[type-abstract]
        self.module, self.name = module, name or f"{type(module).__module__}:{type(module).__qualname__}"
        self.any_bands, self.plan_bytes = getattr(module, "any_bands", False), 128
        if hasattr(module, "margin"):
            self.margin = int(module.margin)  # type: ignore[arg-type]
        else:
            self.tile_pixels = MAX_PIXELS

    @staticmethod
    def named(name: str, settings: dict[str, Any]) -> "CustomNetwork":
        """Import `mine:Net` or `folder/mine.py:Net`, and build it. Only the user's own words may come here."""
        with naming(name):
            kind = _imported(name)
            try:
                inspect.signature(kind).bind(**settings)
            except TypeError as error:
                raise SnapcubeError(f"cannot be built with the [network] table {settings}: {error}") from error
        return CustomNetwork(kind(**settings), name, settings)

    def prepare(self, optics: Optics, reference: Optics) -> Optics:
        return optics

    def forward(self, plan: Optics, measurement: Measurement) -> Tensor:
        frame = measurement.frame
        if measurement.weight is not None:  # the module knows nothing of missing pixels
            coverage = (coverage := plan.coverage()) + _LEAST_COVERAGE * coverage.mean()
            frame = inpaint(frame / coverage, measurement.weight) * coverage
        modes = {layer: layer.training for layer in self.module.modules()}
        dtype = next(self.module.parameters(), frame).dtype
        try:
            self.module.train(self.training)
            cube = self.module(frame.to(dtype, copy=True), plan.to(dtype))
        finally:  # the module is the caller's
            for layer, mode in modes.items():
                layer.training = mode
        wanted = (len(frame), plan.bands, *plan.mask.shape[2:])
        if not isinstance(cube, Tensor) or cube.shape != wanted:
            found = shape_text(cube.shape) if isinstance(cube, Tensor) else f"a {type(cube).__name__}"
            raise SnapcubeError(f"{self.name} gave {found}, not batch x bands x rows x columns: {shape_text(wanted)}")
        return cube.to(frame.dtype, copy=True)

    def tile_solver(self, solve: Solve, optics: Optics, tiling: Tiling) -> Solve:
        """The module is not told the exposure, so there is nothing to bracket."""
        return solve

    def settings(self) -> dict[str, Any]:
        return self.config

    def identity(self) -> object:
        source = getattr(inspect.getmodule(type(self.module)), "__file__", None)
        return super().identity(), source and Path(source).read_bytes()

    def train(self, mode: bool = True) -> Self:
        """The module takes this mode only while it runs."""
        self.training = mode
        return self

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """The module's own, so that `safetensors.torch.load_model` reads its weights without snapcube."""
        return self.module.state_dict(*arguments, **options)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        return self.module.load_state_dict(*arguments, **options)


def _imported(name: str) -> type[nn.Module]:
    place, _, attribute = name.rpartition(":")
    folder, module_name = (Path(place).parent, Path(place).stem) if place.endswith(".py") else (Path(), place)
    if not all(part.isidentifier() for part in (*module_name.split("."), attribute)):
        raise SnapcubeError("a network of your own is named like mine:Net or folder/mine.py:Net")
    sys.path.insert(0, entry := str(folder.absolute()))
    try:
        invalidate_caches()
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise SnapcubeError(f"there is no module {error.name} in {entry}, and none is installed") from error
    finally:
        sys.path.remove(entry)
    kind = getattr(module, attribute, None)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise SnapcubeError(f"{getattr(module, '__file__', module_name)} has no torch.nn.Module called {attribute}")
    return kind
