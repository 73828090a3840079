import math

import gymnasium
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import randn
from torch.autograd.functional import jacobian

from causalwm.envs import DistractorCartPole, FactoredSynthetic
from rltrace.core.population import Population

PARENTS = [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1], [1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("FactoredSynthetic", {}),
        ("DistractorCartPole", {}),
        ("DistractorCartPole", {"pixels": True}),
    ],
)
def test_gymnasium_accepts_them(name, keys):
    env = gymnasium.make(f"rltrace/{name}-v0", **keys)
    check_env(env.unwrapped)
    assert env.reset(seed=0)[0] in env.observation_space


def test_the_synthetic_system_has_the_four_blocks_graph():
    env, state, action = FactoredSynthetic(seed=3), randn(0, 8), randn(1, 2).tanh()
    of_state, of_action = jacobian(env.drift, (state, action))
    assert (of_state.view(4, 2, 4, 2).abs().sum((1, 3)) > 0).tolist() == PARENTS
    assert of_action.view(4, -1).any(1).tolist() == [True, False, True, False]
    assert (jacobian(lambda s: env.outcome(s)[0], state) != 0).tolist() == [True] * 4 + [False] * 4
    assert jacobian(env.observe, state).svd()[1].min() > 0.49
    assert not torch.allclose(env.drift(state, action), FactoredSynthetic().drift(state, action))


def test_an_action_changes_only_the_carts_speeds_and_the_light():
    env, state = DistractorCartPole(), 0.1 * randn(0, 9).expand(8, -1) + 50 * torch.eye(9)[4]
    after = env.step(state, torch.arange(8), randn(1, 9).expand(8, -1))[0]
    assert after.std(0).gt(1e-9).nonzero().flatten().tolist() == [1, 3, 4]
    assert sorted(env.blocks[0] + env.blocks[2]) == [1, 3, 4]
    assert (after - state)[:, 4].round().tolist() == [-5, 5] * 4
    pushes = (after[::2, 1] - after[::2, 1].mean()) / 0.02
    assert pushes.tolist() == pytest.approx([-19.5, -9.75, 9.75, 19.5], abs=0.1)


def test_only_the_agents_cart_ends_an_episode_and_the_state_stays_hidden():
    batch, ends = DistractorCartPole().batch(Population(range(64))), 0
    for step in range(100):
        batch.send(torch.full((64,), step % 2 * 7), torch.ones(64).bool())
        t = batch.receive()
        assert torch.equal(batch.obs, batch.env.observe(batch.state))
        assert (batch.state[t.done, 2].abs() <= 0.05).all()
        assert (batch.state[:, 7].abs() <= math.pi / 4 + 1e-6).all()
        ends += t.terminated.sum()
    assert ends > 32
    state = torch.tensor([[1, 5, 0.3, 2, 0, 5, 0, math.pi / 4, 0], [0, 0, 0.8, 0, 0, 0, 0, 0, 0]])
    reward, fallen = batch.env.outcome(state)
    assert (reward[0].item(), fallen.tolist()) == (pytest.approx(0.23), [False, True])


def test_a_picture_shows_each_position_in_its_own_rows_and_no_speed():
    env, state = DistractorCartPole(pixels=True), 50 * torch.eye(9)[4]
    changed = (env.observe(state + 0.02 * torch.diag(1 + state)) != env.observe(state)).view(
        9, 64, -1
    )
    parts = [[bool(rows.any()) for rows in x.split([30, 30, 4])] for x in changed]
    above, below, light, none = *torch.eye(3).bool().tolist(), [False] * 3
    assert parts == [below, none, below, none, light, above, none, above, none]
