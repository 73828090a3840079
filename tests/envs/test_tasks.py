import numpy as np
import pytest
import torch

from causalwm.data import Thornton
from causalwm.envs import GNFC, Allowance, Ball, Confounded, Doses, Flip

TASKS = [Ball(), Flip(), GNFC(dimensions=3), Confounded(), Allowance(), Doses(treatment=2)]


def slope(x, y):
    """Of the first column, by least squares."""
    return np.linalg.lstsq(np.column_stack([x, np.ones(len(y))]), y.astype(float))[0][0]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: type(task).__name__)
def test_a_logs_outcomes_scatter_around_the_true_response(task):
    log = task.log("test", 0, 5000)
    true = task.response(*(torch.from_numpy(x).double() for x in (log.states, log.actions))).numpy()
    miss = np.column_stack([log.next_states, log.rewards])[:, task.outcome] - true
    assert abs(miss.mean()) < 4 * miss.std() / 5000**0.5 > 0
    assert slope(true, true + miss) == pytest.approx(1, abs=0.03)
    assert log.ends().sum() == -(-5000 // task.max_steps)


@pytest.mark.parametrize("task", [Ball(max_steps=10), GNFC(e=1, p=0.2, max_steps=10)])
def test_least_squares_has_the_stated_standard_error(task):
    logs = [task.log("test", seed, 2000) for seed in range(100)]
    slopes = [slope(np.column_stack([x.actions, x.states]), x.next_states[:, 0]) for x in logs]
    assert np.std(slopes) == pytest.approx(task.slope_limit(2000), rel=0.2)
    assert np.mean(slopes) == pytest.approx(1, abs=0.4 * task.slope_limit(2000))


@pytest.mark.parametrize(("task", "most"), [(Ball(), -13), (Allowance(), -0.05)])
def test_without_the_state_the_action_seems_to_lower_the_outcome(task, most):
    log = task.log("test", 0, 5000)
    assert slope(log.actions, log.next_states[:, 0]) < most


def test_thorntons_biased_rows_and_its_trial():
    pytest.importorskip("pandas")
    source = Thornton()
    train, trial, even = source.draw(None, 0), source.trial(0), Thornton(bias=0).draw(None, 0)
    assert (len(train), len(trial)) == (600, 1413)
    biased, *fair = (
        np.corrcoef(x.states[:, 0], x.actions[:, 0])[0, 1] for x in (train, trial, even)
    )
    assert biased > 0.5
    assert np.abs(fair).max() < 0.15
    assert trial.rewards[trial.actions[:, 0] == 0].mean() == pytest.approx(0.34, abs=0.06)
