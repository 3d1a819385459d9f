"""Recording the parts of a training step as CUDA graphs: one launch each for thousands of kernels."""

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import torch

from snapcube.physics.tensors import kept_uploads


class Recorder:
    """Runs functions that leave their results in tensors made beforehand, so that all graphs can share their memory.

    The first call with a key runs plainly, which lets libraries make their plans, and then records the function.
    Later ones replay it. Once a recording has failed, `active` is false and every call runs plainly.
    """

    def __init__(self, active: bool) -> None:
        self.active = active
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, object]] = {}
        if active:
            self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, key: Hashable, run: Callable[[], None]) -> None:
        if not self.active:
            run()
        elif key in self._graphs:
            self._graphs[key][0].replay()
        else:
            self._stream.wait_stream(torch.cuda.current_stream())
            with kept_uploads() as constants, torch.cuda.stream(self._stream):
                run()
                try:
                    self._graphs[key] = self._recorded(run, self._pool), constants
                except RuntimeError as error:
                    warnings.warn(f"training goes on without CUDA graphs: {error.__context__ or error}", stacklevel=1)
                    self.active = False
                    with suppress(RuntimeError):  # only a finished recording gives the random generator back
                        self._recorded(lambda: torch.rand(1, device="cuda"))
            torch.cuda.current_stream().wait_stream(self._stream)

    @staticmethod
    def _recorded(run: Callable[[], object], pool: Any = None) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            run()
        finally:
            graph.capture_end()
        return graph
