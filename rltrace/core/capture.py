"""Replay a compiled step's kernel calls on the same memory, without Inductor's Python wrapper."""

from contextlib import ExitStack
from unittest.mock import patch

import torch

from rltrace.core.tape import Recorder, Step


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

    with ExitStack() as patches, Recorder() as recorder:
        for module in PyCodeCache.modules:  # the generated code, which holds its kernels by name
            for name, kernel in list(vars(module).items()):
                if name.startswith("cpp_fused"):
                    patches.enter_context(patch.object(module, name, recorder.watching(kernel)))
        step()
    return recorder.replay() if recorder.kernels and recorder.whole else step
