import pytest
import torch
from helpers import DEVICES, randn

from rltrace.core import tape
from rltrace.core.tape import Tape

STEPS = tape.PATIENCE + 6


def both(make):
    """A step's tensor when it runs as it is and from a tape."""
    (plain, first), (step, second) = make(), make()
    taped = Tape(step)
    for _ in range(STEPS):
        plain()
        taped()
    return first, second


@pytest.mark.parametrize("device", DEVICES)
def test_a_step_with_gradients_and_reused_temporaries_is_replayed_exactly(device):
    def make():
        w, ran = randn(0, 3, 4).to(device).requires_grad_(), []

        def step():
            ran.append(1)
            total = torch.zeros(4, device=device).double()  # the same each time, and then changed
            total += torch.nn.functional.silu(w[torch.tensor([0, 2])] * 3).sum(0)
            values, _ = (total + torch.arange(4, device=device)).sort()
            (gradient,) = torch.autograd.grad((values.square() / 7).sum(), w)
            w.detach().sub_(gradient, alpha=0.01)

        return step, (w, ran)

    (first, _), (second, ran) = both(make)
    assert first.equal(second)
    assert len(ran) == tape.PATIENCE + 1


class Holder:
    def __init__(self):
        self.x, self.count = torch.ones(3), 0


def counting(h):
    h.count += 1
    h.x.add_(h.count)


def listing(h):
    h.count += 1
    h.x.add_(torch.tensor([h.count, 0, 1]))


def rebinding(h):
    h.x = h.x + 1


def branching(h):
    h.x.add_(1 if h.x[0] < STEPS - 2 else 5)


def peeking(h):
    h.x.add_(1 if h.x.tolist()[0] < STEPS - 2 else 5)


def masking(h):
    h.x.add_(h.x[h.x > STEPS - 2].sum() + 1)


@pytest.mark.parametrize("step", [counting, listing, rebinding, branching, peeking, masking])
def test_a_step_that_no_tape_could_follow_stays_as_it_is(step):
    def make():
        holder = Holder()
        return lambda: step(holder), holder

    first, second = both(make)
    assert first.x.equal(second.x)


def test_random_numbers_are_drawn_again():
    x, seen = torch.zeros(()), set()
    taped = Tape(lambda: x.copy_(torch.rand(()) * 2))
    for _ in range(STEPS):
        taped()
        seen.add(x.item())
    assert len(seen) == STEPS


def test_large_temporaries_are_not_kept(monkeypatch):
    monkeypatch.setattr(tape, "MOST_BYTES", 100)
    x, ran = torch.ones(100), []
    taped = Tape(lambda: ran.append(x.copy_(x * 2 - 1)))
    for _ in range(STEPS):
        taped()
    assert len(ran) == STEPS
