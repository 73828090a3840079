"""Record a compiled step's kernel calls once, and from then on replay them.

A small step spends most of its time around its kernels: allocating temporaries, and in Python
wrappers. A replay keeps the temporaries, and calls the same kernels on the same memory.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Step = Callable[[], object]
OPENED: dict[Any, Callable[..., Any]] = {}  # our operations whose inner calls are recorded instead


def on_cuda(step: Step) -> Step:
    """As a CUDA graph."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()  # kernels are tuned on their first call, which capture forbids
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(_alive: Step = step) -> None:  # the graph reads the constants that `step` owns
        graph.replay()

    return replay


def on_cpu(step: Step) -> Step:
    """As a list of Inductor's C++ kernels and PyTorch operations; `step` itself if that fails."""
    from torch._inductor.codecache import PyCodeCache

    with ExitStack() as patches, _Recorder() as recorder:
        for module in PyCodeCache.modules:  # the generated code, which holds its kernels by name
            for name, kernel in list(vars(module).items()):
                if name.startswith("cpp_fused"):
                    patches.enter_context(patch.object(module, name, recorder.watching(kernel)))
        step()
    calls = recorder.calls
    if not recorder.kernels:
        return step

    def replay() -> None:
        for call in calls:
            call()

    return calls[0] if len(calls) == 1 else replay


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Step] = []
        self.kernels = 0

    def watching(self, kernel: Callable[..., None]) -> Callable[..., None]:
        def record(*arguments: Any) -> None:
            self.kernels += 1
            self.calls.append(partial(kernel, *arguments))
            kernel(*arguments)

        return record

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in OPENED:
            with self:
                return OPENED[op](*args)
        call = partial(op, *args, **kwargs or {})
        result = call()
        if op._schema.is_mutable:
            self.calls.append(call)
        elif not op.is_view:
            self.calls.append(partial(_refill, tree_leaves(result), call))
        return result


def _refill(recorded: list[Any], call: Step) -> None:
    """A result comes in new memory, and the later calls read the old."""
    for old, new in zip(recorded, tree_leaves(call()), strict=True):
        if old is not None:
            old.copy_(new)
