"""How to train: a recipe file's settings."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Recipe:
    """docs/training.md describes each setting. Shares are of the training steps."""

    method: Literal["fast", "s2mlp"] = "fast"
    network: dict[str, Any] = field(default_factory=dict)

    steps: int | None = None
    minutes: float | None = None
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    decay: Literal["linear", "cosine"] = "linear"
    clip: float = 0.1
    compile: bool = False
    seed: int = 0

    batch: int = 3
    rows: int = 56
    columns: int = 56
    augment: bool = True
    procedural: float = 0.0
    other_cameras: float = 0.0
    imperfect: float = 0.0
    shot_bits: float | None = None
