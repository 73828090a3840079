import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from rltrace.core.folder import RunFolder
from rltrace.core.outcome import Outcome
from rltrace.core.tables import save_arrays
from rltrace.report import load_results
from rltrace.report.runs import read_runs
from rltrace.report.scores import Scores
from rltrace.report.statistics import IQM, MEAN, estimate, stratified


def plant(path, scores, keys=None, metric="return", seed=0, algo="A", **config):
    """A finished run with these scores."""
    folder = RunFolder(path)
    folder.path.mkdir(parents=True)
    config = {"algo._target_": f"mine.{algo}", "seed": seed, "seeds": len(scores), **config}
    folder.config.write_text(yaml.safe_dump(config))
    rows = [{"seed": seed + i, metric: x, "diverged": int(x != x)} for i, x in enumerate(scores)]
    curves = {metric: np.outer(scores, [0.5, 1])}
    save_arrays(folder.arrays, rows, metric, "steps", [1, 2], curves)
    if keys:
        Outcome(keys=keys, launch="", status="finished").save(folder)


@pytest.mark.parametrize("cut", [MEAN, IQM])
@pytest.mark.parametrize("n", [5, 12, 41])
def test_estimates_agree_with_scipys_bootstrap(n, cut):
    x = np.random.default_rng(n).exponential(size=n)
    slow = stats.bootstrap(
        [x], lambda y, axis: stats.trim_mean(y, cut, axis), method="percentile", rng=0
    ).confidence_interval
    middle, *ends = estimate(x[None], cut)[0]
    assert middle == pytest.approx(stats.trim_mean(x, cut))
    assert ends == pytest.approx(list(slow), abs=0.1 * (slow.high - slow.low))


def test_the_gap_between_tasks_is_not_taken_for_noise():
    tasks = [np.zeros(8), np.ones(8)]
    assert stratified(tasks, IQM) == pytest.approx([0.5, 0.5, 0.5])
    assert np.ptp(estimate(np.concatenate(tasks)[None], IQM)) > 0.5
    assert np.isnan(estimate(np.ones((1, 1)), IQM)[0, 1:]).all()


def test_seeds_are_pooled_across_jobs_and_nothing_else_is(tmp_path):
    plant(tmp_path / "sweep/0", [1, 2], {"seed": "0"})
    plant(tmp_path / "sweep/2", [3, 10], {"seed": "2"}, seed=2)
    plant(tmp_path / "copy", [1, 2])
    plant(tmp_path / "longer", [50, 60], steps=9)
    plant(tmp_path / "elsewhere", [7, 8], algo="B", **{"env.id": "x"})
    table = Scores(read_runs(tmp_path)).settings
    assert sorted(zip(table["seeds"], table["iqm"], strict=True)) == [(2, 7.5), (2, 55), (4, 2.5)]
    assert {"env.id", "steps"} <= set(table)


def test_errors_rank_upwards_and_a_diverged_seed_leaves_no_score(tmp_path):
    for lr, errors in {"0.1": [3, 3], "0.2": [2, 2], "0.4": [0, np.nan]}.items():
        plant(tmp_path / lr, errors, {"algo.lr": lr}, "rms_error")
    scores = Scores(read_runs(tmp_path))
    assert scores.settings["algo.lr"].tolist() == [0.2, 0.1, 0.4]
    assert scores.settings["iqm"].isna().tolist() == [False, False, True]
    assert scores.best["algo.lr"].tolist() == [0.2]


def test_an_offline_setting_is_chosen_without_its_real_return(tmp_path):
    for name, (real, imagined) in {"1": (9, 1), "2": (5, 2)}.items():
        plant(tmp_path / name, [imagined], {"algo.policy.penalty": name}, "model_return")
        row = {"seed": 0, "return": real, "model_return": imagined, "diverged": 0}
        save_arrays(tmp_path / name / "results.npz", [row], "model_return", "", [], {})
    runs = read_runs(tmp_path)
    assert Scores(runs).best[["metric", "iqm"]].to_numpy().tolist() == [["return", 5]]
    assert Scores(runs, "return").best["iqm"].tolist() == [9]


def test_tasks_count_alike_whatever_their_units(tmp_path):
    scores = {"a": [1000, 0, 0], "b": [0, 1, 1], "c": [0, 1, 1]}
    for env, row in scores.items():
        for algo, x in zip("xyz", row, strict=True):
            if (env, algo) != ("c", "z"):
                plant(tmp_path / f"{env}{algo}", [x], {"env": env, "algo": algo})
    table = Scores(read_runs(tmp_path)).across_tasks()
    assert table["algo"].tolist() == ["y", "x"]
    assert table["mean"].tolist() == pytest.approx([2 / 3, 1 / 3])


def test_a_users_text_stays_text(tracewm):
    text = "=<script>$x_{|#&"
    for name in (text, "plain"):
        plant(f"run/{len(name)}", [1, 2], {"algo.name": name})
    Path("run/bad").mkdir()
    Outcome(keys={}, launch="", status="failed", cause=text).save(RunFolder("run/bad"))
    assert tracewm("report", "run=run")[0] == 0
    assert "<script" not in Path("run/report.html").read_text()
    assert f"'{text}" in Path("run/report/settings.csv").read_text()
    assert r"=\<script\>\$x\_{\|#\&" in Path("run/report/settings.md").read_text()
    assert r"\$x\_\{|\#\&" in Path("run/report/settings.tex").read_text()


def test_a_sweep_from_the_command_to_its_page(tracewm, short_rounds):
    task = "env.states=3", "episodes=2", "seeds=4", "algo.lr=[0.1,0.3]", "out=run"
    tracewm("train", "-m", "algo=td_lambda,n_step_td", "algo.gamma=1,2", *task)
    Path("run/algo=n_step_td,algo.gamma=1/results.npz").write_text("PK")
    frame, own = load_results("run"), pd.read_csv("run/algo=td_lambda,algo.gamma=1/results.csv")
    pd.testing.assert_frame_equal(frame[list(own)], own, check_dtype=False)
    assert sorted(x["status"] for x in frame.attrs["failures"]) == ["damaged", "failed", "failed"]

    program = [sys.executable, "-X", "importtime", "-m", "causalwm.cli", "report", "run=run"]
    assert " torch\n" not in subprocess.run(program, capture_output=True, text=True).stderr
    page = Path("run/report.html").read_text()
    assert "algo.gamma=2: expected a number" in page
    assert {x[:5] for x in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#fail"}
    best = own.groupby("algo.lr")["rms_error"].apply(stats.trim_mean, 0.25).min()
    assert pd.read_csv("run/report/best.csv")["iqm"].tolist() == pytest.approx([best])


def test_bad_input_is_named_and_nothing_is_overwritten(tracewm):
    def refused(words, *arguments):
        status, _, err = tracewm("report", *arguments)
        return status == 2 and words in err

    assert refused("no such folder", "run=run")
    assert refused("no runs", "run=.")
    plant("run/a", [1])
    assert refused("Did you mean return?", "run=run", "metric=retrun")
    Path("run/report.html").write_text("mine")
    assert refused("not a report", "run=run")
    assert sorted(os.listdir("run")) == ["a", "report.html"]
