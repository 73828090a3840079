import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import randn, run
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from causalwm.algorithms import SAC
from causalwm.policies.actor import Actor
from rltrace.core.population import Population
from rltrace.envs import Gym, RandomWalk

SMALL = {"hidden": [16], "batch": 32, "warmup": 50, "lr": 0.01, "critic_lr": 0.02, "tau": 0.3}


def actor(space):
    return Actor(Population([0], dtype=torch.float64), 3, space, [8])


def test_a_continuous_actions_density_is_the_tanh_gaussians():
    policy, s = actor(Box(-1, 1, (2,))), randn(0, 1, 9, 3)
    action, log_p = policy.sample(s, torch.special.ndtr(randn(1, 1, 9, 2)))
    mean, log_std = policy(s[:, None])[:, 0].chunk(2, -1)
    reference = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_p, reference.log_prob(action).sum(-1))


def test_discrete_actions_come_at_their_probabilities():
    policy, s = actor(Discrete(3)), 5 * randn(0, 1, 1, 3).expand(-1, 20_000, -1)
    action, _ = policy.sample(s, torch.special.ndtr(randn(1, 1, 20_000, 3)))
    expected = policy.log_probabilities(s)[:, 0].exp()
    torch.testing.assert_close(action.mean(1), expected, atol=0.015, rtol=0)


@pytest.mark.parametrize(
    ("env", "best"), [(Gym(id="Target-v0"), 0), (RandomWalk(states=5, max_steps=20), 1)], ids=type
)
def test_it_learns_and_at_rate_zero_does_not(env, best):
    training = run(SAC(**SMALL | {"lr": [0, 0.01], "gamma": 0.9}), env, steps=400, seeds=3)
    still, learned = training.evaluate(5, greedy=True)["return"].view(2, 3)
    assert learned.min() > best - 0.1
    assert still.mean() < best - 0.2


@pytest.mark.parametrize(("ends_after", "value"), [(1, 1), (None, 2)])
def test_values_stop_at_a_termination_and_not_at_a_time_limit(ends_after, value):
    env = Gym(id="OneState-v0", kwargs={"ends_after": ends_after}, max_steps=1)
    agent = run(SAC(**SMALL, gamma=0.5), env, steps=250).agent
    assert agent.value(torch.zeros(1, dtype=torch.long)).item() == pytest.approx(value, abs=0.05)
