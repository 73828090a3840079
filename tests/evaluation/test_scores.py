from types import SimpleNamespace

import pytest
import torch
from helpers import build, randn, run

from causalwm.algorithms import FQE, GALILEO
from causalwm.data import Logged, Random, Shifted
from causalwm.envs import Ball
from causalwm.evaluation.effects import Effects
from causalwm.evaluation.ranking import agreement
from causalwm.evaluation.shift import rollout_errors
from causalwm.evaluation.trials import cost_curve
from causalwm.learners import Supervised
from rltrace.core.population import Population
from rltrace.online import loop

LINEAR = GALILEO(model=Supervised(steps=100, hidden=[], ensemble=1, elites=1, solve=True))


def test_effects_of_a_model_with_a_known_error():
    same = SimpleNamespace(states=torch.clone, actions=torch.clone, restored=torch.clone)
    model = SimpleNamespace(data=same, mean=lambda s, a: s + 3 * a)  # 2a too high
    effects = Effects(Ball(), 10_000, Population([0]))
    scores, (low, high) = effects.scores(model), effects.doses[[0, -1]]
    expected = {
        "action_slope": 3,
        "true_slope": 1,
        "slope_limit": 0.4,
        "counterfactual_error": 2 * (effects.a.square().mean() + effects.changes.var()).sqrt(),
        "mise": 4 * (high**3 - low**3) / 3,
        "mmse": 4 * high**2,
    }
    assert {k: x.item() for k, x in scores.items()} == pytest.approx(
        {k: float(x) for k, x in expected.items()}
    )


def test_the_cost_curve_of_the_best_the_worst_and_a_random_order():
    uplift, treated = torch.linspace(0, 1, 40_000).double(), randn(0, 40_000) > 0
    orders = torch.stack([uplift, -uplift, randn(1, 40_000)])
    spent, gained = cost_curve(orders, treated, 5 + treated * uplift, torch.ones(40_000))
    assert torch.trapezoid(gained, spent).tolist() == pytest.approx(
        [21 / 32, 11 / 32, 0.5], abs=0.01
    )


def test_agreement_with_real_values():
    real = torch.tensor([0.0, 1, 4, 10])
    scores = agreement(torch.stack([real.square(), -real, 0 * real + 5]), real)
    assert scores["value_gap"].tolist() == pytest.approx([2.55, 0.75, 0.375])
    assert scores["rank_correlation"].tolist() == pytest.approx([1, -1, 0])
    assert scores["regret"].tolist() == pytest.approx([0, 1, 0.625])


@torch.no_grad()
def test_a_right_models_rollout_error_is_the_noise_of_its_steps():
    model = run(LINEAR, Ball(exploration=1), dataset=Logged(size=20_000)).model
    errors = rollout_errors(model, Ball(exploration=1).log("other", 0, 20_000), 9)
    assert [(x * model.data.spread).item() for x in errors] == pytest.approx([2, 6], rel=0.07)


def test_a_right_model_and_fitted_q_both_value_the_graded_policies(monkeypatch):
    monkeypatch.setattr(loop, "BURSTS", 1)  # a snapshot every 16 steps
    env, source = Ball(max_steps=20), Shifted(size=4000, train_steps=160, test_size=100, gamma=0.7)
    judge = build(LINEAR, env, dataset=source).judges[-1]
    assert judge.graded.values.diff().min() >= 0
    fitted = run(FQE(steps=600, hidden=[16], lr=0.01, tau=0.3), env, dataset=source).estimates()
    judge = run(LINEAR, env, dataset=source).judges[-1]
    assert fitted[0].tolist() == pytest.approx(judge.graded.values.tolist(), rel=0.3)
    assert judge.estimates[0].tolist() == pytest.approx(judge.graded.values.tolist(), rel=0.3)


@pytest.mark.parametrize("noise", [True, False])
def test_a_learned_environment_follows_its_members_model(noise):
    pipeline = run(LINEAR, Ball(max_steps=3), dataset=Random(size=3000), seeds=2)
    pipeline.model.networks.weights.detach()[0] = torch.nan
    batch, ends = pipeline.learned(1, noise).batch(Population(range(2000))), []
    for _ in range(3):
        batch.send(torch.full((2000, 1), 100.0), torch.ones(2000, dtype=torch.bool))  # clipped to 7
        t = batch.receive()
        change = t.next_obs - t.obs
        assert change.mean() == pytest.approx(7, abs=0.25)
        assert change.std() == pytest.approx(2 * noise, abs=0.25)
        ends.append(t.done.float().mean())
    assert ends == [0, 0, 1]
    assert batch.obs.mean() == pytest.approx(25, abs=2)
