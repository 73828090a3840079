import numpy as np
import pytest
import torch
from helpers import build, run, transitions
from torch.nn import functional as F

from rltrace.algorithms import QRC, StreamQ, StreamSarsa, StreamTD
from rltrace.core import runner
from rltrace.core.job import Job
from rltrace.envs import CartPole, Gridworld, Gym

SMALL = {"hidden": (8,), "sparsity": 0.5, "gamma": 0.9, "lam": 0.7, "lr": 0.01}


def forward(net, x):
    return net[2] @ F.leaky_relu(F.layer_norm(net[0] @ x + net[1], (8,))) + net[3]


def prepared(steps):
    """Each transition with s, the scaled reward and s′, from whole histories."""

    def std(samples):
        return (np.var(samples, 0, ddof=1) + 1e-8 if len(samples) > 1 else 1 + 1e-8) ** 0.5

    def observe(obs):
        seen.append(obs.numpy() / [4.8, 1, 0.41887903, 1])
        return torch.tensor((seen[-1] - np.mean(seen, 0)) / std(seen))

    seen, returns, u = [], [], 0
    s = observe(steps[0].obs)
    for t in steps:
        next_s, u = observe(t.next_obs), 0.9 * u + t.reward.item()
        returns.append(u)
        yield t, s, t.reward / std(returns), next_s
        s, u = (observe(t.start_obs), 0) if t.done else (next_s, u)


@pytest.mark.parametrize(
    "recipe",
    [
        StreamTD(optimizer="obgd", target=(0.3, 0.7), **SMALL),
        StreamQ(optimizer="obgd", epsilon=0.5, **SMALL),
        StreamSarsa(optimizer="obgd", epsilon=0.5, **SMALL),
        QRC(aux_lr=0.02, epsilon=0.5, **SMALL),
    ],
    ids=lambda recipe: type(recipe).__name__,
)
def test_they_match_a_plain_loop(recipe):
    kind, training = type(recipe), build(recipe, CartPole(), steps=70, dtype="float64")
    weights = [w[0].detach().clone().requires_grad_() for w in training.agent.parameters()]
    net, helper, traces = weights[:4], weights[4:], [torch.zeros_like(w) for w in weights]
    steps, cuts, z_h = transitions(training), 0, 0
    while not steps[-1].done:  # Sarsa's last A′ is not among them
        steps.pop()
    training = run(training.job.algo, CartPole(), steps=len(steps), dtype="float64")
    actions = [t.action for t in steps[1:]] + [0]
    for (t, s, reward, next_s), next_action in zip(prepared(steps), actions, strict=True):
        q, next_q = forward(net, s), forward(net, next_s)
        value = q[0 if kind is StreamTD else t.action]
        ahead = next_q[next_action] if kind is StreamSarsa else next_q.max()
        delta = reward + 0.9 * (not t.terminated) * ahead - value
        cut = kind in (StreamQ, QRC) and bool(q.argmax() != t.action)
        rho, cuts = [0.6, 1.4][t.action] if kind is StreamTD else 1, cuts + cut
        h = forward(helper, s)[t.action] if helper else 0
        gradients = torch.autograd.grad(value + h, weights, retain_graph=True)
        traces = [rho * (0.63 * (not cut) * z + g) for z, g in zip(traces, gradients, strict=True)]
        if helper:
            z_h = 0.63 * (not cut) * z_h + h.item()
            pulls = [0.01 * z_h * g for g in torch.autograd.grad(delta, net)] + [
                0.02 * w for w in helper
            ]
            for w, z, g, pull, lr in zip(
                weights, traces, gradients, pulls, [0.01] * 4 + [0.02] * 4, strict=True
            ):
                w.data += (lr * (delta * z - h * g) - pull).detach()
        else:
            shrink = max(1, 0.02 * max(abs(delta), 1) * sum(z.abs().sum() for z in traces))
            for w, z in zip(weights, traces, strict=True):
                w.data += (0.01 * delta * z / shrink).detach()
        traces, z_h = [z * (not t.done) for z in traces], z_h * (not t.done)
    assert sum(t.done for t in steps) >= 2
    assert cuts > 5 or kind in (StreamTD, StreamSarsa)
    learned = [w[0] for w in training.agent.parameters()]
    torch.testing.assert_close(learned, weights, rtol=1e-6, atol=1e-7)


@pytest.mark.slow
def test_stream_q_balances_the_pole_with_its_defaults():
    results = run(StreamQ(lr=[0, 3e-4]), CartPole(), steps=40_000, seeds=3, compile=True).results()
    still, learning = results["return"].view(2, 3).mean(1)
    assert still < 100 < 200 < learning


GRID = Gridworld(rows=1, columns=4, origin=(0, 0), goal=(0, 3), max_steps=30)


@pytest.mark.parametrize(
    "recipe",
    [
        StreamQ(lr=[0, 3e-3]),
        StreamQ(lr=[0, 1], optimizer="obgd"),
        StreamSarsa(lr=[0, 1], optimizer="adaptive_obgd"),
        StreamSarsa(lr=[0, 0.25], optimizer="intentional"),
        QRC(lr=[0, 3e-3]),
    ],
    ids=lambda recipe: f"{type(recipe).__name__} {getattr(recipe, 'optimizer', '')}",
)
def test_they_find_the_goal_unless_they_stand_still(recipe):
    recipe = recipe.model_copy(update={"hidden": (16,), "gamma": 0.8, "explore_steps": 500})
    lengths = run(recipe, GRID, steps=800, seeds=5).evaluate(1, True)["steps_per_episode"]
    still, learning = lengths.view(2, 5).median(1).values
    assert (still, learning) == (30, 3)


@pytest.mark.parametrize("recipe", [StreamTD, StreamQ, StreamSarsa, QRC])
@pytest.mark.slow
def test_a_time_limit_is_not_a_terminal_state(recipe):
    def value(**kwargs):
        env = Gym(id="OneState-v0", max_steps=5, kwargs=kwargs)
        return run(recipe(gamma=0.8, lr=0.1, hidden=()), env, steps=700).results()["start_value"]

    assert value().item() == pytest.approx(5, abs=0.1)
    assert value(ends_after=5).item() < 3.4


@pytest.mark.parametrize("reward", [float("nan"), float("inf")])
@pytest.mark.parametrize("recipe", [StreamTD, StreamQ, QRC])
def test_a_reward_that_is_not_finite_marks_the_member_and_spares_its_weights(recipe, reward):
    training = run(recipe(), Gym(id="OneState-v0", kwargs={"reward": reward}), steps=5)
    assert training.results()["diverged"] == 1
    assert all(w.isfinite().all() for w in training.parameters())


def test_exploration_falls_over_a_fifth_of_the_first_budget(tmp_path):
    def train(steps, name, **keys):
        job = Job(algo=StreamQ(hidden=(), **keys), env=CartPole(), steps=steps, seeds=2)
        return runner.train(job, tmp_path / name)

    train(100, "extended")
    extended, whole = train(200, "extended"), train(200, "whole", explore_steps=20)
    assert extended.job == whole.job
    assert extended.results.rows() == whole.results.rows()

    agent = build(StreamQ(hidden=(), epsilon=0.2), CartPole(), steps=500, seeds=2000).agent
    q = torch.tensor([1.0, 0]).expand(2000, 2)
    shares = [agent.choose(q, torch.full([2000], t)).float().mean() for t in (0, 50, 100, 400)]
    assert shares == pytest.approx([0.5, 0.3, 0.1, 0.1], abs=0.03)


def test_a_budget_of_episodes_explores_over_a_fifth_of_them():
    training = run(StreamSarsa(hidden=(), epsilon=0), CartPole(), episodes=10, seeds=20)
    q, step = torch.tensor([1.0, 0]).expand(20, 2), torch.zeros(20, dtype=torch.long)
    assert (training.job.algo.explore_episodes, training.job.algo.explore_steps) == (2, None)
    assert not training.agent.choose(q, step).any()
    training.agent.episodes.zero_()
    assert training.agent.choose(q, step).any()


def test_return_error_is_the_gap_between_each_prediction_and_the_return_that_followed():
    env = CartPole(max_steps=15)
    training = build(StreamTD(**SMALL), env, episodes=8, dtype="float64")
    measure, values, errors, episode = training.loop.measures["return_error"], [], [], []

    def spy(obs, estimate=measure.estimate):
        values.append(estimate(obs))
        return values[-1]

    measure.estimate = spy
    steps = transitions(training)
    for t, value, next_value in zip(steps, values[::2], values[1::2], strict=False):
        episode.append(value.item())
        if t.done:
            rest = np.arange(len(episode), 0, -1)
            returns = (1 - 0.9**rest) / 0.1 + 0.9**rest * next_value.item() * (not t.terminated)
            errors, episode = [*errors, np.sqrt(np.mean((returns - episode) ** 2))], []
    assert {bool(t.terminated) for t in steps if t.done} == {True, False}
    assert training.results()["return_error"].item() == pytest.approx(np.mean(errors), rel=1e-9)


def test_stream_td_predicts_better_than_it_would_standing_still():
    training = run(StreamTD(lr=[0, 2e-3], hidden=(16,), gamma=0.8), CartPole(), steps=1500)
    still, learning = training.evaluate(20)["return_error"]
    assert learning < still / 3
