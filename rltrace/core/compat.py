"""Repairs to Inductor's CPU backend, for steps that change many tensors in place."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from unittest.mock import patch

import torch


@cache
def allow_users_that_do_not_read() -> None:
    """Inductor fails with a KeyError if a loop is ordered after a buffer that it never loads.

    It asks how the loop indexes the buffer, to shrink the buffer. No answer leaves it whole.
    """
    from torch._inductor.loop_body import LoopBody

    index_of = LoopBody.get_read_expr

    def index_or_none(body: LoopBody, buffer: str) -> Any:
        with suppress(KeyError):
            return index_of(body, buffer)

    LoopBody.get_read_expr = index_or_none


@cache
def keep_reads_before_writes() -> None:
    """Before 2.13, Inductor's CPU backend can overwrite a tensor that it has yet to read.

    It forgets a node's ordering constraints when it reshapes the node's loops for a fusion, and
    the results are silently wrong. This puts them back.
    """
    if torch.__version__ >= "2.13":  # compares as a version
        return
    from torch._inductor.dependencies import MemoryDep
    from torch._inductor.scheduler import SchedulerNode

    reshape = SchedulerNode.recompute_size_and_body

    def reshape_in_order(node: SchedulerNode, *args: Any, **kwargs: Any) -> None:
        constraints = [dep for dep in node.read_writes.reads if not isinstance(dep, MemoryDep)]
        reshape(node, *args, **kwargs)
        for constraint in constraints:
            node.add_fake_dep(constraint)
        node.set_read_writes(node.read_writes.rename(node.mutation_renames))

    SchedulerNode.recompute_size_and_body = reshape_in_order


@contextmanager
def nodes_described(described: bool) -> Iterator[None]:
    """`make_fx` spends half of its time on a fake tensor for each node. Inductor needs those only
    in the graphs that it traces itself.
    """
    from torch.fx.experimental import proxy_tensor

    usual = getattr(proxy_tensor.set_meta, "usual", proxy_tensor.set_meta)

    def skipped(proxy: Any, value: Any) -> Any:
        return proxy if isinstance(value, torch.Tensor) else usual(proxy, value)

    skipped.usual = usual  # type: ignore[attr-defined]
    with patch.object(proxy_tensor, "set_meta", usual if described else skipped):
        yield
