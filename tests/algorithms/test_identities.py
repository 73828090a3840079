"""The agents, as the runner drives them, against each other and against plain loops."""

import numpy as np
import pytest
import torch
from helpers import EXACT, build, run, transitions

from rltrace import algorithms as algo
from rltrace.algorithms import forward
from rltrace.envs import Gridworld, Gym, MountainCar, RandomWalk

WALK = RandomWalk(states=7, max_steps=14)  # some episodes terminate, and some run out of time
KEYS = {"seeds": 3, "episodes": 4, "dtype": "float64"}
COMMON = {"lr": 0.3, "gamma": 0.9}


def weights(recipe, env=WALK):
    return list(run(recipe, env, **KEYS).agent.network.parameters())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (algo.TD(lam=0, **COMMON), algo.NStepTD(n=1, **COMMON)),
        (algo.TD(lam=0, **COMMON), algo.TrueOnlineTD(lam=0, **COMMON)),
        (algo.TD(lam=0, **COMMON), algo.TruncatedLambdaReturn(n=1, lam=0.6, **COMMON)),
        (algo.TD(lam=0, value="mlp"), algo.NStepTD(n=1, value="mlp")),
        (algo.Sarsa(lam=0, **COMMON), algo.NStepSarsa(n=1, **COMMON)),
        (algo.Sarsa(lam=0, **COMMON), algo.TrueOnlineSarsa(lam=0, **COMMON)),
        (algo.NStepTD(n=3, **COMMON), algo.TruncatedLambdaReturn(n=3, lam=1, **COMMON)),
        (algo.TrueOnlineTD(lam=0.7, **COMMON), algo.OnlineLambdaReturn(lam=0.7, **COMMON)),
        (algo.TrueOnlineTD(value="linear"), algo.OnlineLambdaReturn(value="linear")),
        (algo.TD(**COMMON), algo.TD(target=[0.5, 0.5], **COMMON)),
        (algo.TD(lam=1, lr=0.1), algo.EmphaticTD(lam=1, lr=0.1)),
        (
            algo.TD(target=[0.3, 0.7], **COMMON),
            algo.GTD(target=[0.3, 0.7], lam=0.8, aux_lr=0, **COMMON),
        ),
        (algo.WatkinsQ(**COMMON), algo.TreeBackup(target_epsilon=0, **COMMON)),
        (algo.TreeBackup(lam=0, **COMMON), algo.ExpectedSarsa(lam=0, **COMMON)),
    ],
    ids=lambda recipe: type(recipe).__name__,
)
def test_equivalent_algorithms_reach_the_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), **EXACT)
    assert weights(first)[0].abs().max() > 0.01


def test_the_online_lambda_return_is_true_online_with_tiles_but_is_not_td_lambda():
    car = MountainCar(max_steps=12)
    online = weights(algo.OnlineLambdaReturn(), car)
    torch.testing.assert_close(online, weights(algo.TrueOnlineTD(), car), **EXACT)
    assert (online[0] - weights(algo.TD(), car)[0]).abs().max() > 1e-2


def recorded(recipe, env):
    """Train one member. Returns its table and its episodes, as lists of transitions."""
    training = build(recipe, env, **{**KEYS, "seeds": 1, "episodes": 8})
    episodes = [[]]
    for t in transitions(training):
        episodes[-1].append([x.item() for x in (t.obs, t.reward, t.next_obs, t.terminated)])
        episodes.extend([[]] if t.done else [])
    return training.agent.network.weight.detach().flatten().numpy(), episodes[:-1]


@pytest.mark.parametrize("slab", [2, 64])
@pytest.mark.parametrize(
    ("recipe", "n", "lam"),
    [
        (algo.NStepTD(n=5, **COMMON), 5, 1),
        (algo.TruncatedLambdaReturn(n=5, lam=0.7, **COMMON), 5, 0.7),
        (algo.OfflineLambdaReturn(lam=0.7, **COMMON), 99, 0.7),
    ],
)
def test_forward_views_match_the_recursion(recipe, n, lam, slab, monkeypatch):
    monkeypatch.setattr(forward, "SLAB", slab)
    table, episodes = recorded(recipe, WALK)
    assert {steps[-1][3] for steps in episodes} == {True, False}
    v = np.zeros(9)
    for steps in episodes:
        for t, (state, *_) in enumerate(steps):
            window = steps[t : t + n]
            target = v[window[-1][2]]
            for _, reward, after, terminal in reversed(window):
                target = reward + 0.9 * (not terminal) * ((1 - lam) * v[after] + lam * target)
            v[state] += 0.3 * (target - v[state])
    np.testing.assert_allclose(table, v, **EXACT)


def test_td_lambda_matches_the_textbook_loop():
    table, episodes = recorded(algo.TD(lam=0.7, **COMMON), WALK)
    v = np.zeros(9)
    for steps in episodes:
        z = np.zeros(9)
        for state, reward, after, terminal in steps:
            z = 0.63 * z + np.eye(9)[state]
            v += 0.3 * (reward + 0.9 * (not terminal) * v[after] - v[state]) * z
    np.testing.assert_allclose(table, v, **EXACT)


@pytest.mark.parametrize(
    ("recipe", "gain"),
    [
        (algo.Sarsa(lam=0.5, script=[1] * 5, **COMMON), lambda k: 0.3 * 0.45**k),
        (algo.NStepSarsa(n=3, script=[1] * 5, **COMMON), lambda k: 0.3 * 0.9**k * (k < 3)),
    ],
)
def test_one_gridworld_path_credits_its_pairs_as_in_example_12_1(recipe, gain):
    q = run(recipe, Gridworld(), episodes=1, dtype="float64").agent.network.weight[0, :, 0]
    expected = torch.zeros_like(q)
    for k in range(5):
        expected[1, 45 - k] = gain(k)
    torch.testing.assert_close(q, expected, **EXACT)


TABULAR = [
    algo.TD,
    algo.Sarsa,
    algo.TrueOnlineTD,
    algo.TrueOnlineSarsa,
    algo.NStepTD,
    algo.NStepSarsa,
    algo.TruncatedLambdaReturn,
    algo.OfflineLambdaReturn,
    algo.OnlineLambdaReturn,
    algo.WatkinsQ,
    algo.TreeBackup,
    algo.ExpectedSarsa,
    algo.EmphaticTD,
]


@pytest.mark.parametrize("recipe", [*TABULAR, algo.GTD])
def test_a_time_limit_is_not_a_terminal_state(recipe):
    def value(env):
        training = run(recipe(lr=0.3, gamma=0.9), env, episodes=200 if recipe is algo.GTD else 100)
        return training.results()["start_value"].item()

    assert value(Gym(id="OneState-v0", max_steps=5)) == pytest.approx(10, abs=0.01)
    assert value(Gym(id="OneState-v0", max_steps=5, kwargs={"ends_after": 5})) < 4.1


@pytest.mark.slow
def test_nor_is_it_for_the_streaming_critic():
    def value(**kwargs):
        recipe = algo.StreamAC(gamma=0.9, critic_lr=0.1, hidden=())
        env = Gym(id="OneState-v0", max_steps=5, kwargs=kwargs)
        return run(recipe, env, steps=2500).results()["start_value"].item()

    assert value() == pytest.approx(10, abs=0.1)
    assert value(ends_after=5) < 4.1


@pytest.mark.parametrize("limit", [2, 3], ids=["truncated", "terminated"])
@pytest.mark.parametrize("recipe", TABULAR)
def test_nothing_crosses_a_reset(recipe, limit):
    """Only an episode's first step pays, so a later state could gain only across a reset."""
    training = run(recipe(lr=0.1, gamma=0.9), Gym(id="Corridor-v0", max_steps=limit), episodes=5)
    first, *later = training.agent.network.weight.flatten().tolist()
    assert first > 0.1
    assert later == pytest.approx([0, 0, 0], abs=1e-7)
