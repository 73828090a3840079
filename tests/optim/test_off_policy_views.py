"""Under frozen weights, each off-policy rule's updates sum to its forward view's."""

import copy

import pytest
import torch
from helpers import EXACT, randn, seeds
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rltrace.algorithms.qrc import h_rule, q_rule
from rltrace.optim import GTDLambda, Rule, TDLambda
from rltrace.returns import action_value_returns, off_policy_returns

episodes = given(seeds, st.integers(1, 9), st.booleans())


class Episode:
    """Random states 0…T, each with its own γ, λ, interest and policies, and the actions taken."""

    def __init__(self, seed, steps, terminal, outputs=1, linear=False):
        torch.manual_seed(seed)
        deep = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, outputs))
        self.model = (nn.Linear(4, outputs, bias=False) if linear else deep).double()
        self.weights, self.times = list(self.model.parameters()), range(steps)
        self.x, self.rewards = randn(seed, steps + 1, 4), randn(seed + 1, steps)
        self.gamma, self.lam, self.interest = randn(seed + 2, 3, steps + 1).sigmoid()
        self.gamma[-1] *= not terminal
        self.pi, b = randn(seed + 3, 2, steps + 1, 3).softmax(-1)
        self.actions = torch.multinomial(b, 1)
        self.rho = self.taken(self.pi / b)

    def taken(self, values):
        return values.gather(1, self.actions)[:, 0]

    def gradient(self, y, weights=None):
        return list(torch.autograd.grad(y, weights or self.weights, retain_graph=True))

    def backward(self, optimizer, values, step):
        """The sum of the updates of `step(t)`. Each, and each to a rule's weights, is undone."""
        frozen = [
            (x, x.detach().clone()) for w in self.weights for x in [w, *self.aux(optimizer, w)]
        ]
        totals = [torch.zeros_like(x) for x, _ in frozen]
        for t in self.times:
            optimizer.zero_grad()
            values(t).backward()
            step(t, gamma=self.gamma[t], lam=self.lam[t], done=t == self.times[-1])
            for total, (x, before) in zip(totals, frozen, strict=True):
                total += x.detach() - before
                x.data.copy_(before)
        return totals

    def aux(self, optimizer, w):
        return [optimizer.state[w]["aux"]] if "aux" in optimizer.state[w] else []

    def state_values(self):
        """v, δ and G − v, with their graphs."""
        v = self.model(self.x)[:, 0]
        ahead = self.rewards, self.gamma[1:], v[:-1], v[1:], self.lam[1:], self.rho[:-1]
        return (
            v,
            self.rewards + self.gamma[1:] * v[1:] - v[:-1],
            off_policy_returns(*ahead) - v[:-1],
        )

    def action_values(self, method):
        """q(S, A), δ, G − q and c, with their graphs."""
        all_q = self.model(self.x)
        pi = (all_q == all_q.amax(1, True)).double() if method == "watkins" else self.pi
        keep = self.rho if method == "expected sarsa" else self.taken(pi)
        q, v = self.taken(all_q), (pi * all_q).sum(1)
        ahead = self.rewards, self.gamma[1:], v[1:], q[1:], self.lam[1:], keep[1:]
        delta = self.rewards + self.gamma[1:] * v[1:] - q[:-1]
        return q, delta, action_value_returns(*ahead) - q[:-1], keep


@pytest.mark.parametrize("trace", ["accumulating", "emphatic"])
@episodes
def test_off_policy_and_emphatic_td(trace, seed, steps, terminal):
    e = Episode(seed, steps, terminal)
    v, delta, errors = e.state_values()
    emphasis = torch.ones_like(errors)
    for t in e.times if trace == "emphatic" else ():
        reach = [e.interest[k] * (e.rho[k:t] * e.gamma[k + 1 : t + 1]).prod() for k in range(t + 1)]
        emphasis[t] = e.lam[t] * e.interest[t] + (1 - e.lam[t]) * sum(reach)
    forward = e.gradient((emphasis * errors).detach() @ v[:-1])
    optimizer = TDLambda(e.weights, 1.0, trace=trace)

    def step(t, **keys):
        interest = e.interest[t] if trace == "emphatic" else None
        optimizer.step(delta[t], rho=e.rho[t], interest=interest, **keys)

    for _ in range(2):  # the second pass shows that nothing outlives the episode
        backward = e.backward(optimizer, lambda t: e.model(e.x[t]), step)
        torch.testing.assert_close(backward, forward, **EXACT)


def control_views(e, method, late=False):
    q, delta, errors, keep = e.action_values(method)
    forward = e.gradient(errors.detach() @ q[:-1])
    optimizer = TDLambda(e.weights, 1.0)

    def step(t, **keys):
        optimizer.step(delta[t], keep=keep[t - 1 if late else t], **keys)

    return e.backward(optimizer, lambda t: e.model(e.x[t])[e.actions[t]], step), forward


@pytest.mark.parametrize("method", ["expected sarsa", "tree backup", "watkins"])
@episodes
def test_control(method, seed, steps, terminal):
    torch.testing.assert_close(*control_views(Episode(seed, steps, terminal, 3), method), **EXACT)


def test_cutting_watkins_trace_a_step_late_breaks_that():
    backward, forward = control_views(Episode(0, 9, True, 3), "watkins", late=True)
    assert (backward[0] - forward[0]).abs().max() > 1e-2


@episodes
def test_gtd_corrects_by_the_gradient_of_the_return(seed, steps, terminal):
    """Δw = Σ (G − v)x − (uᵀx)∇G′, with G′ free of control variates; Δu = Σ (G − v − uᵀx)x."""
    e = Episode(seed, steps, terminal, linear=True)
    optimizer, u = GTDLambda(e.weights, 1.0, aux_lr=0.5), randn(seed + 9, 1, 4)
    optimizer.state[e.weights[0]]["aux"].copy_(u)
    (v, delta, errors), expected = e.state_values(), e.x[:-1] @ u[0]
    returns = [v[-1]]
    for t in reversed(e.times):
        future = torch.lerp(v[t + 1], returns[0], e.lam[t + 1])
        returns.insert(0, e.rho[t] * (e.rewards[t] + e.gamma[t + 1] * future))
    forward = e.gradient(errors.detach() @ v[:-1] - expected @ torch.stack(returns[:-1]))
    forward.append(0.5 * ((errors.detach() - expected) @ e.x[:-1])[None])

    def step(t, **keys):
        future = e.gamma[t + 1] * e.model(e.x[t + 1])
        optimizer.step(delta[t], future, e.lam[t + 1], rho=e.rho[t], **keys)

    backward = e.backward(optimizer, lambda t: e.model(e.x[t]), step)
    torch.testing.assert_close(backward, forward, **EXACT)


@pytest.mark.parametrize("lam", [1.0, 0.5])
def test_gtd_is_off_policy_td_at_lambda_one_only(lam):
    e = Episode(0, 9, True, linear=True)
    models = e.model, copy.deepcopy(e.model)
    for model, make in zip(models, (TDLambda, GTDLambda), strict=True):
        optimizer = make(model.parameters(), 0.05, 0.9, lam)
        for t in e.times:
            value, future = model(e.x[t]), 0.9 * model(e.x[t + 1]) if t < 8 else 0.0
            optimizer.zero_grad()
            value.backward()
            extras = [future] if make is GTDLambda else []
            optimizer.step(e.rewards[t] + future - value, *extras, rho=e.rho[t])
    assert torch.allclose(models[0].weight, models[1].weight, **EXACT) == (lam == 1)


def test_gtd_refuses_what_would_lose_its_correction():
    w = nn.Parameter(torch.ones(1))
    with pytest.raises(ValueError, match="no_grad"):
        GTDLambda([w], 0.1).step(1.0, w.detach())
    with pytest.raises(TypeError, match="next state's"):
        GTDLambda([w], 0.1).step(1.0, 0.9 * w, lam=0.5)


@episodes
def test_qrc(seed, steps, terminal):
    """With ε = G − q: Δw = Σ (ε − h)∇q − h∇ε, and Δθ = Σ (ε − h)∇h − βθ."""
    e, second = Episode(seed, steps, terminal, 3), Episode(seed + 1, steps, terminal, 3)
    second.gamma, second.lam = e.gamma, e.lam
    (q, delta, errors, keep), h = e.action_values("watkins"), e.taken(second.model(e.x))[:-1]
    gap = (errors - h).detach()
    for_q = e.gradient(gap @ q[:-1] - h.detach() @ errors)
    for_h = second.gradient(
        gap @ h - 0.3 * steps * sum(w.square().sum() / 2 for w in second.weights)
    )
    h, z_h = h.detach(), [0]
    for t in e.times:
        z_h.append(e.gamma[t] * e.lam[t] * keep[t] * z_h[-1] + h[t])
    main, helper = (
        TDLambda(x.weights, 1.0, rule=Rule(f)) for x, f in [(e, q_rule), (second, h_rule)]
    )

    def q_step(t, **keys):
        future = e.gamma[t + 1] * e.model(e.x[t + 1]).max()
        main.step(delta[t], future, h[t], z_h[t + 1], keep=keep[t], **keys)

    def h_step(t, **keys):
        helper.step(delta[t], h[t], 0.3, keep=keep[t], **keys)

    backward = e.backward(main, lambda t: e.model(e.x[t])[e.actions[t]], q_step)
    torch.testing.assert_close(backward, for_q, **EXACT)
    backward = second.backward(helper, lambda t: second.model(e.x[t])[e.actions[t]], h_step)
    torch.testing.assert_close(backward, for_h, **EXACT)
