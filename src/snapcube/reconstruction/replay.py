"""Running a network from a recording: one launch for its hundreds of kernels on CUDA, and little Python on a CPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from snapcube.physics.measurement import Measurement
from snapcube.reconstruction.recording import record


class Replay:
    """Stands in for `run`, on measurements of one size. On CUDA its result is overwritten by the next call.

    The first call runs plainly: it may be the only one, and libraries cannot make their plans while recorded.
    """

    def __init__(self, run: Callable[[Measurement], Tensor]) -> None:
        self._run = run
        self._recordings: dict[int, Callable[..., Tensor] | None] = {}

    def __call__(self, measurement: Measurement) -> Tensor:
        frame, noise, weight, exposure = measurement
        inputs = (frame, noise, exposure) if weight is None else (frame, noise, exposure, weight)
        if (kind := len(inputs)) not in self._recordings:  # a weight takes other steps
            self._recordings[kind] = None
            return self._run(measurement)
        recorder = _record_cuda if frame.is_cuda else record
        recording = self._recordings[kind] = self._recordings[kind] or recorder(self._on_tensors, *inputs)
        return recording(*inputs)

    def _on_tensors(self, frame: Tensor, noise: Tensor, exposure: Tensor, weight: Tensor | None = None) -> Tensor:
        return self._run(Measurement(frame, noise, weight, exposure))


def _record_cuda(run: Callable[..., Tensor], *examples: Tensor) -> Callable[..., Tensor]:
    device, inputs = examples[0].device, [example.clone() for example in examples]
    with torch.cuda.device(device):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            result = run(*inputs)

    def replay(*given: Tensor) -> Tensor:
        with torch.cuda.device(device):
            for recorded, tensor in zip(inputs, given, strict=True):
                recorded.copy_(tensor)
            graph.replay()
        return result

    return replay
