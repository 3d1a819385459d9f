"""Running a network as a CUDA graph: one launch for its hundreds of small kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

from snapcube.physics.measurement import Measurement

Recording = tuple[torch.cuda.CUDAGraph, Measurement, Tensor]  # with where it reads and writes


class Replay:
    """Stands in for `run`, on measurements of one size. Its result is overwritten by the next call.

    The first call runs plainly: it may be the only one, and libraries cannot make their plans while recorded.
    """

    def __init__(self, run: Callable[[Measurement], Tensor]) -> None:
        self._run = run
        self._recordings: dict[bool, Recording | None] = {}

    def __call__(self, measurement: Measurement) -> Tensor:
        weighted = measurement.weight is not None  # which takes other steps
        if weighted not in self._recordings:
            self._recordings[weighted] = None
            return self._run(measurement)
        with torch.cuda.device(measurement.frame.device):
            graph, inputs, result = self._recordings[weighted] = self._recordings[weighted] or self._record(measurement)
            for recorded, given in zip(inputs, measurement, strict=True):
                if recorded is not None and given is not None:
                    recorded.copy_(given)
            graph.replay()
        return result

    def _record(self, measurement: Measurement) -> Recording:
        inputs = Measurement._make(None if part is None else part.clone() for part in measurement)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            result = self._run(inputs)
        return graph, inputs, result
