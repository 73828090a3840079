"""The logged targets are N(0, 1) whatever the state and action, and the model is N(mean, σ²).
So the optimal discriminators are D₁ = ½ and D₀ = p*/(p* + M)."""

import numpy as np
import pytest
import torch
from helpers import build, randn
from torch.distributions import Normal

from causalwm import algorithms
from causalwm.data import Dataset, File, Logged
from causalwm.envs import Ball
from causalwm.learners import GALILEO
from causalwm.learners.galileo import Sample
from causalwm.models.dynamics import log_variance

ROWS = 40_000
KEYS = {"steps": 4, "hidden": [], "ensemble": 1, "elites": 1, "horizon": 1}
KEYS |= {"beta": 0, "noise": 0, "blur": 0}
TRUTH = Normal(0.0, 1.0)
UNIT = 0.9328  # the raw output that gives σ = 1


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    s, a, r = randn(0, 3, ROWS)
    path = tmp_path_factory.mktemp("galileo") / "noise.npz"
    Dataset(s, a, r, s, np.ones(ROWS), np.zeros(ROWS)).save(path)
    return File(path=str(path))


def last_stage(keys, env=None, **job):
    *earlier, stage = build(algorithms.GALILEO(model=keys), env, dtype="float64", **job).stages
    for each in earlier:
        each.prepare()
        while each.progress() < each.total:
            each.advance()
    stage.prepare()
    return stage


def at(noise, mean, raw, **keys):
    stage = last_stage(GALILEO(**KEYS | keys), dataset=noise)
    weight, bias = stage.model.networks.last_layer()
    weight.zero_()
    bias.copy_(torch.tensor([mean, raw]))
    return stage


def gaussian(parameters):
    return Normal(parameters[0], (log_variance(parameters[1]) / 2).exp())


def ascent(noise, mean, raw, sign=1, **keys):
    """The code's gradient of the objective in the mean and the raw variance, under optimal D."""
    stage, model = at(noise, mean, raw, rollouts=ROWS, **keys), gaussian(torch.tensor([mean, raw]))

    def optimal(s, a, miss, *_):
        y = miss[..., 0] + mean
        return sign * (TRUTH.log_prob(y) - model.log_prob(y)), torch.zeros_like(y)

    stage.logits = optimal
    with torch.no_grad():
        stage.critic.weights.zero_()
        stage.begin_round(0)
    loss, _ = stage.objective(Sample(*stage.sample.flatten(3).mT.split(stage.widths, -1)))
    return -torch.autograd.grad(loss.sum(), stage.weights)[0][0, 0, -2:] / 2


def by_quadrature(mean, raw, generated, weighting, entropy):
    parameters, y = torch.tensor([mean, raw], requires_grad=True), torch.linspace(-9, 9, 3601)
    log_m = gaussian(parameters).log_prob(y)
    real, fake = TRUTH.log_prob(y).softmax(0), log_m.detach().softmax(0)
    a = torch.nn.functional.logsigmoid(TRUTH.log_prob(y) - log_m.detach()) - np.log(0.5)
    weight = (entropy - weighting * (a - real @ a)).clamp(min=0)
    objective = generated * fake @ ((a - fake @ a) * log_m) + real @ (weight * log_m)
    return torch.autograd.grad(objective, parameters)[0].double()


@pytest.mark.parametrize(("mean", "raw"), [(0.8, UNIT), (-0.5, -0.5), (0.0, -1.0)])
@pytest.mark.parametrize("terms", [(1, 0, 0), (0, 1, 1), (0, 0, 1), (1, 1, 1)])
def test_each_term_has_the_objectives_gradient(noise, mean, raw, terms):
    keys = dict(zip(("generated", "weighting", "entropy"), terms, strict=True))
    found, expected = ascent(noise, mean, raw, **keys), by_quadrature(mean, raw, **keys)
    assert expected.abs().max() > 0.1
    torch.testing.assert_close(found, expected, atol=0.025, rtol=0.03)


def test_the_generated_term_points_at_the_truth_and_rests_there(noise):
    alone = {"weighting": 0, "entropy": 0}
    assert ascent(noise, 0.8, UNIT, **alone)[0] < -0.3
    assert ascent(noise, 0.0, -1.0, **alone)[1] > 0.1  # too narrow
    assert ascent(noise, 0.8, UNIT, sign=-1, **alone)[0] > 0.2  # with the labels swapped
    assert ascent(noise, 0.0, UNIT, **alone).abs().max() < 1e-3


def test_the_weights_favour_logged_rows_that_look_generated(noise):
    plain, weighted, swapped = (
        ascent(noise, 0.8, UNIT, sign, generated=0, weighting=w)[0]
        for sign, w in ((1, 0), (1, 1), (-1, 1))
    )
    assert plain == pytest.approx(-0.8, abs=0.03)
    assert swapped + 0.2 < plain < weighted - 0.2


def trained(stage):
    while stage.progress() < stage.total:
        stage.advance()
        yield stage


QUICK = {"updates": 200, "rollouts": 2000, "discriminator": [8], "discriminator_lr": 0.02}


def test_the_discriminators_find_their_optimum(noise):
    *_, stage = trained(at(noise, 0.8, UNIT, **QUICK, model_lr=0))
    y = torch.linspace(-1, 2, 7).double().view(1, 1, -1, 1)
    d0, d1 = stage.logits(0 * y, 0 * y, y - 0.8, 0 * y, 0)
    best = TRUTH.log_prob(y) - Normal(0.8, 1.0).log_prob(y)
    torch.testing.assert_close(d0.sigmoid(), best[..., 0].sigmoid(), atol=0.07, rtol=0)
    assert (d1.sigmoid() - 0.5).abs().max() < 0.05


def test_generated_rows_alone_repair_a_model_within_the_trust_region(noise):
    keys = {"weighting": 0, "entropy": 0, "generated": [0, 1], "model_lr": 0.02, "kl": 0.01}
    means = []
    for stage in trained(at(noise, 0.8, UNIT, **QUICK, **keys)):
        means.append(stage.weights[:, 0, -2].tolist())
        assert stage.averages[1, -1] <= 0.01 + 1e-9
    still, moved = np.array([[0.8, 0.8], *means]).T
    assert still == pytest.approx(0.8)
    assert abs(moved[-1]) < 0.15
    assert 0.1 < np.abs(np.diff(moved)).max() < 0.2  # KL = Δ²/2σ², so about 0.14


@torch.no_grad()
def test_a_step_answers_for_the_later_ones_of_its_episode():
    keys = GALILEO(**KEYS | {"horizon": 6, "rollouts": 30, "gamma": 0.5, "lam": 1})
    stage = last_stage(keys, Ball(max_steps=4), dataset=Logged(size=400))
    stage.critic.weights.zero_()
    stage.begin_round(0)
    rows = Sample(*stage.sample.flatten(3).mT.split(stage.widths, -1))
    d0, d1 = stage.logits(rows.s, rows.a, rows.y - rows.mean, rows.log_variance, 0)
    _, next_s, goes_on = stage.rollouts(0)
    a, s, next_s, goes_on, returns = (
        x.view(2, 6, 30)
        for x in ((d0.sigmoid() / d1.sigmoid()).log(), rows.s, next_s, goes_on, rows.returns)
    )
    assert (s[:, 1:] == next_s[:, :-1]).equal(goes_on[:, :-1])
    assert 0.3 < goes_on.double().mean() < 0.8
    later = 0
    for t in reversed(range(6)):
        later = a[:, t] + 0.5 * goes_on[:, t] * later
        torch.testing.assert_close(returns[:, t], later)
