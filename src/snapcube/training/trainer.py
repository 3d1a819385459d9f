"""A training step, and the state that steps depend on."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor, nn

from snapcube.camera import Camera
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.methods.network import Network
from snapcube.methods.weights import read_tensors, write_tensors
from snapcube.training.examples import Examples, Setup
from snapcube.training.optimiser import optimisers
from snapcube.training.recipe import Recipe
from snapcube.training.recording import Recorder

_WARM_UP = 30  # steps
_MEMORY = 0.02  # of the steps so far: how far back the running mean of the weights reaches
_LOSS_MEMORY = 500  # steps
_TEACHER_SHARE = 0.6  # of the target; the rest is the truth
_OWN_SETUPS, _OTHER_SETUPS, _SPARE = 14, 42, 8  # graphs for the user's camera and for random ones, and their banks
_AHEAD = 3  # steps that may be queued on a GPU
_LAG_SCALE = 256  # brings the mean's distance from the weights into the range of float8


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0  # spent on steps, over all runs


class Trainer:
    """Takes steps, and keeps all that they depend on in one checkpoint. Each process draws its own crops.

    A step is a gradient and an update. Neither reads a value back, and given its `Setup` their shapes are fixed, so a
    GPU replays both from CUDA graphs. The result of training is `mean`, a running mean of the network.
    """

    def __init__(
        self,
        network: Network,
        cubes: Mapping[str, Cube],
        camera: Camera,
        recipe: Recipe,
        device: torch.device,
        teacher: Network | None = None,
    ) -> None:
        if device.index is not None:
            torch.cuda.set_device(device)
        self.accelerator = Accelerator(cpu=device.type == "cpu")
        self.device = device = self.accelerator.device
        self.network, self.recipe, self.progress = network.place(device).train(), recipe, Progress()
        self.weights: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        if not self.weights:
            raise SnapcubeError(f"{network.name} has no weights to train")
        broadcast([weight.data for weight in self.weights])
        self.mean, self.teacher = deepcopy(network), teacher and teacher.place(device).eval()
        if recipe.compile and device.type == "cuda":
            for layer in (*network.repeated(), *(teacher.repeated() if teacher else ())):
                layer.compile(dynamic=False)
        self.gradients = [torch.zeros_like(weight) for weight in self.weights]
        for weight, gradient in zip(self.weights, self.gradients, strict=True):
            weight.grad = gradient
        self._rate, self._mean_share, self._loss_share, self._loss = (torch.zeros((), device=device) for _ in range(4))
        self.examples = Examples(cubes, camera, network, recipe, device)
        self.optimisers = optimisers(self.weights, recipe, self._rate)
        self.recorder = Recorder(active=device.type == "cuda" and network.static)
        self._queued = deque[torch.cuda.Event]()

    @property
    def done(self) -> float:
        """The share of the budget that is spent, whether steps or time runs out first."""
        steps, minutes = self.recipe.steps or math.inf, self.recipe.minutes or math.inf
        return min(max(self.progress.step / steps, self.progress.seconds / 60 / minutes), 1)

    def summary(self) -> dict[str, Any]:
        """The progress, and a running mean of the loss. This waits for the device."""
        return vars(self.progress) | {"loss": float(self._loss)}

    def step(self) -> None:
        start, progress, recipe = time.perf_counter(), self.progress, self.recipe
        decay = 1 - self.done if recipe.decay == "linear" else (1 + math.cos(math.pi * self.done)) / 2
        self._rate.fill_(recipe.learning_rate * decay * min((progress.step + 1) / _WARM_UP, 1))
        self._mean_share.fill_(1 / (1 + _MEMORY * progress.step))
        self._loss_share.fill_(1 / min(progress.step + 1, _LOSS_MEMORY))
        setup = self.seeded(progress.step, self.accelerator.process_index)
        self.recorder(setup, lambda: self.differentiate(setup))
        if shared := self.accelerator.num_processes > 1:
            for gradient in self.gradients:
                gradient.copy_(self.accelerator.reduce(gradient.contiguous(), "mean"))
        self.recorder("update", self.update)
        if self.device.type == "cuda":  # so that the clock keeps up with the device
            self._queued.append(torch.cuda.current_stream().record_event())
            if len(self._queued) > _AHEAD:
                self._queued.popleft().synchronize()
        seconds = time.perf_counter() - start
        if shared:  # all processes must agree on the schedule, and on when to stop
            seconds = float(self.accelerator.reduce(torch.tensor(seconds, device=self.device), "mean"))
        progress.step += 1
        progress.seconds += seconds

    def seeded(self, step: int, process: int) -> Setup:
        """Seed PyTorch for this step, and choose its setup: a new one, or one of the few that are recorded."""
        rng = np.random.default_rng([self.recipe.seed, step, process])
        torch.manual_seed(int(rng.integers(2**62)))
        other = bool(rng.random() < self.recipe.other_cameras)
        if self.recorder.active:
            return Setup(process, int(rng.integers(_OTHER_SETUPS if other else _OWN_SETUPS)), other, _SPARE)
        return Setup(process, step, other, spare=1)

    def differentiate(self, setup: Setup) -> None:
        optics, measurement, target = self.examples.draw(setup)
        if self.teacher:
            with torch.no_grad():
                target = target.lerp(self.teacher(self.teacher.prepare(optics, optics), measurement), _TEACHER_SHARE)
        loss = self.network.loss(self.network.prepare(optics, optics), measurement, target)
        loss.backward()
        self._loss.lerp_(torch.where(loss.isfinite(), loss.detach().float(), self._loss), self._loss_share)

    @torch.no_grad()
    def update(self) -> None:
        nn.utils.clip_grad_norm_(self.weights, self.recipe.clip or math.inf, foreach=True)
        for gradient in self.gradients:  # if any was not finite, clipping has left only NaN and 0
            gradient.nan_to_num_()
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad(set_to_none=False)
        for mean, weight in zip(self.mean.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(weight, self._mean_share)
        for copy, buffer in zip(self.mean.buffers(), self.network.buffers(), strict=True):
            copy.copy_(buffer)

    def save(self, path: Path, identity: dict[str, Any]) -> None:
        """The mean is stored roughly, as its lag behind the weights: it soon forgets the error."""
        weights = self.network.state_dict()
        tensors = {f"network/{name}": tensor for name, tensor in weights.items()}
        for name, mean in self.mean.state_dict().items():
            if mean.is_floating_point():
                lag = _LAG_SCALE * (mean - weights[name]).clamp(-1, 1)
                tensors[f"lag/{name}"] = lag.to(torch.float8_e4m3fn)
        for number, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser {number}/{index}/{name}": tensor for name, tensor in state.items()}
        write_tensors(path, "checkpoint", tensors, {"progress": self.summary(), "identity": identity})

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
        weights = tree["network"]
        self.network.load_state_dict(weights)
        means = {name: weights[name] + lag.float() / _LAG_SCALE for name, lag in tree["lag"].items()}
        self.mean.load_state_dict(weights | means)
        for number, optimiser in enumerate(self.optimisers):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": tree[f"optimiser {number}"]})
            for group in optimiser.param_groups:  # loading has copied it
                group["lr"] = self._rate
            for weight, state in optimiser.state.items():  # fused Adam needs its state laid out as the weights are
                state |= {n: torch.empty_like(weight).copy_(t) for n, t in state.items() if t.shape == weight.shape}
        self._loss.fill_(description["progress"].pop("loss"))
        self.progress = Progress(**description["progress"])


def _holds(stored: Any, wanted: Any) -> bool:
    """Of tables, only the keys in both count: settings come and go between releases."""
    if isinstance(wanted, dict) and isinstance(stored, dict):
        return all(stored.get(key, value) == value for key, value in wanted.items())
    return bool(stored == wanted)
