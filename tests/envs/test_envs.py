import logging

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import build, finish, run

from rltrace.algorithms import TD, Sarsa, StreamAC
from rltrace.core.population import Population
from rltrace.envs import Baird, CartPole, Gridworld, Gym, MountainCar, Pendulum, RandomWalk


@pytest.mark.parametrize(
    "name", ["RandomWalk", "Gridworld", "Baird", "MountainCar", "CartPole", "Pendulum"]
)
def test_gymnasium_accepts_the_registered_environments(name):
    env = gymnasium.make(f"rltrace/{name}-v0")
    check_env(env.unwrapped)
    assert env.spec.max_episode_steps == env.unwrapped.env.max_steps


def test_mountain_car_moves_as_gymnasiums_does():
    theirs = gymnasium.make("MountainCar-v0").unwrapped
    theirs.reset(seed=0)
    theirs.state = np.array([-0.9, -0.06])
    state, terminated, positions = torch.tensor(theirs.state)[None], False, []
    while not terminated:
        action = 2 * int(state[0, 1] >= 0)
        obs, expected, over, *_ = theirs.step(action)
        state, reward, terminated = MountainCar().move(state, torch.tensor([action]))
        assert (reward, terminated) == (expected, over)
        np.testing.assert_allclose(state[0], np.minimum(obs, 0.5), atol=1e-6)
        positions.append(state[0, 0])
    assert min(positions) == -1.2  # it hit the wall on the way


@pytest.mark.parametrize("env", [CartPole(), Pendulum()], ids=["CartPole", "Pendulum"])
def test_classic_control_moves_and_starts_as_gymnasiums_does(env):
    theirs, endings = gymnasium.make(f"{type(env).__name__}-v1"), 0
    assert env.spec()[:3] == (
        theirs.observation_space,
        theirs.action_space,
        theirs.spec.max_episode_steps,
    )
    theirs.action_space.seed(0)
    for seed in range(8):
        state, done = torch.tensor(theirs.reset(seed=seed)[0])[None].double(), False
        while not done:
            action = theirs.action_space.sample() * (1 if isinstance(env, CartPole) else 1.5)
            obs, expected, over, truncated, _ = theirs.step(action)
            state, reward, terminated = env.move(state, torch.tensor(action)[None])
            np.testing.assert_allclose([*state[0], *reward], [*obs, expected], atol=2e-5, rtol=1e-5)
            assert terminated == over
            state, done, endings = (
                torch.tensor(obs)[None].double(),
                over or truncated,
                endings + over,
            )
    assert endings == (8 if isinstance(env, CartPole) else 0)
    starts = np.array([theirs.reset()[0] for _ in range(4000)])
    ours = env.batch(Population(range(4000))).obs.numpy()
    scale = starts.std(0)
    levels = [0, 0.2, 0.8, 1]
    np.testing.assert_allclose(
        *(np.quantile(x / scale, levels, 0) for x in (ours, starts)), atol=0.1
    )
    np.testing.assert_allclose(np.corrcoef(ours.T), np.corrcoef(starts.T), atol=0.1)


def test_the_cart_leaving_its_track_ends_an_episode():
    states = torch.tensor([[2.39, 1, 0, 0], [2.39, 0, 0, 0], [-2.39, -1, 0, 0]])
    assert CartPole().move(states, torch.tensor(1))[2].tolist() == [True, False, True]


def test_true_values():
    states, values = RandomWalk().true_values(1.0)
    assert states.tolist() == list(range(1, 20))
    torch.testing.assert_close(values, (states.double() - 10) / 10)
    two_cells = Gridworld(rows=1, columns=2, origin=(0, 0), goal=(0, 1))
    assert two_cells.true_values(0.5)[1].item() == pytest.approx(0.25 / (1 - 0.375))
    ruin = (1 - (3 / 7) ** states) / (1 - (3 / 7) ** 20)  # the chance of leaving on the right
    torch.testing.assert_close(RandomWalk().true_values(1.0, [0.3, 0.7])[1], 2 * ruin.double() - 1)
    assert Baird().true_values(1.0, Baird().spec().target)[1].tolist() == [0] * 7  # it never ends


def test_a_tensor_environment_trains_the_same_through_gymnasium():
    native = run(TD(), RandomWalk(states=5, max_steps=9), seeds=2, episodes=6)
    env = Gym(id="rltrace/RandomWalk-v0", max_steps=9, kwargs={"states": 5})
    wrapped = run(TD(gamma=1), env, seeds=2, episodes=6)
    assert torch.equal(native.agent.network.weight, wrapped.agent.network.weight)


@pytest.mark.parametrize(
    ("name", "recipe", "function"),
    [
        ("FrozenLake-v1", Sarsa(), "table"),
        ("Blackjack-v1", Sarsa(), "table"),
        ("MountainCar-v0", Sarsa(), "tiles"),
        ("CartPole-v1", Sarsa(), "mlp"),
        ("Pendulum-v1", TD(), "tiles"),
        ("Blackjack-v1", StreamAC(), None),
    ],
)
def test_spaces_choose_the_value_function(name, recipe, function):
    training = run(recipe, Gym(id=name), steps=30)
    assert getattr(training.job.algo, "value", None) == function
    assert training.results()["steps"] == 30


def test_an_episode_that_cannot_be_replayed_starts_again_without_its_traces(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("rltrace"), "propagate", True)
    env = Gym(id="Unrepeatable-v0", max_steps=50)
    saved, resumed = run(Sarsa(), env, steps=20), build(Sarsa(), env, steps=70)
    resumed.load_state_dict(saved.state_dict())
    assert "start again" in caplog.text
    assert torch.equal(resumed.agent.network.weight, saved.agent.network.weight)
    assert not any(state["trace"].any() for state in resumed.agent.optimizer.state.values())
    assert finish(resumed).results()["steps_per_episode"] == 50
