"""Running a network from a CUDA graph: one launch for its hundreds of kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

from snapcube.physics.measurement import Measurement
from snapcube.physics.tensors import kept_uploads


class Replay:
    """Stands in for `run`, on measurements of one size. Its steps may not depend on their values.

    The first call runs plainly: it may be the only one, and libraries cannot make their plans while recorded.
    """

    def __init__(self, run: Callable[[Measurement], Tensor]) -> None:
        self._run = run
        self._graphs: dict[bool, Callable[[Measurement], Tensor] | None] = {}
        self._constants: list[object] = []

    def __call__(self, measurement: Measurement) -> Tensor:
        weighted = measurement.weight is not None  # which takes other steps
        if weighted not in self._graphs:
            self._graphs[weighted] = None
            return self._run(measurement)
        graph = self._graphs[weighted] = self._graphs[weighted] or self._recorded(measurement)
        return graph(measurement)

    def _recorded(self, example: Measurement) -> Callable[[Measurement], Tensor]:
        device, inputs = example.frame.device, Measurement._make(p if p is None else p.clone() for p in example)
        with torch.cuda.device(device), kept_uploads() as constants:
            self._run(inputs)  # which uploads its constants
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                result = self._run(inputs)

        def replay(measurement: Measurement) -> Tensor:
            with torch.cuda.device(device):
                for recorded, given in zip(inputs, measurement, strict=True):
                    if recorded is not None and given is not None:
                        recorded.copy_(given)
                graph.replay()
                return result.clone()  # the next replay overwrites it

        self._constants.append(constants)
        return replay
