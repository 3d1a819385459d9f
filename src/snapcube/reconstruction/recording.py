"""Recording PyTorch's work on a CPU as one flat function, which spares a small frame an eighth of its time.

Whatever does not depend on the inputs becomes a constant, and each chain of views becomes one call.
TorchScript's tracer would do the same but is deprecated, and `torch.export` takes many seconds.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

Layout = tuple[tuple[int, ...], tuple[int, ...], int]  # of a tensor in its storage


def record(run: Callable[..., Tensor], *examples: Tensor) -> Callable[..., Tensor]:
    """`run`, for inputs shaped like the examples. As in a CUDA graph, its steps may not depend on their values."""
    inputs = _copies(examples)
    with _Recorder(inputs) as recorder:
        result = run(*inputs)
    recorder.graph.output(recorder.node(result))
    program = partial(fx.GraphModule({}, recorder.graph).forward, *recorder.constants)

    def replay(*given: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=False, cache_enabled=False):  # the program switches it
            return program(*_copies(given))

    return replay


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self.graph, self._autocast = fx.Graph(), False
        self.constants: list[Any] = []  # the graph's first arguments
        self._variables: WeakKeyDictionary[torch.UntypedStorage, tuple[fx.Node, Layout]] = WeakKeyDictionary()
        for tensor in inputs:
            self._variables[tensor.untyped_storage()] = self.graph.placeholder(f"input_{id(tensor)}"), _layout(tensor)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, leaves = function(*args, **(kwargs := kwargs or {})), list[Any]()
        map_aggregate((args, kwargs), leaves.append)
        if not any(map(self._varies, leaves)):
            return result
        changes = function.__name__.endswith("_") and (result is None or result is args[0])
        makes = isinstance(result, Tensor) and not self._varies(result)
        assert not changes or self._varies(args[0]), "a constant would change at each replay"
        if changes or makes:
            if self._autocast != torch.is_autocast_enabled("cpu"):
                self._autocast = not self._autocast
                self.graph.call_function(torch.set_autocast_enabled, ("cpu", self._autocast))
            node = self.graph.call_function(operator.call, *map_aggregate(((function, *args), kwargs), self.node))
            if makes:
                self._variables[result.untyped_storage()] = node, _layout(result)
        return result

    def node(self, value: Any) -> fx.Node:
        """What stands for a value in the graph."""
        if not self._varies(value):
            self.constants.insert(0, value)
            with self.graph.inserting_before():
                return self.graph.placeholder(f"constant_{len(self.constants)}")
        node, layout = self._variables[value.untyped_storage()]
        return node if layout == _layout(value) else self.graph.call_method("as_strided", (node, *_layout(value)))

    def _varies(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.untyped_storage() in self._variables


def _layout(tensor: Tensor) -> Layout:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _copies(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """Views are recorded by their place in a storage, so each input needs one of its own, always laid out alike."""
    return [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]
