"""A loop over time whose cell is compiled once, however long the sequence.

Traced as it stands, a recurrent network would give the compiler a copy of its cell for every step,
and take minutes. Inside `accelerate`, `scan` is instead one operation forwards and one backwards,
each of which calls its compiled cell in a loop.
"""

import hashlib
from collections.abc import Callable, Sequence
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._python_dispatch import _disable_current_modes

from rltrace.core.accelerate import compile_graph, trace_function
from rltrace.core.tape import OPENED

Tensors = Sequence[Tensor]
Cell = Callable[[Tensors, Tensors, Tensors], Tensors]


def scan(cell: Cell, carry: Tensors, xs: Tensors, shared: Tensors) -> Tensors:
    """`outputs = cell(carry, x_t, shared)` along the first axis of `xs`; the outputs, stacked.

    The first outputs are the next carry. Gradients reach only the tensors that are passed in.
    """
    if get_proxy_mode() is None:
        return _walk(cell, carry, xs, shared, 0, False)
    return _Scan.apply(cell, (len(carry), len(xs), len(shared)), *carry, *xs, *shared)


def _walk(
    cell: Cell, carry: Tensors, xs: Tensors, shared: Tensors, last: int, backwards: bool
) -> list[Tensor]:
    """The first `last` outputs as they end, and the others stacked."""
    order = slice(None, None, -1 if backwards else 1)
    steps = []
    for x in list(zip(*(x.unbind() for x in xs), strict=True))[order]:
        steps.append(outputs := cell(carry, x, shared))
        carry = outputs[: len(carry)]
    columns = list(zip(*steps[order], strict=True))[last:]
    return [*carry[:last], *map(torch.stack, columns)]


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cell: Cell, sizes: Sequence[int], *inputs: Tensor) -> tuple[Tensor, ...]:
        carry, xs, shared = _parts(inputs, sizes)
        outputs = _compiled_walk(cell, carry, xs, shared, 0, False)
        ctx.cell, ctx.sizes = cell, sizes
        ctx.save_for_backward(*inputs, *outputs[: len(carry)])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """Each step is computed again from its carry, so that nothing else need be kept."""
        n, m, k = ctx.sizes
        carry, xs, shared, after = _parts(ctx.saved_tensors, (n, m, k, n))
        _, of_xs, of_shared = _parts(ctx.needs_input_grad[2:], ctx.sizes)
        wanted = [True] * n + [*of_shared, *of_xs]

        def back(sums: Tensors, row: Tensors, shared: Tensors) -> Tensors:
            carry, x, given = _parts(row, (n, m, len(gradients)))
            leaves = [
                y.detach().requires_grad_(want)
                for y, want in zip((*carry, *shared, *x), wanted, strict=True)
            ]
            given = [*map(torch.add, given[:n], sums), *given[n:]]
            with torch.enable_grad():
                carry, shared, x = _parts(leaves, (n, k, m))
                outputs = ctx.cell(carry, x, shared)
                live = [y.requires_grad for y in outputs]
                found = torch.autograd.grad(
                    list(compress(outputs, live)),
                    list(compress(leaves, wanted)),
                    list(compress(given, live)),
                    materialize_grads=True,
                )
            return [*found[:n], *map(torch.add, found[n:], sums[n:]), *found[len(sums) :]]

        before = [torch.cat([first[None], x[:-1]]) for first, x in zip(carry, after, strict=True)]
        sums = [torch.zeros_like(x) for x in (*carry, *compress(shared, of_shared))]
        rows = [*before, *xs, *gradients]
        found = iter(_compiled_walk(back, sums, rows, shared, len(sums), True))
        carry, shared, xs = _parts([next(found) if want else None for want in wanted], (n, k, m))
        return None, None, *carry, *xs, *shared


def _parts(items: Sequence[Any], sizes: Sequence[int]) -> list[Sequence[Any]]:
    return [items[a:b] for a, b in pairwise(accumulate(sizes, initial=0))]


class _Compiled(NamedTuple):
    call: Callable[..., Tensors]
    shapes: list[tuple[int, ...]]  # of its outputs


_CELLS: dict[str, _Compiled] = {}  # by their graphs, which makes the key sound in a cached step


def _compiled_walk(
    cell: Cell, carry: Tensors, xs: Tensors, shared: Tensors, last: int, backwards: bool
) -> list[Tensor]:
    carry, xs, shared = ([x.detach().contiguous() for x in part] for part in (carry, xs, shared))

    def flat(*inputs: Tensor) -> Tensors:
        outputs = cell(*_parts(inputs, (len(carry), len(xs), len(shared))))
        return [x.clone(memory_format=torch.contiguous_format) for x in outputs]

    with _disable_current_modes(), torch.no_grad():
        inputs = [x.clone() for x in (*carry, *(x[0] for x in xs), *shared)]
        graph, constants = trace_function(flat, inputs)
        inputs += constants
        described = graph.code, [(x.shape, x.stride(), x.dtype, x.device) for x in inputs]
        key = hashlib.sha256(repr((described, torch.get_num_threads())).encode()).hexdigest()
        if key not in _CELLS:
            shapes = [tuple(x.shape) for x in graph(*inputs)]
            _CELLS[key] = _Compiled(compile_graph(graph, inputs), shapes)
    return _loop(key, list(carry), list(xs), [*shared, *constants], last, backwards)


def _run(
    key: str, carry: list[Tensor], xs: list[Tensor], shared: list[Tensor], last: int, back: bool
) -> list[Tensor]:
    call = _CELLS[key].call
    return _walk(lambda a, b, c: call(*a, *b, *c), carry, xs, shared, last, back)


_loop = torch.library.custom_op("tracewm::loop", _run, mutates_args=())
OPENED[torch.ops.tracewm.loop.default] = _run


@_loop.register_fake
def _(key: str, carry: Tensors, xs: Tensors, shared: Tensors, last: int, back: bool) -> Tensors:
    shapes = _CELLS[key].shapes
    return [carry[0].new_empty((len(xs[0]),) * (i >= last) + x) for i, x in enumerate(shapes)]
