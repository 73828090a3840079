import copy

import pytest
import torch
from helpers import EXACT, fractions, randn, seeds
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rltrace.optim import ObGD, TDLambda, TrueOnlineTDLambda
from rltrace.returns import lambda_returns


def episode(seed, steps=8, features=4):
    """Features with a terminal row of zeros, rewards, and first weights."""
    x = torch.cat([randn(seed, steps, features) / 2, torch.zeros(1, features)])
    return x, randn(seed + 1, steps), randn(seed + 2, features)


def true_online(x, rewards, first, lr, gamma, lam, old_value=0.0, slide_error=False):
    w = nn.Parameter(first.clone())
    optimizer = TrueOnlineTDLambda([w], lr, gamma, lam)
    optimizer.state[w]["old_value"].fill_(old_value)
    for t, reward in enumerate(rewards):
        value, next_value = w @ x[t], w @ x[t + 1]
        optimizer.zero_grad()
        value.backward()
        optimizer.step(
            reward + gamma * next_value - value, value, value if slide_error else next_value
        )
        yield w.detach().clone()


def online_lambda_return(x, rewards, first, lr, gamma, lam):
    """By the definition: a weighted sum of n-step returns, redone at every horizon."""
    results = [first]

    def n_step(t, k):
        paid = sum(gamma ** (i - t) * rewards[i] for i in range(t, k))
        return paid + gamma ** (k - t) * results[k - 1] @ x[k]

    for h in range(1, len(rewards) + 1):
        w = first
        for t in range(h):
            early = sum(lam ** (k - t - 1) * n_step(t, k) for k in range(t + 1, h))
            target = (1 - lam) * early + lam ** (h - t - 1) * n_step(t, h)
            w = w + lr * (target - w @ x[t]) * x[t]
        results.append(w)
    return results[1:]


@given(seeds, fractions, fractions, st.floats(-10, 10))
def test_true_online_equals_the_online_lambda_return_at_every_step(seed, gamma, lam, old_value):
    task = *episode(seed), 0.3, gamma, lam
    torch.testing.assert_close(
        list(true_online(*task, old_value)), online_lambda_return(*task), **EXACT
    )


def test_keeping_v_as_the_old_value_breaks_that():
    task = *episode(0), 0.3, 0.9, 0.8
    wrong = list(true_online(*task, slide_error=True))[-1]
    assert (wrong - online_lambda_return(*task)[-1]).abs().max() > 1e-2


@given(seeds, fractions)
def test_true_online_at_lambda_one_is_sequential_monte_carlo(seed, gamma):
    x, rewards, w = episode(seed)
    final = list(true_online(x, rewards, w, 0.3, gamma, 1.0))[-1]
    for t in range(len(rewards)):
        target = sum(gamma**k * reward for k, reward in enumerate(rewards[t:]))
        w = w + 0.3 * (target - w @ x[t]) * x[t]
    torch.testing.assert_close(final, w, **EXACT)


@given(seeds, fractions, fractions)
def test_with_frozen_weights_the_backward_and_forward_views_agree(seed, gamma, lam):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1)).double()
    x, rewards, _ = episode(seed)
    discounts = torch.full_like(rewards, gamma)
    discounts[-1] = 0
    values, frozen = model(x)[:, 0], copy.deepcopy(model.state_dict())
    errors = lambda_returns(rewards, discounts, values[1:], lam) - values[:-1]
    forward = torch.autograd.grad(errors.detach() @ values[:-1], list(model.parameters()))

    optimizer = TDLambda(model.parameters(), 1.0, gamma, lam)
    backward = [torch.zeros_like(w) for w in model.parameters()]
    for t in range(len(rewards)):
        optimizer.zero_grad()
        model(x[t]).backward()
        optimizer.step(rewards[t] + discounts[t] * values[t + 1] - values[t])
        for total, (name, w) in zip(backward, model.named_parameters(), strict=True):
            total += w.detach() - frozen[name]
        model.load_state_dict(frozen)
    torch.testing.assert_close(backward, list(forward), **EXACT)


def tabular(trace, states, lam=0.8):
    w = nn.Parameter(torch.zeros(6, dtype=torch.float64))
    optimizer = TDLambda([w], 0.3, 0.9, lam, trace)
    for state, delta in zip(states, randn(0, len(states)), strict=True):
        optimizer.zero_grad()
        w[state].backward()
        optimizer.step(delta)
    return w.detach()


@pytest.mark.parametrize("trace", ["replacing", "dutch"])
def test_traces_coincide_until_a_feature_is_revisited(trace):
    fresh, revisit = [3, 1, 0, 5, 2], [3, 1, 3, 5, 2]
    torch.testing.assert_close(tabular(trace, fresh), tabular("accumulating", fresh), **EXACT)
    assert (tabular(trace, revisit) - tabular("accumulating", revisit)).abs().max() > 1e-2


@pytest.mark.parametrize("trace", ["accumulating", "replacing", "dutch"])
def test_lambda_zero_is_one_step_td(trace):
    states = [3, 1, 3, 3, 2]
    one_step = torch.zeros(6).double().index_add(0, torch.tensor(states), 0.3 * randn(0, 5))
    torch.testing.assert_close(tabular(trace, states, lam=0), one_step, **EXACT)


def test_clearing_zeroes_the_other_actions_of_this_state_only():
    q = nn.Linear(2, 2, bias=False)  # weight[action, state]
    optimizer = TDLambda(q.parameters(), 0.1, 1.0, 0.5, "clearing")
    for state, action in [(0, 0), (1, 0), (1, 1)]:
        optimizer.zero_grad()
        q(torch.eye(2)[state])[action].backward()
        optimizer.step(0.0)
    assert optimizer.state[q.weight]["trace"].tolist() == [[0.25, 0], [0, 1]]


def test_groups_and_schedulers():
    a, b = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
    optimizer = TDLambda([{"params": [a]}, {"params": [b], "lr": 2.0, "lam": 0}], 1.0, 1.0, 0.5)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for _ in range(2):
        optimizer.zero_grad()
        (a + b).backward()
        optimizer.step(1.0)
        scheduler.step()
    assert (a.item(), b.item()) == (1 + 0.5 * 1.5, 2 + 1)


def test_a_parameter_without_a_gradient_still_learns_through_its_trace_unless_frozen():
    used, frozen = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
    optimizer = TDLambda([used, frozen], 1.0, 1.0, 0.5)
    (used + frozen).backward()
    optimizer.step(0.0)
    optimizer.zero_grad()
    frozen.requires_grad_(False)
    optimizer.step(1.0)
    assert (used.item(), frozen.item()) == (0.5, 0)


def test_traces_follow_a_model_that_is_converted_after_the_optimizer_is_made():
    model = nn.Linear(1, 1, bias=False)
    optimizer = TDLambda(model.parameters(), 0.0)
    model.double()
    model(torch.tensor([0.1], dtype=torch.float64)).backward()
    optimizer.step(1.0)
    assert optimizer.state[model.weight]["trace"].item() == 0.1


def test_bad_arguments_are_named():
    w = nn.Parameter(torch.zeros(3, 2))
    for keys, named in [
        ({"lam": 1.5}, "lam"),
        ({"trace": "x"}, "trace"),
        ({"members": 2}, "members"),
        ({"gamma": float("nan")}, "gamma"),
    ]:
        with pytest.raises(ValueError, match=named):
            TDLambda([w], 0.1, **keys)
    with pytest.raises(ValueError, match="members=P"):
        TDLambda([w], 0.1).step(torch.ones(3))
    with pytest.raises(ValueError, match="emphatic"):
        TDLambda([w], 0.1).step(1.0, interest=2.0)
    with pytest.raises(TypeError, match="by keyword"):
        TDLambda([w], 0.1).step(1.0, True)
    with pytest.raises(TypeError, match="lr is required"):
        TDLambda([w])
    with pytest.raises(TypeError, match="options are kappa"):
        ObGD([w], kapa=2)
    with pytest.raises(ValueError, match="kappa=-1"):
        ObGD([w], kappa=-1)
    with pytest.raises(ValueError, match="groups cannot differ"):
        ObGD([{"params": [w], "kappa": 3}])
