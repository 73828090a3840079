"""What-ifs on a confounded log: x′ = 0.5·x + 2·w − 0.5·u + noise, where u follows w."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import DEVICES

from causalwm.algorithms import FOCUS, MOPO, learned, whatif
from causalwm.data import Dataset
from causalwm.discovery import Independence
from causalwm.learners import Supervised
from causalwm.policies import mopo
from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.runner import load, train

MODEL = Supervised(steps=40, hidden=(8,), ensemble=2, elites=2)
QUESTION = {"x": [0.0], "w": [0.0], "u": [0.0], "=stuck": [0.0]}


def mean(rows):
    return 0.5 * rows["x"] + 2 * rows["w"] - 0.5 * rows["u"]


def confounded(seed, rows=3000):
    x, w, own, noise = np.random.default_rng(seed).normal(size=(4, rows))
    log = pd.DataFrame({"x": 3 * x, "w": w, "u": w + 0.3 * own, "=stuck": 0.0})
    return log.assign(after=mean(log) + 0.1 * noise)


@pytest.fixture(scope="module", params=DEVICES)
def run(request, tmp_path_factory):
    keys = {"state": ["x", "w"], "action": ["u", "=stuck"], "next_state": ["after", "w"]}
    algo = FOCUS(graph=Independence(rows=100), model=MODEL)
    job = Job(algo=algo, dataset=Dataset.from_frame(confounded(0), **keys), device=request.param)
    return train(job, tmp_path_factory.mktemp("run"))


def test_the_effect_has_the_sign_that_the_correlation_reverses(run):
    log = confounded(1, 300)
    assert log["u"].corr(log["after"]) > 0.3
    more, less = (whatif(run, log.assign(u=log["u"] + x))["next_x"] for x in (0.2, -0.2))
    assert (more - less).mean() / 0.4 == pytest.approx(-0.5, abs=0.03)


def test_intervals_are_for_the_mean_and_cover_it(run):
    found = whatif(run, confounded(1, 500)).query("supported == 1")
    assert len(found) > 450
    assert mean(found).between(found["next_x_low"], found["next_x_high"]).mean() > 0.85
    assert (found["next_x_high"] - found["next_x_low"]).median() < 0.05  # one outcome's is 0.4
    assert 0.9 < run.results.metrics["coverage"] < 0.99


@pytest.mark.parametrize("far", [{"u": [2.0]}, {"=stuck": [0.1]}, {"x": [40.0]}])
def test_what_the_log_never_tried_is_not_supported(run, far):
    assert [whatif(run, x)["supported"][0] for x in (QUESTION, QUESTION | far)] == [1, 0]


def test_an_action_that_never_varied_is_not_said_to_do_nothing(run):
    assert "'=stuck,1," in (run.folder.path / "graph.csv").read_text()
    assert "it never varied" in (run.folder.path / "verdict.txt").read_text(encoding="utf-8")
    assert whatif(run, QUESTION | {"=stuck": [1.0]})["next_x_high"][0] == np.inf


def test_a_rollout_and_a_plan_follow_the_true_means(run):
    held = whatif(run, QUESTION | {"x": [4.0]}, steps=3)
    np.testing.assert_allclose(held["next_x"], [2, 1, 0.5], atol=0.03)
    plan = {"p": [7, 7], "x": [4, None], "w": [0, None], "u": [0, 0.4], "=stuck": [0, 0]}
    np.testing.assert_allclose(whatif(run, plan, plan="p")["next_x"], [2, 0.8], atol=0.03)


def test_a_loaded_run_answers_alike_whatever_the_other_rows(run):
    log = confounded(2, 20)
    alone = whatif(load(run.folder.path, device="cpu"), log[7:8], steps=2)
    pd.testing.assert_frame_equal(alone, whatif(run, log, steps=2).loc[[7]], atol=1e-4)


def test_the_model_is_a_gymnasium_environment(run):
    env = learned(run, noise=False, max_steps=5).gymnasium()
    check_env(env, skip_render_check=True)
    x, w = env.reset(seed=0)[0]
    after = env.step(np.array([w, 0]))[0]
    assert after[0] == pytest.approx(mean({"x": x, "w": w, "u": w}), abs=0.1)


def test_the_command_keeps_text_as_text_and_replaces_only_its_own_output(run, tracewm):
    Path("ask.csv").write_text("Note;X;W;U;=stuck\n=1+1;0,5;0;0;0\n")
    command = "whatif", f"run={run.folder.path}", "input=ask.csv"
    assert [tracewm(*command, "output=out.csv")[0] for _ in range(2)] == [0, 0]
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (row["Note"], row["'=stuck"], row["supported"]) == ("'=1+1", "0", "1")
    assert float(row["next_x"]) == pytest.approx(0.25, abs=0.03)
    assert tracewm(*command, "output=ask.csv")[0] != 0

    Path("ask.csv").write_text("x,w,u,=stuck\n0,0,0,0\n0,,0,0\n")
    status, _, err = tracewm(*command, "output=bad.csv")
    assert status != 0
    assert "row 3, column w" in err
    assert not Path("bad.csv").exists()


@pytest.mark.parametrize("device", DEVICES)
def test_one_step_decisions_with_labels_give_a_better_policy_that_exports(device, tmp_path):
    chance = np.random.default_rng(0)
    site, price = chance.choice(["north", "south"], 600), chance.choice(["high", "low"], 600)
    log = {"site": site, "price": price, "gain": 1.0 * ((site == "north") == (price == "high"))}
    data = Dataset.from_frame(log, state="site", action="price", reward="gain")
    policy = mopo.MOPO(hidden=(8,), batch=32, rollouts=32, horizon=1, lr=0.01)
    algo = MOPO(model=MODEL.model_copy(update={"steps": 100}), policy=policy)
    run = train(Job(algo=algo, dataset=data, steps=100, device=device), tmp_path)
    metrics = run.results.metrics
    assert metrics["model_return"] > 0.95
    assert metrics["logged_model_return"] == pytest.approx(metrics["logged_return"], abs=0.05)

    names = {"variables.json": ""}
    exported = torch.export.load(tmp_path / "policy.pt2", extra_files=names).module()
    assert json.loads(names["variables.json"])["labels"]["price"] == ["high", "low"]
    assert exported(torch.tensor([[0.0], [1.0], [0.0]])).ravel().tolist() == [0, 1, 0]
    found = whatif(run, {"site": ["North", "south"], "price": ["high"] * 2})
    np.testing.assert_allclose(found["expected_gain"], [1, 0], atol=0.01)
    with pytest.raises(UserError, match=r"'hihg' is not in the log.*high"):
        whatif(run, {"site": ["north"], "price": ["hihg"]})
