import gymnasium
import numpy as np
import pytest
import torch
from helpers import randn

from causalwm.data import Random
from causalwm.discovery.graph import true_mask
from causalwm.envs import Car, InvertedPendulum, RandomSystem, Spurious
from rltrace.algorithms import TD
from rltrace.core.job import Job
from rltrace.envs import CartPole


def influence(step, x):
    """Which inputs change which outputs, on any of the rows x. (inputs, outputs)."""
    nudges = 0.01 * torch.eye(x.shape[1])
    return torch.stack([(step(x + nudge) - step(x)).abs().amax(0) > 1e-9 for nudge in nudges])


@pytest.mark.parametrize("env", [Car(), RandomSystem(), RandomSystem(seed=3, states=2, proxies=5)])
def test_the_true_graph_is_that_of_the_dynamics(env):
    size = env.spec().observations.shape[0]

    def step(x):
        return env.disturb(env.move(x[:, :size], x[:, size:])[0], torch.zeros(len(x), size))

    truth = true_mask(env.spec())
    assert influence(step, randn(0, 20, len(truth))).equal(truth)


def test_so_is_cartpoles():
    state = randn(0, 20, 4) / 10

    def step(state, action=0):
        return CartPole().move(state, torch.full((20,), action))[0]

    found = torch.cat([influence(step, state), (step(state, 1) != step(state)).any(0, True)])
    assert found.equal(true_mask(CartPole().spec()))


def test_and_the_inverted_pendulums():
    env = gymnasium.make("InvertedPendulum-v5").unwrapped

    def step(x):
        env.reset(seed=0)
        env.set_state(*x[0, :4].view(2, 2).numpy())
        return torch.tensor(env.step(x[0, 4:].numpy())[0])[None]

    assert influence(step, randn(0, 1, 5) / 10).equal(true_mask(InvertedPendulum().spec()))


@pytest.mark.parametrize("rho", [0, 0.9])
def test_spurious_variables_have_their_relatedness_and_change_nothing(rho):
    env = Spurious(base=CartPole(), count=5, relatedness=rho)
    wrapped, plain = (Random(size=1500).read(Job(algo=TD(), env=e)) for e in (env, CartPole()))
    np.testing.assert_allclose(wrapped.next_states[:, :4], plain.next_states)
    np.testing.assert_equal(wrapped.ends(), plain.ends())
    correlations = np.corrcoef(wrapped.next_states.T)[[0, 1, 2, 3, 0], [4, 5, 6, 7, 8]]
    np.testing.assert_allclose(correlations, rho, atol=0.08)
    truth = true_mask(env.spec())
    assert not truth[4:9].any()
    assert truth[:, 8].equal(truth[:, 0] & (rho > 0))
