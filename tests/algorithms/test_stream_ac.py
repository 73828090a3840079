import numpy as np
import pytest
import torch
from helpers import build, run, transitions
from torch.distributions import Normal
from torch.nn import functional as F

from rltrace.algorithms import StreamAC
from rltrace.envs import Gym, Pendulum


@pytest.mark.parametrize("decay", [None, 12])
def test_it_matches_a_plain_loop_across_time_limits(decay):
    env = Gym(id="Hopper-v5", max_steps=7)
    training = build(
        StreamAC(hidden=(8,), sparsity=0.5, decay_steps=decay), env, steps=20, dtype="float64"
    )
    agent = training.agent
    nets = [
        [w[0].detach().clone().requires_grad_() for w in net.parameters()]
        for net in (agent.actor, agent.critic)
    ]
    steps = transitions(training)

    def forward(net, x):
        return net[2] @ F.leaky_relu(F.layer_norm(net[0] @ x + net[1], (8,))) + net[3]

    def std(samples):
        return (np.var(samples, 0, ddof=1) + 1e-8 if len(samples) > 1 else 1 + 1e-8) ** 0.5

    def observe(obs):
        seen.append(obs.numpy())
        return torch.tensor((seen[-1] - np.mean(seen, 0)) / std(seen))

    seen, returns, u = [], [], 0
    weights, rates = nets[0] + nets[1], [1e-4] * 4 + [2e-4] * 4
    traces, peaks = ([torch.zeros_like(w) for w in weights] for _ in range(2))
    s = observe(steps[0].obs)
    for count, t in enumerate(steps, 1):
        share = np.interp(count, [0, decay], [1, 0.05]) if decay else 1
        next_s, u = observe(t.next_obs), 0.99 * u + t.reward.item()
        returns.append(u)
        value = forward(nets[1], s)[0]
        delta = (
            t.reward / std(returns)
            + 0.99 * ~t.terminated.numpy() * forward(nets[1], next_s)[0]
            - value
        ).item()
        mean, spread = forward(nets[0], s).chunk(2)
        policy = Normal(mean, F.softplus(spread))
        score = (policy.log_prob(t.action) + 0.01 * np.sign(delta) * policy.entropy()).sum()
        gradients = torch.autograd.grad(value + score, weights)
        for w, g, z, peak, lr in zip(weights, gradients, traces, peaks, rates, strict=True):
            z.mul_(0.99 * 0.8).add_(g)
            peak.copy_(torch.maximum(0.99995 * peak, (delta * z).abs()))
            w.data += share * lr * delta * z / (peak + 1e-8)
            z.mul_(~t.done)
        s, u = (observe(t.start_obs), 0) if t.done else (next_s, u)
    assert sum(t.done for t in steps) == 2
    learned = [w[0] for net in (agent.actor, agent.critic) for w in net.parameters()]
    torch.testing.assert_close(learned, weights, rtol=0, atol=1e-8)


@pytest.mark.slow
def test_it_learns_cartpole_unless_the_actor_stands_still():
    results = run(
        StreamAC(lr=[0, 1e-4]),
        Gym(id="CartPole-v1"),
        steps=4000,
        seeds=2,
    ).results()
    still, learning = results["return"].view(2, 2).mean(1)
    assert still < 40
    assert learning > 80


@pytest.mark.slow
def test_it_swings_the_pendulum_up_when_compiled():
    """These shapes also need `compat.allow_users_that_do_not_read`."""
    training = run(StreamAC(lr=[0, 1e-4]), Pendulum(), steps=60_000, seeds=3, compile=True)
    still, learning = training.results()["return"].view(2, 3).mean(1)
    assert still < -900 < -600 < learning


def test_it_finds_a_continuous_action():
    training = run(StreamAC(lr=[0, 2e-3], hidden=(16,)), Gym(id="Target-v0"), steps=1500)
    still, learning = training.evaluate(50, greedy=True)["return"]
    assert still < -0.3
    assert learning > -0.15
