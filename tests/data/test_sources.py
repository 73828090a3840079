import os
from pathlib import Path

import numpy as np
import pytest
import torch

from causalwm.data import Expert, Medium, Random, Replay, behaviour
from causalwm.envs import Car
from rltrace.algorithms import TD
from rltrace.core.job import Job
from rltrace.envs import CartPole, Gym


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEWM_CACHE", str(tmp_path / "cache"))


def job(env):
    return Job(algo=TD(), env=env)


def test_a_data_set_is_made_once_for_each_recipe(monkeypatch):
    first = Random(size=60).resolve(job(Car()))
    others = [
        Random(size=60, seed=1).resolve(job(Car())),
        Random(size=61).resolve(job(Car())),
        Random(size=60).resolve(job(Car(noise=0.02))),
    ]
    with monkeypatch.context() as patch:
        patch.setattr("causalwm.envs.car.STEER", 0.4)  # the same name for another environment
        others.append(Random(size=60).resolve(job(Car())))
    assert len({source.sha256 for source in [first, *others]}) == 5
    monkeypatch.delattr(behaviour, "random")
    assert Random(size=60).resolve(job(Car())) == first


def test_rows_hold_true_successors_and_tell_terminations_from_time_limits():
    data = Random(size=600).read(job(env := CartPole(max_steps=20)))
    state, _, ended = env.move(torch.tensor(data.states), torch.tensor(data.actions[:, 0]))
    np.testing.assert_allclose(data.next_states, state, atol=1e-6)
    np.testing.assert_equal(data.terminated, ended.numpy())
    assert data.terminated.any()
    assert (data.truncated & ~data.terminated).any()


def test_one_training_gives_replay_medium_and_expert_data():
    task, keys = job(Gym(id="Target-v0")), {"train_steps": 400}
    random, medium, expert = (
        source.read(task).rewards.mean()
        for source in (Random(size=300), Medium(size=300, **keys), Expert(size=300, **keys))
    )
    assert random + 0.05 < medium < expert - 0.05
    assert 200 < len(Replay(**keys).read(task)) < 400
    assert len(list(Path(os.environ["TRACEWM_CACHE"]).glob("*.pt"))) == 1
