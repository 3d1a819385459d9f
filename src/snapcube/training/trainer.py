"""The training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.methods.network import Network
from snapcube.methods.weights import read_tensors, write_tensors
from snapcube.training.examples import Batch, Examples
from snapcube.training.optimiser import Muon
from snapcube.training.recipe import Recipe

_WARM_UP = 30  # steps
_SHARING = DistributedDataParallelKwargs(find_unused_parameters=True)  # a user's network may have some


class Objective(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        plan = self.network.prepare(batch.optics, batch.optics)
        return self.network.loss(plan, batch.measurement, batch.truth)


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0  # spent on steps, over all runs
    loss: float = 0.0  # a running mean


class Trainer:
    """Takes steps, and keeps all that they depend on in one checkpoint. Each process draws its own crops."""

    def __init__(
        self,
        network: Network,
        cubes: Mapping[str, Cube],
        camera: Camera,
        recipe: Recipe,
        device: torch.device,
    ) -> None:
        if device.index is not None:
            torch.cuda.set_device(device)
        self.accelerator = Accelerator(cpu=device.type == "cpu", kwargs_handlers=[_SHARING])
        device = self.accelerator.device
        self.network, self.recipe, self.progress = network.place(device), recipe, Progress()
        if recipe.compile and device.type == "cuda":
            for layer in network.repeated():
                layer.compile(dynamic=False)
        self.examples = Examples(cubes, camera, network, recipe, device)
        self.optimisers = _optimisers(network, recipe)
        self.objective = self.accelerator.prepare(Objective(network))
        self._unrecorded = 0.0  # seconds of the last step that came after its time was shared

    @property
    def done(self) -> float:
        """The share of the budget that is spent, whether steps or time runs out first."""
        steps, minutes = self.recipe.steps or math.inf, self.recipe.minutes or math.inf
        return min(max(self.progress.step / steps, self.progress.seconds / 60 / minutes), 1)

    def step(self) -> None:
        start, progress, recipe = time.perf_counter(), self.progress, self.recipe
        decay = 1 - self.done if recipe.decay == "linear" else (1 + math.cos(math.pi * self.done)) / 2
        rng = np.random.default_rng([recipe.seed, progress.step, self.accelerator.process_index])
        torch.manual_seed(int(rng.spawn(1)[0].integers(2**62)))  # for a network's own dropout
        loss = self.objective.train()(self.examples.draw(rng))
        self.accelerator.backward(loss)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), recipe.clip or math.inf, foreach=True)
        # Averaged, so that all processes agree on the schedule and on when to stop. Only this waits for the device.
        spent = torch.stack([loss.detach(), norm, loss.new_full((), self._unrecorded + time.perf_counter() - start)])
        waiting = time.perf_counter()
        mean_loss, mean_norm, seconds = self.accelerator.reduce(spent, "mean").tolist()
        if math.isfinite(mean_norm):
            for optimiser in self.optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = recipe.learning_rate * decay * min((progress.step + 1) / _WARM_UP, 1)
                optimiser.step()
        self.network.zero_grad()
        self._unrecorded = time.perf_counter() - waiting
        progress.step += 1
        progress.seconds += seconds
        if math.isfinite(mean_loss):
            progress.loss += (mean_loss - progress.loss) / min(progress.step, 500)

    def save(self, path: Path, identity: dict[str, Any]) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser {number}/{index}/{name}": tensor for name, tensor in state.items()}
        write_tensors(path, "checkpoint", tensors, {"progress": asdict(self.progress), "identity": identity})

    def resume(self, path: Path, identity: dict[str, Any]) -> None:
        tensors, description = read_tensors(path, "checkpoint")
        if changed := [
            name for name, value in identity.items() if not _holds(description["identity"].get(name), value)
        ]:
            raise SnapcubeError(f"{path}: is from a run with another {changed[0]}; choose another output, or delete it")
        tree: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
        for key, tensor in tensors.items():
            owner, name, *part = key.split("/")
            if part:
                tree[owner][int(name)][part[0]] = tensor
            else:
                tree[owner][name] = tensor
        self.network.load_state_dict(tree["network"])
        for number, optimiser in enumerate(self.optimisers):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": tree[f"optimiser {number}"]})
        self.progress = Progress(**description["progress"])


def _holds(stored: Any, wanted: Any) -> bool:
    """Of tables, only the wanted keys count."""
    return (
        wanted.items() <= stored.items() if isinstance(wanted, dict) and isinstance(stored, dict) else stored == wanted
    )


def _optimisers(network: Network, recipe: Recipe) -> list[torch.optim.Optimizer]:
    if not (weights := [weight for weight in network.parameters() if weight.requires_grad]):
        raise SnapcubeError(f"{network.name} has no weights to train")
    if recipe.optimiser == "adam":
        return [torch.optim.AdamW(weights, recipe.learning_rate, weight_decay=recipe.weight_decay)]
    kernels = [weight for weight in weights if weight.ndim == 4 and min(weight.shape[:2]) > 1]
    others = [weight for weight in weights if not any(weight is kernel for kernel in kernels)]
    return [
        *([Muon(kernels, recipe.learning_rate, recipe.weight_decay)] if kernels else []),
        *([torch.optim.Adam(others, recipe.learning_rate, betas=(0.9, 0.99), fused=True)] if others else []),
    ]
