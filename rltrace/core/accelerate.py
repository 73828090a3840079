"""Run one plain PyTorch step as it is, from a tape, or compiled and captured for replay."""

import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rltrace.core.capture import on_cpu, on_cuda
from rltrace.core.compat import (
    allow_users_that_do_not_read,
    keep_reads_before_writes,
    nodes_described,
)
from rltrace.core.errors import UserError
from rltrace.core.tape import Step, Tape

log = logging.getLogger(__name__)

Compile = bool | Literal["auto", "tape"]
WORTH_COMPILING = 15.0  # eager seconds


def should_compile(choice: Compile, eager_seconds: float) -> bool:
    """Resolve `compile`. The estimate must not come from a clock, or a resumed run could differ."""
    if choice in (False, "tape") or (choice == "auto" and eager_seconds < WORTH_COMPILING):
        return False
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++", "cl"]
    if any(shutil.which(name) for name in names):
        return True
    if choice is True:
        raise UserError("compile=true: no C++ compiler found. Install g++, or use compile=tape.")
    log.warning("No C++ compiler found, so this runs from a tape. Install g++ to run it faster.")
    return False


def quickened(step: Step, state: Sequence[Tensor], choice: Compile) -> Step:
    """`step` compiled if `choice` is true, as it is if false, and else on a tape."""
    if isinstance(choice, bool):
        return accelerate(step, state) if choice else step
    return Tape(step)


def state_of(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def accelerate(step: Step, state: Sequence[Tensor]) -> Step:
    """Compile `step` whole: sampling, forward, backward and optimizer in one graph.

    `step` takes nothing and changes the tensors of `state` in place, with fixed shapes and no
    branch on their values. The result works on the memory that `state` has now, so load
    checkpoints in place. Building it leaves the state as it was.
    """
    with _undone(state), _tensor_cores():
        graph, constants = trace(step, state)
        inputs = [tensor.detach() for tensor in (*state, *constants)]
        with torch.no_grad():
            compiled = partial(compile_graph(graph, inputs), *inputs)
            return (on_cuda if state[0].is_cuda else on_cpu)(compiled)


def compile_graph(graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
    """Inductor's code for inputs of these shapes and strides. It is cached on disk by the graph."""
    from torch._inductor import standalone_compile  # slow to import

    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # on a missing GPU
    allow_users_that_do_not_read()
    keep_reads_before_writes()
    options = {
        "size_asserts": False,
        "unroll_reductions_threshold": 9,  # a sum over 8 tilings is quicker written out
        "realize_reads_threshold": 5,  # a masked trace reads five tensors: keep it one pass
        "cpp.threads": torch.get_num_threads(),
    }
    with nodes_described(True):  # a scan's cell is compiled in the middle of a trace
        return standalone_compile(
            graph, inputs, dynamic_shapes="from_example_inputs", options={"config_patches": options}
        )


@contextmanager
def no_denormals() -> Iterator[None]:
    """Round subnormal floats to zero. Decaying traces pass through them, and they are slow."""
    already = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)


def stored(x: Tensor) -> Tensor:
    """`x`, which the compiler will compute once instead of inlining it into a large loop."""
    return x.as_strided(x.shape, x.stride())


def trace(step: Step, state: Sequence[Tensor]) -> tuple[torch.fx.GraphModule, list[Tensor]]:
    """Run `step` once, and record it as a function of `state` and of the other tensors it reads.

    With no tensor inside it, the graph is a sound key for the cache. Reading a value is an error.
    """

    def run(*_: Tensor) -> tuple[()]:
        step()
        return ()

    return trace_function(run, state)


def trace_function(
    function: Callable[..., Sequence[Tensor]], arguments: Sequence[Tensor]
) -> tuple[torch.fx.GraphModule, list[Tensor]]:
    """The same for a function that takes and returns tensors."""
    from torch.fx.experimental.proxy_tensor import make_fx

    from rltrace.core.products import wide_bmm

    aten = torch.ops.aten
    rewrites: Any = {aten.native_layer_norm.default: _layer_norm, aten.bmm.default: wide_bmm}
    with nodes_described(False):
        module = make_fx(function, rewrites)(*arguments)
    for node in reversed(module.graph.nodes):
        if getattr(node.target, "namespace", None) == "profiler":  # torch.optim's annotations
            module.graph.erase_node(node)
    last_input, constants = module.graph.find_nodes(op="placeholder")[-1], []
    inputs: dict[Any, torch.fx.Node] = {}
    for node in module.graph.find_nodes(op="get_attr"):
        if node.target not in inputs:
            constants.append(getattr(module, node.target))
            with module.graph.inserting_after(last_input):
                inputs[node.target] = last_input = module.graph.placeholder(node.name + "_in")
        node.replace_all_uses_with(inputs[node.target])
        module.graph.erase_node(node)
    module.graph.set_codegen(torch.fx.graph.CodeGen())  # plain positional arguments
    return torch.fx.GraphModule({}, module.graph), constants


def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    """In two plain sums, which are several times quicker than Inductor's Welford loop."""
    if weight is not None or bias is not None:
        return NotImplemented
    x, axes = stored(x), list(range(-len(shape), 0))
    mean = stored(x.mean(axes, keepdim=True))
    scale = stored(((x - mean).square().mean(axes, keepdim=True) + eps).rsqrt())
    return (x - mean) * scale, mean, scale


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """Float32 products on CUDA round their inputs to TF32. A captured graph keeps its kernels."""
    products = torch.backends.cuda.matmul
    before, products.allow_tf32 = products.allow_tf32, True
    try:
        yield
    finally:
        products.allow_tf32 = before


@contextmanager
def _undone(state: Sequence[Tensor]) -> Iterator[None]:
    saved = [tensor.detach().clone() for tensor in state]
    try:
        yield
    finally:
        for tensor, value in zip(state, saved, strict=True):
            tensor.detach().copy_(value)
