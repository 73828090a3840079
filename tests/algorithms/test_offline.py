import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from helpers import build, finish, run

from causalwm.algorithms import Offline
from causalwm.data import Dataset, File, Random
from causalwm.discovery import Dense, Oracle
from causalwm.envs import Car, Spurious
from causalwm.learners import Supervised
from causalwm.policies.mopo import MOPO
from rltrace.core.results import Results
from rltrace.envs import CartPole

MODEL = Supervised(steps=300, hidden=[16], ensemble=2, elites=2, batch=64)
POLICY = {"hidden": [16], "batch": 64, "every": 50, "rollouts": 100, "horizon": 5, "gamma": 0.9}
QUICK = {"lr": 0.01, "critic_lr": 0.01, "tau": 0.1}


def ledge(path, scale=1.0, discrete=False):
    """x′ = x + 0.3a in episodes of ten steps. Each step pays 1, and x′ > 1 terminates."""
    chance, rows, x, t = np.random.default_rng(0), [], 0.9, 0
    for _ in range(1500):
        a = chance.choice([-1, 1]) if discrete else chance.uniform(-1, 1)
        after, t = x + 0.3 * a, t + 1
        rows.append([x, a > 0 if discrete else a, 1, after, after > 1, t == 10])
        x, t = (chance.uniform(0.5, 1), 0) if after > 1 or t == 10 else (after, t)
    s, a, r, after, *ends = np.array(rows).T
    s, after = (np.stack([scale * x, 0 * x + 3], 1) for x in (s, after))  # with a constant
    space = Discrete(2) if discrete else None
    Dataset(s, a, r, after, *ends, action_space=space).save(path / "ledge.npz")
    return File(path=str(path / "ledge.npz"))


def offline(**keys):
    return Offline(graph=Dense(), model=MODEL, policy=MOPO(**POLICY | keys))


@pytest.mark.parametrize(
    ("uncertainty", "scale", "discrete"), [("mopo", 1e6, False), ("mobile", 1, True)]
)
def test_a_policy_learns_to_avoid_a_learned_ending(tmp_path, uncertainty, scale, discrete):
    algo = offline(**QUICK, uncertainty=uncertainty)
    pipeline = run(algo, None, dataset=ledge(tmp_path, scale, discrete), steps=300)
    results = pipeline.results()
    assert results["prediction_error"] < 0.01
    assert results["model_return"].item() == pytest.approx(10, abs=0.3)
    edge = torch.tensor([[0.95 * scale, 3]])
    assert pipeline.player().policy(edge, torch.zeros(1).long(), greedy=True) <= 0


def test_rollouts_stop_at_learned_terminal_states(tmp_path):
    pipeline = run(offline(), None, dataset=ledge(tmp_path), steps=1)
    imagination, data = pipeline.stages[-1].imagination, pipeline.model.data
    imagination.actor.sample = lambda s, _: (torch.ones_like(s[..., :1]), None)  # off the ledge
    with torch.no_grad():
        s, _, step = imagination.rollout(0, 6)
        assert 1 < imagination.mean_return(10) < 2
    edge = data.states([1.0, 3])[0]
    assert (step.terminated == (step.next_s[..., 0] > edge)).float().mean() > 0.95
    goes_on = (s[:, 100:] == step.next_s[:, :-100]).all(2)  # there are 100 lanes
    assert goes_on.equal(~step.terminated[:, :-100])
    assert 0.2 < goes_on.float().mean() < 0.8


def test_the_penalty_lowers_imagined_rewards_alone(tmp_path):
    pipeline = run(offline(penalty=[0, 50]), None, dataset=ledge(tmp_path), steps=1)
    free, penalised = pipeline.stages[-1].imagined[:, :500]
    changed = (free != penalised).any(0).nonzero().flatten().tolist()
    assert changed == [3]  # after two state variables and an action
    assert (penalised <= free).all()


def test_real_returns_change_no_weight_and_no_ranking():
    def trained(real):
        algo = offline(lr=[0.001, 0.03], eval_rounds=1)
        algo = algo.model_copy(update={"model": MODEL.model_copy(update={"steps": 20})})
        pipeline = build(algo, Car(max_steps=5), dataset=Random(size=100), steps=100)
        pipeline.stages[-1].play = lambda _: {"return": torch.tensor(real)}
        results = Results(pipeline.population, finish(pipeline).results(), pipeline.ranked_by)
        assert results.metrics["return"].tolist() == real
        return dict(pipeline.named_parameters()), results.ranking().tolist()

    torch.testing.assert_close(trained([0.0, 9]), trained([9.0, 0]), rtol=0, atol=0)


@pytest.mark.slow
def test_a_mask_withstands_the_shift_that_breaks_a_dense_model():
    env, data = Spurious(base=CartPole(), relatedness=0.999), Random(size=2000)
    model = MODEL.model_copy(update={"steps": 600})
    masked, dense = (
        run(Offline(graph=graph, model=model, policy=None), env, dataset=data).results()
        for graph in (Oracle(), Dense())
    )
    assert dense["shifted_error"] > 10 * masked["shifted_error"]
    assert dense["prediction_error"] < 2 * masked["prediction_error"]  # before the shift


def test_a_member_that_diverges_is_marked_and_the_other_goes_on(tmp_path):
    algo = offline().model_copy(update={"model": Supervised(steps=20, lr=[0.01, 1e30])})
    results = run(algo, None, dataset=ledge(tmp_path), steps=5).results()
    assert results["diverged"].tolist() == [0, 1]
    assert results["model_return"].isnan().tolist() == [False, True]
