import pytest
import torch
from helpers import build, randn, run

from causalwm.algorithms import FOCUS, Offline
from causalwm.data import Dataset, File, Logged
from causalwm.discovery import Dense, Oracle, Refined
from causalwm.envs import Allowance, Ball, Confounded, Doses, Flip
from causalwm.learners import GALILEO, IPW, AWRMOracle, Orthogonal, Supervised
from causalwm.policies.mopo import MOPO

SIZES = {"steps": 100, "hidden": [8], "ensemble": 2}
LEARNERS = {
    "supervised": Supervised(**SIZES, elites=2),
    "ipw": IPW(**SIZES, elites=2, ceiling=0.2),
    "awrm_oracle": AWRMOracle(**SIZES, elites=2, size=2000),
    "orthogonal": Orthogonal(**SIZES),
    "galileo": GALILEO(**SIZES, elites=2, updates=20, discriminator=[8]),
}


def results(model, env, **keys):
    return run(Offline(graph=Dense(), model=model, policy=None), env, **keys).results()


@pytest.mark.parametrize("task", [Ball, Flip])
@pytest.mark.parametrize("name", LEARNERS)
def test_each_learner_tells_the_ball_from_its_mirror_image(name, task):
    found = results(LEARNERS[name], task(exploration=0.1), dataset=Logged(size=20_000))
    assert found["true_slope"] == pytest.approx(1 if task is Ball else -1)
    assert (found["action_slope"] - found["true_slope"]).abs() < 3 * found["slope_limit"] < 0.5


def test_a_short_fit_under_the_authors_scaling_has_the_wrong_sign():
    short = Supervised(**SIZES, elites=2, scaling="minmax", solve=False)
    found = results(short, Ball(exploration=0.1), dataset=Logged(size=20_000))
    assert found["action_slope"] < -1


def test_the_orthogonal_learner_finds_a_curved_response():
    keys = {"steps": 300, "hidden": [16], "ensemble": 2}
    curved, straight = (
        results(Orthogonal(**keys, curves=n), Doses(treatment=1, genes=3)) for n in (6, 0)
    )
    assert curved["mise"] < 0.02 * straight["mise"]


@pytest.mark.parametrize("name", LEARNERS)
def test_each_learner_obeys_a_mask_and_serves_a_policy(name):
    policy = MOPO(hidden=[4], batch=20, rollouts=4, horizon=2)
    algo = Offline(
        graph=Oracle(), model=LEARNERS[name].model_copy(update={"steps": 8}), policy=policy
    )
    pipeline = run(algo, Allowance(), dataset=Logged(size=400), steps=3)
    assert pipeline.results()["return"].isfinite()
    x = randn(0, 1, 6, 5).float().clamp(-0.5, 0.5)

    def predict(x):
        return torch.cat(pipeline.model(*x.split([4, 1], -1)), 1)[..., :-1]

    for i, children in enumerate(pipeline.graphs[0].mask):
        changed = predict(x.index_fill(2, torch.tensor(i), -0.7)) != predict(x)
        assert changed.flatten(0, 2).any(0).tolist() == children.tolist()


def test_inverse_propensities_flatten_the_logged_actions():
    algo = Offline(graph=Dense(), model=IPW(**SIZES, elites=2, floor=0, ceiling=20), policy=None)
    stage = run(algo, Ball(exploration=0.5), dataset=Logged(size=5000)).stages[-1]
    rows = stage.data.take(torch.arange(stage.data.train_size)[None])
    y, a = (
        stage.data.restored(torch.cat([rows.s, rows.s], -1))[0, :, 0],
        1.5 + 5.5 * rows.a[0, :, 0],
    )
    z, weights = (a - (62.5 - y) / 15) / 0.5, stage.weights[0].double()
    near, far = ((low < z.abs()) & (z.abs() < low + 1) for low in (0, 1))
    assert near.sum() > 2 * far.sum()
    assert weights[near].sum() / weights[far].sum() == pytest.approx(1, abs=0.1)


def test_the_oracle_trains_on_its_worst_data_set():
    model = AWRMOracle(
        steps=60, hidden=[], ensemble=1, elites=1, offsets=[0, 0.1, 0.2, 2], size=500
    )
    algo = Offline(graph=Dense(), model=model, policy=None)
    *usual, far = run(algo, Confounded(), dataset=Logged(size=500)).stages[-1].chosen[0]
    assert sum(usual) + far == 60
    assert far > 25  # and not a quarter


def test_the_default_pipeline_gets_the_sign_from_a_users_file(tmp_path):
    Dataset.of(Flip(exploration=0.1).log("file", 0, 20_000)).save(tmp_path / "log.npz")
    algo = FOCUS(graph=Refined(rows=500, test_rows=100), model=LEARNERS["supervised"], policy=None)
    found = run(algo, Flip(), dataset=File(path=str(tmp_path / "log.npz"))).results()
    assert found["action_slope"] == pytest.approx(-1, abs=0.4)


def test_each_seed_has_its_own_log_and_its_solo_result():
    algo = Offline(graph=Dense(), model=LEARNERS["orthogonal"], policy=None)
    keys = {"dataset": Logged(size=300), "dtype": "float64"}
    first, second = build(algo, Ball(), seeds=2, **keys).model.data.held_out().s
    assert not first.equal(second)
    together, alone = (
        run(algo, Ball(), **keys, **k).results() for k in ({"seeds": 2}, {"seed": 1})
    )
    assert together["action_slope"][1] == pytest.approx(alone["action_slope"].item(), abs=1e-4)
