"""Collecting episodes, and predicting from them."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from helpers import EXACT, build, run, transitions

from causalwm.data import Dataset, File, Random
from rltrace import algorithms as algo
from rltrace.envs import Baird, CartPole, Pendulum, RandomWalk


@pytest.mark.parametrize(
    "recipe",
    [algo.TD(), algo.OfflineLambdaReturn(), algo.GTD(), algo.StreamTD(hidden=(8,))],
    ids=lambda recipe: type(recipe).__name__,
)
def test_a_log_teaches_what_the_same_steps_taught_online(recipe, tmp_path):
    env, keys = RandomWalk(states=5, max_steps=9), {"episodes": 8, "dtype": "float64"}
    steps = transitions(build(recipe, env, **keys))
    *columns, terminated, done = (
        torch.stack(x).numpy() for x in list(zip(*steps, strict=True))[:6]
    )
    assert 0 < terminated.sum() < done.sum()
    data = Dataset(*columns, terminated, done & ~terminated, Discrete(7), Discrete(2))
    data.save(tmp_path / "log.npz")
    keys["episodes"] = 7  # an online episode's end also shows the next one's start
    online = run(recipe, env, **keys)
    offline = run(recipe, env, dataset=File(path=str(tmp_path / "log.npz")), **keys)
    torch.testing.assert_close(list(offline.parameters()), list(online.parameters()), **EXACT)


def test_no_trace_crosses_an_unmarked_gap(tmp_path):
    def first_value(second_state):
        rows = [0, second_state], [0, 0], [0, 1], [1, 3], [0, 1], [0, 0]
        Dataset(*rows, state_space=Discrete(4)).save(tmp_path / "log.npz")
        training = run(algo.TD(), None, dataset=File(path=str(tmp_path / "log.npz")))
        return training.results()["start_value"].item()

    assert first_value(2) == 0 < first_value(1)


def test_random_data_follows_its_own_seed_and_not_the_runs():
    def read(data_seed, **keys):
        return Random(size=30, seed=data_seed).read(build(algo.TD(), CartPole(), **keys).job).states

    assert np.array_equal(read(0), read(0, seed=5))
    assert not np.array_equal(read(0), read(1))


def test_random_data_allows_a_target_policy():
    results = run(algo.GTD(), Baird(), dataset=Random(size=1500)).results()
    assert (results["steps"], results["last_rms_error"] < 4) == (1500, True)
    assert run(algo.TD(), Baird(), dataset=Random(size=1500)).results()["last_rms_error"] > 100


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_collected_rows_are_the_environments(compiled):
    env = Pendulum(max_steps=70)
    training = run(algo.StreamAC(hidden=()), env, steps=5, seeds=2, dtype="float64")
    training.job = training.job.model_copy(update={"compile": compiled})
    log = training.collect(600, member=1)  # more than its ring holds
    after, reward, _ = env.move(torch.tensor(log.states), torch.tensor(log.actions))
    np.testing.assert_allclose(log.next_states, after, **EXACT)
    np.testing.assert_allclose(log.rewards, reward, **EXACT)
    assert np.flatnonzero(log.ends()).tolist() == [*range(69, 600, 70), 599]
    assert np.array_equal(log.truncated, log.ends())
    assert abs(log.actions).max() == 2
    assert not np.array_equal(log.states[0], training.collect(1, member=0).states[0])


def test_from_collect_to_a_resumed_prediction(tracewm):
    def refused(words, *arguments):
        status, _, err = tracewm(*arguments)
        return status == 2 and words in err

    tracewm("train", "algo=sarsa_lambda", "env=gym", "env.id=FrozenLake-v1", "steps=20", "out=run")
    collect = "collect", "run=run", "steps=60"
    assert "60 steps of member 0" in tracewm(*collect, "output=log.npz")[1]
    assert refused("exists", *collect, "output=log.npz")
    assert refused(".npz", *collect, "output=log.csv")

    train = "train", "dataset=file", "out=values"
    assert refused("one of 16", *train, "dataset.path=log.npz", "env=gridworld")
    assert refused("probabilities", *train, "dataset.path=log.npz", "algo.target=[1,0,0,0]")
    assert "return_error" in tracewm(*train, "dataset.path=log.npz")[1]
    assert refused("no policy", "eval", "run=values")
    os.rename("log.npz", "moved.npz")
    assert "Resuming" in tracewm(*train, "dataset.path=moved.npz", "steps=120")[2]
    Path("moved.npz").unlink()
    tracewm(*collect, "output=moved.npz", "greedy=true", "steps=50")
    assert refused("dataset.sha256", *train, "dataset.path=moved.npz", "steps=180")
    assert refused("no policy", "eval", "run=values")  # it opens, from its own copy of the rows
