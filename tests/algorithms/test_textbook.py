"""Cells of the figures, against an independent NumPy implementation's mean ± standard error."""

import pytest
from helpers import run

from rltrace import algorithms as algo
from rltrace.envs import Gridworld, MountainCar, RandomWalk


def agrees(values, mean, error):
    ours = values.std().item() / len(values) ** 0.5
    return abs(values.mean().item() - mean) < 3.5 * (ours**2 + error**2) ** 0.5


@pytest.mark.parametrize(
    ("recipe", "mean"),
    [
        pytest.param(algo.TD(lam=0, lr=0.82), 0.3446, marks=pytest.mark.slow),
        (algo.TD(lam=0.9, lr=0.19), 0.2884),
        (algo.TrueOnlineTD(lam=0.9, lr=0.26), 0.2746),
        # Frozen targets would give 0.366.
        pytest.param(algo.OfflineLambdaReturn(lam=0, lr=0.82), 0.3446, marks=pytest.mark.slow),
        (algo.NStepTD(n=4, lr=0.38), 0.2624),
    ],
)
def test_random_walk(recipe, mean):
    errors = run(recipe, RandomWalk(), seeds=200).results()["rms_error"]
    assert agrees(errors, mean, 0.0012)
    assert not agrees(errors, mean + 0.021, 0.0012)


@pytest.mark.parametrize(
    ("recipe", "mean", "error"),
    [
        (algo.Sarsa(lr=1.4, trace="replacing"), 259.2, 1.7),
        (algo.Sarsa(lr=1.4, trace="clearing"), 300.1, 1.4),
        (algo.TrueOnlineSarsa(lr=1.0), 257.5, 2.0),
    ],
)
@pytest.mark.slow
def test_mountain_car(recipe, mean, error):
    steps = run(recipe, MountainCar(), seeds=12, episodes=20).results()["steps_per_episode"]
    assert agrees(steps, mean, error)
    assert not agrees(steps, mean + 41, error)


def test_a_neural_value_function_learns_the_walk():
    results = run(
        algo.TD(value="mlp", lr=[0, 0.001]), RandomWalk(states=7), seeds=4, episodes=80
    ).results()
    still, learning = results["last_rms_error"].view(2, 4).mean(1)
    assert learning < 0.5 * still


def test_sarsa_shortens_its_way_through_the_grid():
    training = run(algo.Sarsa(), Gridworld(), seeds=8)
    lengths = training.loop.curves()[1]["steps_per_episode"].mean(0)
    assert lengths[-10:].mean() < 0.2 * lengths[0]
