"""The paper's ablations: each variation trained for the same number of steps, and scored."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from snapcube.benchmarks.cost import parameters
from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.reports.tables import Table, figure
from snapcube.training.recipe import Recipe
from snapcube.training.run import train

_SIMPLE = {"fusion": False, "alpha": 0}
VARIATIONS: dict[str, dict[str, Any]] = {
    "full": {},
    "bare": _SIMPLE | {"mask_branch": False, "projection_loss": False},
    "with-mask-branch": _SIMPLE | {"projection_loss": False},
    "with-projection-loss": _SIMPLE,
    "with-fusion": {"alpha": 0},
    "channels-28": _SIMPLE | {"channels": 28},
    **{f"levels-{levels}": {"levels": levels} for levels in (2, 4)},
    **{block: {"block": block} for block in ("resblock", "swin", "spectral-attention")},
    **{f"step-{step}": {"step": step} for step in (7, 9, 13)},
    **{f"alpha-{alpha}": {"alpha": alpha} for alpha in (0.1, 0.5)},
}


class Outcome(NamedTuple):
    variation: str
    parameters: int | None
    psnrs: list[float]  # one for each seed


def ablate(
    cubes: Mapping[str, Cube],
    validation: Mapping[str, Cube],
    camera: Camera,
    recipe: Recipe,
    variations: Sequence[str],
    seeds: int,
    folder: Path,
    device: str,
) -> Iterator[Outcome]:
    """Each run keeps its checkpoint in `folder`, so a second call goes on where the first stopped."""
    if recipe.method != "s2mlp":
        raise SnapcubeError(f"the ablations vary s2mlp, and the recipe is for {recipe.method}")
    if unknown := [name for name in variations if name not in VARIATIONS]:
        raise SnapcubeError(f"unknown variation {unknown[0]!r}; choose from {', '.join(VARIATIONS)}")
    for name in variations:
        runs = [
            train(
                cubes,
                camera,
                recipe.changed(network=recipe.network | VARIATIONS[name], seed=seed),
                weights_path(folder, name, recipe.steps, seed),
                validation=validation,
                device=device,
            )
            for seed in range(seeds)
        ]
        yield Outcome(name, parameters(runs[0].network), [run.training["validation_psnr"] for run in runs])


def weights_path(folder: Path, variation: str, steps: int | None, seed: int) -> Path:
    return folder / f"{variation}-{steps}-steps-seed-{seed}.safetensors"


def ablation_table(outcomes: Sequence[Outcome], camera: str, steps: int) -> Table:
    rows = [
        [name, figure(count, 3, 1e-6), figure(fmean(psnrs), 2), figure(stdev(psnrs) if len(psnrs) > 1 else None, 2)]
        for name, count, psnrs in outcomes
    ]
    return Table(
        f"Camera: {camera}. Protocol: float. {steps} steps; seeds: {len(outcomes[0].psnrs)}.",
        ["variation", "M parameters", "validation PSNR", "deviation over seeds"],
        rows,
        {
            "camera": camera,
            "protocol": "float",
            "steps": steps,
            "variations": [outcome._asdict() for outcome in outcomes],
        },
    )
