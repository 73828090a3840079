"""What every trace and step rule promises."""

import copy
import io
from functools import partial

import pytest
import torch
from helpers import EXACT, randn
from torch import nn

from rltrace import optim

RULES = {
    **{
        trace: partial(optim.TDLambda, trace=trace)
        for trace in ("accumulating", "replacing", "clearing", "dutch", "emphatic")
    },
    "true online": optim.TrueOnlineTDLambda,
    "gtd": optim.GTDLambda,
    "bounded": optim.BoundedTDLambda,
    "obgd": optim.ObGD,
    "adaptive obgd": optim.AdaptiveObGD,
    "intentional": optim.IntentionalTDLambda,
    "intentional policy": partial(optim.IntentionalTDLambda, normalise=True),
}
rules = pytest.mark.parametrize("rule", RULES)


def step(optimizer, delta, **keys):
    """With made-up extras for the rules that take some."""
    delta, extras = torch.as_tensor(delta, dtype=torch.float64), ()
    if optimizer.rule.update is optim.linear.true_online:
        extras = 2 * delta, 3 * delta
    elif optimizer.rule.update is optim.linear.gtd:
        w = optimizer.param_groups[0]["params"][-1]
        extras = (w.reshape(delta.numel(), -1).sum(1) / 10,)
    return optimizer.step(delta, *extras, **keys)


def everything(optimizer):
    return copy.deepcopy([[w.detach(), state] for w, state in optimizer.state.items()])


@rules
def test_members_learn_as_they_would_alone(rule):
    """All axes have size 3, so broadcasting along the wrong one raises no error."""
    lr, lam = torch.tensor([[0.1, 0.2, 0.3], [0.0, 0.5, 1.0]], dtype=torch.float64) * 0.3
    together = [nn.Parameter(randn(0, 3, 3, 3)), nn.Parameter(randn(1, 3, 3))]
    alone = [[nn.Parameter(w[i].detach().clone()) for w in together] for i in range(3)]
    population = RULES[rule](together, lr=lr, lam=lam, members=3)
    solos = [RULES[rule](alone[i], lr=lr[i].item(), lam=lam[i].item()) for i in range(3)]
    for t in range(12):
        delta, (done, active) = randn(t, 3), randn(50 + t, 2, 3) > torch.tensor([[0.7], [-0.7]])
        rho, keep, gamma = randn(200 + t, 3, 3).sigmoid()
        for w in together:
            w.grad = randn(100 + t, *w.shape).relu()
        step(population, delta, done=done & active, active=active, rho=rho, keep=keep, gamma=gamma)
        for i in active.nonzero()[:, 0].tolist():
            for w, shared in zip(alone[i], together, strict=True):
                w.grad = shared.grad[i]
            step(solos[i], delta[i], done=done[i], rho=rho[i], keep=keep[i], gamma=gamma[i])
    torch.testing.assert_close(
        together, [torch.stack(ws) for ws in zip(*alone, strict=True)], **EXACT
    )


@rules
def test_a_state_dict_or_a_copy_carries_on_exactly(rule):
    def advance(optimizer, steps):
        (w,) = optimizer.param_groups[0]["params"]
        for t in steps:
            w.grad = randn(t, 2, 3).relu()
            step(optimizer, randn(t + 9, 1))
        return w

    optimizer, file = RULES[rule]([nn.Parameter(randn(0, 2, 3))], lr=0.1), io.BytesIO()
    w = advance(optimizer, range(3))
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    loaded = RULES[rule]([nn.Parameter(w.detach().clone())], lr=0.7)
    loaded.load_state_dict(torch.load(file, weights_only=True))
    copied = copy.deepcopy(optimizer)
    for twin in (optimizer, loaded, copied):
        assert torch.equal(advance(twin, range(3, 6)), w)


class Branching(nn.Module):
    """A frozen layer, a convolution, and a head that only some steps use."""

    def __init__(self):
        super().__init__()
        self.frozen, self.conv = nn.Conv2d(2, 2, 1).requires_grad_(False), nn.Conv2d(2, 3, 3)
        self.sometimes, self.head = nn.Linear(12, 1), nn.Linear(12, 1)

    def forward(self, x, both):
        x = self.conv(self.frozen(x)).flatten().tanh()
        return self.head(x) + (self.sometimes(x) if both else 0)


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "clearing"])  # needs its axes
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_convolutions_frozen_layers_and_missing_gradients(rule, dtype):
    """The reference is one flat vector of the trainable weights, with zeros for no gradient."""
    torch.manual_seed(0)
    model = Branching().to(dtype)
    trainable, before = [w for w in model.parameters() if w.requires_grad], model.frozen.weight + 0
    flat = nn.Parameter(nn.utils.parameters_to_vector(trainable))
    first = flat.detach().clone()
    ours, reference = (RULES[rule](weights, lr=0.01) for weights in (model.parameters(), [flat]))
    for t in range(6):
        ours.zero_grad()
        model(randn(t, 2, 4, 4).to(dtype), both=t in (1, 2)).backward()
        assert (model.sometimes.weight.grad is None) == (t not in (1, 2))
        flat.grad = torch.cat([(0 * w if w.grad is None else w.grad).flatten() for w in trainable])
        for optimizer, last in ((ours, model.head.bias[0]), (reference, flat[-1])):
            extras = {"gtd": [last], "true online": [1.0, 2.0]}.get(rule, [])
            optimizer.step(randn(t + 9, 1), *extras)
    learned = nn.utils.parameters_to_vector(trainable)
    torch.testing.assert_close(learned, flat, **EXACT if dtype is torch.float64 else {})
    assert (learned != first).all()
    assert torch.equal(model.frozen.weight, before)
    assert {x.dtype for state in ours.state.values() for x in state.values()} == {dtype}


@rules
@pytest.mark.parametrize(
    ("name", "bad"), [("delta", "nan"), ("delta", "inf"), ("delta", "1e300"), ("rho", "-inf")]
)
def test_a_number_that_is_not_finite_is_refused_and_changes_nothing(rule, name, bad):
    """1e300 is finite until it meets float32 weights."""
    w = nn.Parameter(randn(0, 2, 3).float())
    w.grad, optimizer = randn(1, 2, 3).float(), RULES[rule]([w], lr=0.1)
    step(optimizer, 1.0)
    before = everything(optimizer)
    with pytest.raises(FloatingPointError, match=name):
        step(optimizer, **{"delta": 1.0, name: float(bad)})
    torch.testing.assert_close(everything(optimizer), before, rtol=0, atol=0)


@rules
def test_in_a_population_only_that_member_is_refused(rule):
    w = nn.Parameter(randn(0, 3, 2))
    w.grad, optimizer = randn(1, 3, 2), RULES[rule]([w], lr=0.1, members=3)
    step(optimizer, torch.ones(3))
    ((weights, state),) = everything(optimizer)
    w.grad[1:] = torch.nan
    refused = step(optimizer, [1, torch.nan, torch.inf], active=torch.tensor([True, True, False]))
    assert refused.tolist() == [False, True, False]
    assert w[0].isfinite().all()
    assert (w[0] != weights[0]).all()
    for key, now in {"w": w, **optimizer.state[w]}.items():
        assert torch.equal(now[1:], {"w": weights, **state}[key][1:]), key
