import numpy as np
import pytest
import torch
from helpers import EXACT, build, finish, run, transitions

from rltrace import algorithms as algo
from rltrace.envs import Baird, Gridworld, RandomWalk


def test_three_steps_of_watkins_q_by_hand():
    """Right is greedy everywhere, and the path is right, left, right: 3 → 4 → 3 → 4.

    With α = 0.5, γ = 0.9, λ = 0.8 and no reward, from q(s, left) = 1 and q(s, right) = s:

    1. δ = 0.9·4 − 3 = 0.6. z(3, R) = 1, so q(3, R) = 3.3.
    2. Left is not greedy, so z(3, R) is cut first. δ = 0.9·3.3 − 1 = 1.97 and z(4, L) = 1, so
       q(4, L) = 1.985. A late cut would add 0.5·1.97·0.72 to q(3, R), and lose z(4, L).
    3. δ = 0.9·4 − 3.3 = 0.3. z(4, L) = 0.72 and z(3, R) = 1: q(4, L) = 2.093, q(3, R) = 3.45.
    """
    recipe = algo.WatkinsQ(lr=0.5, gamma=0.9, lam=0.8, trace="accumulating", script=[1, 0, 1])
    training = build(recipe, RandomWalk(states=5), steps=3, dtype="float64")
    q = training.agent.network.weight.detach()[0, :, 0]
    q[0], q[1] = 1, torch.arange(7)
    expected = q.clone()
    expected[1, 3], expected[0, 4] = 3.45, 2.093
    finish(training)
    torch.testing.assert_close(q, expected, **EXACT)


@pytest.mark.parametrize("recipe", [algo.ExpectedSarsa, algo.TreeBackup])
def test_expected_methods_match_a_plain_loop(recipe):
    keys = {"lr": 0.3, "gamma": 0.9, "lam": 0.7, "trace": "accumulating"}
    env = RandomWalk(states=5, max_steps=6)
    training = build(
        recipe(epsilon=0.6, target_epsilon=0.2, **keys), env, steps=80, dtype="float64"
    )
    table = training.agent.network.weight.detach()[0, :, 0].T
    q = table.copy_(torch.randn(7, 2, generator=torch.Generator().manual_seed(0))).numpy().copy()

    def policy(state, epsilon):
        return (1 - epsilon) * np.eye(2)[q[state].argmax()] + epsilon / 2

    z = np.zeros_like(q)
    for t in transitions(training):
        s, a, after = t.obs.item(), t.action.item(), t.next_obs.item()
        future = 0 if t.terminated else 0.9 * policy(after, 0.2) @ q[after]
        z *= 0.63 * policy(s, 0.2)[a] / (policy(s, 0.6)[a] if recipe is algo.ExpectedSarsa else 1)
        z[s, a] += 1
        q += 0.3 * (t.reward.item() + future - q[s, a]) * z
        z *= not t.done
    np.testing.assert_allclose(table, q, **EXACT)


def test_watkins_q_learns_the_best_policys_values_from_random_actions_and_sarsa_does_not():
    grid = Gridworld(rows=2, columns=3, origin=(0, 0), goal=(1, 2))
    best, random = (
        run(recipe(epsilon=1, lr=0.3, gamma=0.5), grid, steps=1200).results()["start_value"].item()
        for recipe in (algo.WatkinsQ, algo.Sarsa)
    )
    assert best == pytest.approx(0.5**2, abs=0.01)
    assert random < 0.1


@pytest.mark.parametrize(
    "recipe",
    [
        algo.TD(lr=0.03),
        algo.GTD(lr=0.03),
        algo.EmphaticTD(lr=0.01),
        algo.StreamTD(hidden=(16,), gamma=1, lr=2e-3),
    ],
    ids=lambda recipe: type(recipe).__name__,
)
def test_prediction_learns_the_targets_values(recipe):
    """The centre is worth 0.69 under the target, and 0 under the policy that acts."""
    recipe = recipe.model_copy(update={"target": (0.3, 0.7)})
    results = run(recipe, RandomWalk(states=3), steps=1500, seeds=8).results()
    assert results["start_value"].mean().item() == pytest.approx(0.69, abs=0.12)
    assert results["last_rms_error"].mean() < 0.25


@pytest.mark.slow
def test_on_bairds_counterexample_td_diverges_and_gtd_does_not():
    def errors(recipe):
        results = run(recipe, Baird(), episodes=15, seeds=10).results()
        return results["last_rms_error"].nan_to_num(torch.inf)  # it starts at 5.3

    assert errors(algo.TD(lam=[0, 0.8])).min() > 100
    assert errors(algo.GTD()).max() < 4
    assert errors(algo.GTD(lam=[0, 0.3], lr=0.01)).median() < 4  # at TD's step size
    assert errors(algo.TD(target=[1 / 7] * 7)).max() < 4  # on-policy, the features are harmless
