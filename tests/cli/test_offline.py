import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from causalwm.cli.list import options
from causalwm.data import Dataset

MODEL = ["algo.model.steps=4", "algo.model.hidden=[4]", "compile=tape"]
POLICY = ["steps=3", "algo.policy.rollouts=4", "algo.policy.horizon=2"]
FOCUS = ["train", "algo=focus", "env=car", "env.max_steps=5", "dataset=random", "dataset.size=100"]


def cells(path):
    return list(csv.reader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_one_command_fills_the_run_folder_which_outlives_the_cache(tracewm, monkeypatch):
    monkeypatch.setenv("TRACEWM_CACHE", "cache")
    command = *FOCUS, "algo.graph=paper", "algo.graph.rows=60", "seeds=2", *MODEL, *POLICY
    status, _, err = tracewm(*command, "out=run")
    assert status == 0
    assert "from 60 of 100 rows" in err
    header, *rows = cells("run/graph.csv")
    assert header[1:] == ["d", "v", "v_x", "v_y", "p_x", "p_y"]
    assert [row[0] for row in rows] == [*header[1:], "a"]
    assert {cell for row in rows for cell in row[1:]} == {"0", "1"}
    assert cells("run/p_values.csv") != cells("run/graphs/seed=1/p_values.csv")
    assert {"return", "graph_accuracy", "graph_rows"} < set(cells("run/results.csv")[0])
    assert sorted(os.listdir("run/figures")) == ["curves.png", "graph.png"]
    (events,) = {p.parent for p in Path("run/tensorboard").rglob("events*") if "fig" not in str(p)}
    tags = EventAccumulator(str(events)).Reload().Tags()["scalars"]
    assert {"graph/graph_accuracy", "model/prediction_error", "policy/return"} < set(tags)

    shutil.rmtree("cache")
    assert tracewm("eval", "run=run", "episodes=2", "video=true")[0] == 0
    assert tracewm("collect", "run=run", "output=log.npz", "steps=30")[0] == 0
    assert Dataset.load("log.npz").action_names == ["a"]
    assert "Resuming" in tracewm(*command, "steps=5", "out=run")[2]
    assert not Path("cache").exists()


def test_a_file_needs_no_env_and_its_ties_are_reported(tracewm):
    x, u = np.random.default_rng(0).normal(size=(2, 200))
    s, after = (np.stack([v, 2 * v], 1) for v in (x, x + u))
    Dataset(s, u, u, after, *np.zeros((2, 200)), state_names=["=x", "$2x$"]).save("log.npz")
    command = "train", "algo=focus", "dataset=file", "dataset.path=log.npz", "algo.model=none"
    status, _, err = tracewm(*command, "out=run")
    assert status == 0
    assert "Tie: next =x is fitted as well by (=x, a0) as by ($2x$, a0)." in err
    assert cells("run/ties.csv")[1] == ["'=x", "'=x, a0", "$2x$, a0"]
    assert "no policy" in tracewm("eval", "run=run")[2]


def test_a_multirun_takes_keys_inside_the_configs_that_it_sweeps(tracewm):
    sweep = "-m algo=focus,mopo env=car,spurious dataset=random dataset.size=30 env.max_steps=5"
    slots = "algo.graph=none", "algo.policy=none"
    assert tracewm("train", *sweep.split(), *slots, *MODEL, "out=run")[0] == 0
    assert len(list(Path("run").glob("*/results.csv"))) == 4
    config = yaml.safe_load(Path("run/algo=mopo,env=car/config.yaml").read_text())
    assert (config["algo"]["model"]["hidden"], config["algo"]["policy"]) == ([4], None)


@pytest.mark.parametrize(
    "slot", [f"algo.{s}={name}" for s in ("model", "policy") for name in options(f"algo/{s}")]
)
def test_every_model_and_policy_runs(tracewm, slot):
    sizes = [*MODEL, *POLICY]
    sizes = {
        "algo.model=none": [],
        "algo.policy=none": MODEL,
        "algo.model=galileo": [*sizes, "algo.model.updates=2"],
        "algo.model=awrm_oracle": [*sizes, "env=ball", "algo.model.size=50"],
    }.get(slot, sizes)
    assert tracewm(*FOCUS, "algo.graph=none", slot, *sizes, "out=run")[0] == 0
    assert ("return" in cells("run/results.csv")[0]) == ("none" not in slot)
    assert yaml.safe_load(Path("run/config.yaml").read_text())["algo"]["graph"]


def test_eval_scores_a_policy_inside_another_runs_model(tracewm):
    def mean_return(*keys, file="eval.csv"):
        assert tracewm("eval", "run=agent", "episodes=100", "greedy=true", *keys)[0] == 0
        header, row = cells(f"agent/{file}")
        return float(row[header.index("return")])

    ball, small = (
        ["env=ball", "env.max_steps=5"],
        [*MODEL, "algo.model.hidden=[8]", "algo.model.steps=100"],
    )
    tracewm("train", "algo=stream_ac", *ball, "steps=5", "algo.hidden=[4]", "out=agent")
    command = (
        "train",
        "algo=galileo",
        "dataset=random",
        "dataset.size=2000",
        "steps=40",
        "algo.model.solve=true",
    )
    tracewm(*command, *ball, *small, "out=model")
    real, learned = mean_return(), mean_return("model=model", file="eval_in_model.csv")
    assert learned == pytest.approx(real, rel=0.15)
    assert learned != real

    (events,) = {
        p.parent for p in Path("model/tensorboard").rglob("events*") if "fig" not in str(p)
    }
    tags = EventAccumulator(str(events)).Reload().Tags()["scalars"]
    assert {"galileo/d0_logged", "galileo/d1_generated", "galileo/weight_spread"} < set(tags)

    tracewm(*FOCUS, "algo.graph=none", "algo.policy=none", *MODEL, "out=car")
    for keys, words in {
        "model=car": "its states are 6 numbers, and the policy's are 1",
        "model=agent": "learns no model",
        "model=nowhere": "model=nowhere: no checkpoint",
        "model=model video=true": "no picture",
        "model=model model_member=4": "model_member=4: expected 0 to 0",
        "noise=false": "model=FOLDER",
    }.items():
        status, _, err = tracewm("eval", "run=agent", *keys.split())
        assert (status, words in err) == (2, True), err
