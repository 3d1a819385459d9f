"""How to train: a recipe file's settings."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from snapcube.errors import SnapcubeError
from snapcube.files.stored import naming
from snapcube.methods.catalogue import check_network
from snapcube.settings import Between, configured, read_toml

SHIPPED = Path(__file__).parents[1] / "recipes"
Share = Annotated[float, Between(0, 1)]


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}


@dataclass(frozen=True)
class Recipe:
    """docs/training.md describes each setting."""

    method: str = "fast"
    network: dict[str, Any] = field(default_factory=dict)

    steps: Annotated[int | None, Between(1, 1e9)] = None
    minutes: Annotated[float | None, Between(1e-3, 1e6)] = None
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: Annotated[float, Between(0, 1)] = 3e-3
    weight_decay: Annotated[float, Between(0, 1)] = 0.0
    decay: Literal["linear", "cosine"] = "linear"
    clip: Annotated[float | None, Between(1e-6, 1e6)] = None
    compile: bool = False
    seed: Annotated[int, Between(0, 2**32)] = 0

    batch: Annotated[int, Between(1, 1024)] = 3
    rows: Annotated[int, Between(8, 2048)] = 56
    columns: Annotated[int, Between(8, 2048)] = 56
    augment: bool = True
    procedural: Share = 0.0
    sharp: Annotated[float, Between(0, 0.9)] = 0.1
    other_cameras: Share = 0.0
    imperfect: Share = 0.0
    shot_bits: Annotated[float | None, Between(1, 32)] = None

    def __post_init__(self) -> None:
        check_network(self.method, self.network)

    @staticmethod
    def load(source: str | Path) -> "Recipe":
        """A TOML file, or a shipped recipe by its name."""
        shipped = shipped_recipes()
        path = shipped.get(str(source), Path(source))
        with naming(source):
            if not path.suffix and not path.exists():
                raise SnapcubeError(f"no such recipe; give a file, or one of {', '.join(shipped)}")
            return configured(Recipe, read_toml(path))

    def changed(self, **settings: Any) -> "Recipe":
        return configured(Recipe, asdict(self) | settings)

    def with_method(self, method: str | None) -> "Recipe":
        """The [network] table belongs to the recipe's own method, so another starts from its defaults."""
        return self if method in (None, self.method) else self.changed(method=method, network={})

    def with_budget(self, steps: int | None, minutes: float | None) -> "Recipe":
        """Either one replaces the recipe's whole budget."""
        return self if steps is None and minutes is None else self.changed(steps=steps, minutes=minutes)
