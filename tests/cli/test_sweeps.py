"""Sweeps through each launcher. A user's environment brings the faults."""

import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from causalwm.cli import worker

FAULTY = """
import os, signal, time
from pathlib import Path
import gymnasium

class Faulty(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)
    steps = 0

    def __init__(self, fault):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 20 and self.fault == "crash":
            raise ZeroDivisionError("the plant broke")
        if self.steps == 20 and self.fault != "none" and not Path(self.fault).exists():
            Path(self.fault).touch()
            if self.fault == "preempt":
                os.kill(os.getpid(), signal.SIGUSR2)
            while self.fault.startswith("wait") and not list(Path("run/.sweep").glob("stop.*")):
                if Path("wait1").exists() and self.fault == "wait2":
                    os.kill(os.getppid(), signal.SIGTERM)
                time.sleep(0.1)
            time.sleep(0.3)
        state = int(self.np_random.integers(3))
        return state, float(action), state == 2, False, {}

gymnasium.register("Faulty-v0", Faulty)
"""
TASK = ["--config-dir", "mine", "env=gym", "env.id=faulty:Faulty-v0", "steps=600"]


@pytest.fixture(autouse=True)
def own_folder(tracewm, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("mine").mkdir()
    Path("mine/faulty.py").write_text(FAULTY)


def command(*arguments):
    words = [sys.executable, "-m", "causalwm.cli", "train", "-m", *TASK, *arguments, "out=run"]
    return subprocess.run(words, capture_output=True, text=True, timeout=240)


def statuses(out="run"):
    rows = csv.DictReader(Path(out, "jobs.csv").read_text().splitlines())
    return {row["job"].rpartition("=")[2]: row["status"] for row in rows}


def job(fault):
    return Path(f"run/env.kwargs.fault={fault}")


def assert_as_alone(tracewm, *faults):
    assert tracewm("train", *TASK, "+env.kwargs.fault=none", "out=alone")[0] == 0
    for fault in faults:
        assert (job(fault) / "results.csv").read_bytes() == Path("alone/results.csv").read_bytes()


def test_two_of_three_jobs_fail_and_the_third_is_kept(tracewm):
    sweep = "train", "-m", *TASK, "+env.kwargs={fault:crash},{typo:1},{fault:none}", "out=run"
    status, out, err = tracewm(*sweep)
    assert status != 0
    crash, fine, typo = sorted(Path("run").glob("*/job.log"))
    assert "Traceback" in crash.read_text()
    for log, words in ((crash, "the plant broke"), (typo, "typo")):
        assert words in log.read_text()
        assert words in Path("run/jobs.csv").read_text()
        assert any(str(log) in line and words in line for line in err.splitlines())
        assert words not in fine.read_text()
    assert (out.count("failed"), out.count("finished")) == (2, 1)

    written = fine.with_name("results.csv").stat().st_mtime_ns
    assert "finished already" in tracewm(*sweep)[2]
    assert fine.with_name("results.csv").stat().st_mtime_ns == written
    assert "was 0.8, now 0.5" in tracewm(*sweep, "algo.lam=0.5")[2]  # not skipped as the same


@pytest.mark.slow
def test_a_stopped_joblib_sweep_saves_every_job_and_goes_on(tracewm):
    faults = "+env.kwargs.fault=wait1,wait2,none"
    done = command("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", faults)
    assert done.returncode == 128 + signal.SIGTERM, done.stderr
    assert statuses() == {"wait1": "stopped", "wait2": "stopped"}
    status, _, err = tracewm("train", "-m", *TASK, faults, "out=run")
    assert (status, err.count("Resuming")) == (0, 2)
    assert_as_alone(tracewm, "wait1", "wait2", "none")


@pytest.mark.slow
def test_submitit_requeues_a_job_which_then_resumes(tracewm):
    done = command("hydra/launcher=submitit_local", "+env.kwargs.fault=choice(preempt)")
    assert done.returncode == 0, done.stderr
    assert "Resuming" in (job("preempt") / "job.log").read_text()
    assert_as_alone(tracewm, "preempt")


def test_a_search_outlasts_divergence_and_is_not_run_twice(tracewm, short_rounds):
    search = "train", "-m", "hydra/sweeper=optuna", "env.states=3", "out=run"
    search += "algo.lr=tag(log,interval(0.001,300))", "hydra.sweeper.n_trials=6"
    status, out, _ = tracewm(*search, "metric=rms_error")
    jobs = [json.loads(path.read_text()) for path in Path("run").glob("*/job.json")]
    scores = {x["score"]: x["keys"]["algo.lr"] for x in jobs if x["score"] is not None}
    assert (status, len(jobs)) == (0, 6)
    assert 1 < len(scores) < 6
    assert f"Best:    algo.lr={scores[min(scores)]} " in out
    assert scores[min(scores)] in Path("run/.sweep/optimization_results.yaml").read_text()
    assert tracewm(*search, "metric=rms_error")[2].count("finished already") == 6
    status, _, err = tracewm(*search, "metric=rms_eror")
    assert status == 2
    assert "Did you mean rms_error?" in err


def test_sweeps_keep_apart_and_out_of_other_folders(tracewm, short_rounds):
    sweep = "train", "-m", "seed=0,1", "episodes=1", "env.states=3"
    tracewm(*sweep)
    tracewm(*sweep)
    first, _ = Path("runs").iterdir()
    for lock in (".lock", "seed=1/.job.lock"):
        with FileLock(first / lock):
            assert "in use" in tracewm(*sweep, f"out={first}")[2]
    assert "not a sweep" in tracewm(*sweep, "out=mine")[2]
    assert "not a sweep" in tracewm(*sweep, f"out={first}/seed=0")[2]


def test_long_names_stay_short_and_distinct():
    names = {worker.job_name({"dataset.path": "é" * 300 + end}) for end in "ab"}
    assert [len(name.encode()) < 255 for name in names] == [True, True]


def test_jobs_side_by_side_get_different_gpus(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    plan = worker.Plan(Path("run"), "", set(), "JoblibLauncher", 0, None, None, None)
    with worker._own_gpu(plan):
        for _ in range(2):
            with worker._own_gpu(plan):
                pass
    assert chosen == [0, 1, 1]


def test_a_config_named_as_ours_is_refused(tracewm):
    Path("mine/algo").mkdir()
    Path("mine/algo/focus.yaml").write_text("")
    assert "Rename" in tracewm("train", "--config-dir", "mine")[2]
