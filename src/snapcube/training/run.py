"""A whole training run: resuming, checkpoints, validation and the weights that come out."""

import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files import check_writable
from snapcube.fingerprint import fingerprint
from snapcube.methods.catalogue import build_network
from snapcube.methods.network import Network
from snapcube.methods.weights import Weights, fitting_weights, shipped_path
from snapcube.metrics import psnr
from snapcube.reconstruction.devices import pick_device
from snapcube.reconstruction.reconstructor import Reconstructor
from snapcube.settings import plain
from snapcube.training.held_out import as_seen, glance
from snapcube.training.recipe import Recipe, shipped_recipes
from snapcube.training.trainer import Trainer

_CHECKPOINT_SECONDS = 5
_VALIDATIONS = 10
_ADAPTING = {"minutes": 10, "learning_rate": 3e-4, "weight_decay": 0, "other_cameras": 0}


class LogEntry(NamedTuple):
    step: int
    seconds: float
    loss: float
    psnr: float | None  # on the validation cubes


def default_recipe(camera: Camera, method: str, start: Weights | None) -> Recipe:
    """The method's own for a CPU, or else the fast network's. From trained weights, a gentle one for this camera."""
    names = (f"{method}-{camera.kind}", method, f"fast-{camera.kind}")
    recipe = Recipe.load(next((name for name in names if name in shipped_recipes()), "s2mlp")).with_method(method)
    return recipe.changed(**_ADAPTING, network={}) if start else recipe


def starting_weights(source: str | Path, camera: Camera, method: str | None = None) -> Weights:
    """A file, or `default` or `best` for shipped weights. `method` is what the user has named, if anything."""
    name = {"default": "fast", "best": "best"}.get(str(source))
    kind = camera.kind if method == "fast" else camera.subkind
    return fitting_weights(shipped_path(name, kind) if name else source, camera, method)


def train(
    cubes: Mapping[str, Cube],
    camera: Camera,
    recipe: Recipe,
    output: str | Path,
    *,
    validation: Mapping[str, Cube] | None = None,
    start: Weights | None = None,
    teacher: Weights | None = None,
    device: str = "auto",
    report: Callable[[Trainer, LogEntry | None], None] = lambda trainer, entry: None,
) -> Weights:
    """Train, or go on from the checkpoint beside `output`. With no cubes, procedural scenes serve.

    A `teacher` is distilled: most of each target is then its cube.
    `report` is called after each step, and given a log entry after each tenth of the budget.
    """
    output = Path(output)
    if output.suffix != ".safetensors":
        raise SnapcubeError(f"{output}: weights are written as .safetensors")
    check_writable(output, kind=None)
    if recipe.steps is None and recipe.minutes is None:
        raise SnapcubeError("the recipe has no budget; give steps or minutes")
    truths = as_seen((validation or {}).items(), camera)
    torch.manual_seed(recipe.seed)
    network = (
        _started(start, recipe) if start else build_network(recipe.method, camera.kind, camera.bands, recipe.network)
    )
    network.check_serves(camera)
    free = ["steps", "minutes", "compile", *(["network"] if start else [])]  # to change between runs
    identity = {
        "recipe": {key: value for key, value in asdict(recipe).items() if key not in free},
        "camera": fingerprint(camera),
        "set of cubes": fingerprint([glance(cube) for cube in cubes.values()]),
        "start": fingerprint(network) if start else None,
        "teacher": teacher and fingerprint(teacher.network),
    }
    trainer = Trainer(network, cubes, camera, recipe, pick_device(device), teacher.network if teacher else None)
    checkpoint = output.with_suffix(".checkpoint")
    if checkpoint.exists():
        trainer.resume(checkpoint, identity)
    weights = Weights.of(trainer.mean, camera)

    def log_entry() -> LogEntry:
        score = _validate(weights, camera, truths, str(trainer.device)) if truths else None
        return LogEntry(**trainer.summary(), psnr=score)

    main, saved, entry = trainer.accelerator.is_main_process, -math.inf, None
    while trainer.done < 1:
        round_before = int(trainer.done * _VALIDATIONS)
        trainer.step()
        if not main:
            continue
        if trainer.done == 1 or time.monotonic() - saved > _CHECKPOINT_SECONDS:
            trainer.save(checkpoint, identity)
            saved = time.monotonic()
        if entry := log_entry() if int(trainer.done * _VALIDATIONS) > round_before else None:
            with output.with_suffix(".log").open("a") as log:
                print(json.dumps(entry._asdict()), file=log)
        report(trainer, entry)
    weights.training.update(
        trainer.summary(),
        recipe=asdict(recipe),
        scenes=list(cubes),
        device=trainer.device.type,
        processes=trainer.accelerator.num_processes,
        start=start and start.training,
        teacher=teacher and teacher.training,
        validation_psnr=(entry or log_entry()).psnr,
    )
    if main:
        weights.save(output)
    return weights


def _started(start: Weights, recipe: Recipe) -> Network:
    """The network of `start`, grown if the recipe asks for that."""
    if start.method != recipe.method:
        raise SnapcubeError(f"the starting weights are for {start.method}, and the recipe is for {recipe.method}")
    network = start.network.grown(recipe.network)
    settings = network.settings()
    for key, asked in recipe.network.items():
        if (stored := settings.get(key, settings.get(plain(key, "_")))) != asked:
            raise SnapcubeError(
                f"the recipe's [network] has {key} = {asked}, but the starting weights have {stored}; "
                "take that line out, or train without them"
            )
    return network


@torch.compiler.set_stance("force_eager")
def _validate(weights: Weights, camera: Camera, truths: Mapping[str, Cube], device: str) -> float:
    reconstruct = Reconstructor(camera, weights=weights, device=device, check=False)
    return float(np.mean([psnr(reconstruct(camera.capture(truth)).data, truth.data) for truth in truths.values()]))
