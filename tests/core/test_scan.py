import pytest
import torch
from helpers import EXACT, randn, without_inductor

from rltrace.core.accelerate import accelerate, trace
from rltrace.core.scan import scan


def cell(carry, row, shared):
    (h,), (x, gate), (weight, frozen) = carry, row, shared
    h = (weight @ h + x).tanh() * gate + frozen
    return [h, h.square().sum(0)]


def recurrence(length):
    """A step that keeps a sequence's outputs and gradients, and the tensors that it uses."""
    h, x, weight = (randn(i, *shape) for i, shape in enumerate([(3, 2), (length, 3, 2), (3, 3)]))
    gate, frozen = randn(3, length, 1, 2), randn(4, 3, 1)
    found = [torch.zeros_like(y) for y in (h, x, weight, x)]

    @torch.enable_grad()
    def step():
        leaves = [y.detach().requires_grad_() for y in (h, x, weight)]
        states, sizes = scan(cell, leaves[:1], [leaves[1], gate], [leaves[2], frozen])
        gradients = torch.autograd.grad(states[-1].sum() + sizes.sin().sum(), leaves)
        for kept, value in zip(found, [*gradients, states], strict=True):
            kept.copy_(value.detach())

    return step, [x, weight], found


@pytest.mark.parametrize(("length", "inductor"), [(1, False), (5, True)])
@pytest.mark.slow
def test_a_compiled_scan_has_the_loops_values_and_gradients(length, inductor, monkeypatch):
    if not inductor:
        without_inductor(monkeypatch)
    step, inputs, found = recurrence(length)
    fast = accelerate(step, inputs + found)
    for seed in (5, 6):
        for x in inputs:
            x.copy_(randn(seed, *x.shape))
        fast()
        compiled = [x.clone() for x in found]
        step()
        torch.testing.assert_close(compiled, found, **EXACT)
        assert all(x.abs().sum() > 0 for x in found)


def test_the_graph_does_not_grow_with_the_sequence(monkeypatch):
    without_inductor(monkeypatch)
    short, long = (trace(step, a + b)[0] for step, a, b in map(recurrence, (3, 60)))
    assert len(short.graph.nodes) == len(long.graph.nodes)
