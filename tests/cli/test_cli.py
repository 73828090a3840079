import csv
import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import torch
import yaml
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from rltrace.core import board
from rltrace.core.progress import Progress

QUICK = ["train", "env.states=5", "out=run"]


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def files(folder):
    return {p: p.read_bytes() for p in Path(folder).rglob("*") if p.is_file() and p.name != ".lock"}


def test_a_sweep_fills_its_run_folder(tracewm):
    status, out, err = tracewm(*QUICK, "algo.lam=[0,0.8]", "algo.lr=[0.2,0.4]", "seeds=3", "seed=7")
    assert status == 0
    assert "rms_error" in out
    assert "--logdir run" in out
    assert "10/10 episodes" in err
    assert "\r" not in err
    table = rows("run/results.csv")
    assert len({(r["seed"], r["algo.lam"], r["algo.lr"]) for r in table}) == len(table) == 12
    assert {r["seed"] for r in table} == {"7", "8", "9"}
    assert yaml.safe_load(Path("run/config.yaml").read_text())["algo"]["gamma"] == 1
    assert {p.name for p in Path("run/figures").iterdir()} == {"curves.png", "sweep.png"}

    events = EventAccumulator("run/tensorboard/lr=0.4,lam=0.8").Reload()
    low, mean, high = (
        events.Scalars(t) for t in ("spread/rms_error_low", "rms_error", "spread/rms_error_high")
    )
    assert [point.step for point in mean] == list(range(1, 11))
    assert all(a.value < b.value < c.value for a, b, c in zip(low, mean, high, strict=True))
    expected = sum(float(r["rms_error"]) for r in table[-3:]) / 3
    assert sum(point.value for point in mean) / 10 == pytest.approx(expected)
    assert events.Scalars("final/rms_error")[0].value == pytest.approx(expected)
    (content,) = events.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["algo.lam"].number_value == 0.8


def test_tensorboard_gets_a_bounded_number_of_runs(tracewm, monkeypatch):
    monkeypatch.setattr(board, "MAX_SETTINGS", 2)
    tracewm(*QUICK, "algo.lam=[0,0.5,0.8]")
    assert len(list(Path("run/tensorboard").glob("lam=*"))) == 2
    assert len(rows("run/results.csv")) == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("algo.lam=1.5", ["algo.lam=1.5", "0 to 1"]),
        ("algo.lr=abc", ["algo.lr=abc", "number"]),
        ("algo.lr=[0.1,nan]", ["algo.lr", "number"]),
        ("algo.lr=[]", ["algo.lr", "at least one"]),
        ("algo.lamb=0.5", ["algo.lamb", "Did you mean algo.lam?"]),
        ("+algo.lrr=3", ["algo.lrr", "Did you mean algo.lr?"]),
        ("stepz=5", ["stepz", "Did you mean steps?"]),
        ("algoo.lr=5", ["algoo.lr", "Did you mean algo?"]),
        ("env=mountaincar", ["env=mountaincar", "Did you mean mountain_car?"]),
        ("algo=shared/control", ["algo", "tracewm list"]),
        ("env=gym", ["env.id is required"]),
        ("env=gym env.id=Hoper-v5", ["env.id=Hoper-v5", "Hopper"]),
        ("env=gym env.id=CartPole-v1 +env.kwargs.x=1", ["env.kwargs", "'x'"]),
        ("algo=sarsa_lambda env=gym env.id=Pendulum-v1", ["algo:", "algo=stream_ac"]),
        ("algo=true_online_td algo.value=mlp", ["algo.value=mlp", "table or linear"]),
        ("algo.trace=replacing env=gym env.id=CartPole-v1", ["algo.trace", "accumulating"]),
        ("algo=offline_lambda_return env=gym env.id=CliffWalking-v1", ["env.max_steps"]),
        ("env=gridworld env.rows=3", ["env.origin", "3×10"]),
        ("device=cuda", ["device=cuda", "device=cpu"]),
        ("compile=maybe", ["compile=maybe", "auto, true, tape or false"]),
        ("steps=true", ["steps=True", "whole number"]),
        ("algo=null", ["algo", "tracewm list"]),
        ("env.id=CartPole-v1", ["env.id", "env=gym"]),
        ("algo.hidden=64", ["algo.hidden=64", "list"]),
        ("steps=0", ["steps=0", "1"]),
        ("seeds=[1,2]", ["seeds", "-m"]),
        ("seeds=2000000", ["seeds", "1,000,000"]),
        ("algo.lam=0,1", ["algo.lam=[0,1]", "-m"]),
        ("algo.lam=[0,", ["algo.lam", "quotes"]),
        ("experiment=fig_12_6 algo.lam=2", ["lam=2", "0 to 1"]),
        ("experiment=fig_12_6 algo=stream_ac", ["algo", "Leave out"]),
        ("algo=stream_q env=pendulum", ["discrete actions", "algo=stream_ac"]),
        ("algo=stream_q algo.optimizer=adam", ["algo.optimizer=adam", "'obgd'"]),
        ("algo=stream_ac algo.critic_kappa=2", ["algo.critic_kappa", "algo.optimizer=obgd"]),
        ("algo.target=[0.5,0.6]", ["algo.target", "sum to 1"]),
        ("algo.target=[1]", ["algo.target", "2 probabilities"]),
        ("algo.target=[1] env=pendulum", ["algo.target", "discrete"]),
        ("algo=watkins_q algo.trace=emphatic", ["algo.trace=emphatic", "'dutch'"]),
        ("algo=expected_sarsa algo.epsilon=0 algo.target_epsilon=0.1", ["algo.epsilon above 0"]),
        ("env=dmc env.id=cheetah-walk", ["env.id=cheetah-walk", "Did you mean cheetah-run?"]),
        ("env=minatar env.id=pong", ["env.id=pong", "breakout"]),
        ("env=null", ["env", "tracewm list"]),
        ("algo=stream_q dataset=random", ["dataset", "algo=stream_td"]),
        ("dataset=file", ["dataset.path is required"]),
        ("dataset=file dataset.path=log.npz", ["log.npz", "no such file"]),
        ("dataset.path=log.npz", ["dataset.path", "dataset=file"]),
        ("algo=focus env=car", ["dataset=random"]),
        ("algo=focus dataset=random", ["continuous states", "env=car"]),
        ("algo=focus env=car dataset=random dataset.size=19", ["20 rows", "algo.graph=none"]),
        ("algo=focus env=car dataset=random episodes=5", ["episodes", "steps"]),
        ("algo=focus env=pendulum dataset=random algo.graph=oracle", ["known graph"]),
        ("algo=focus algo.graph=kcl", ["algo.graph=kcl", "Did you mean kci?"]),
        ("algo=focus algo.graph.test_rows=20000", ["algo.graph.test_rows", "10000"]),
        ("algo=focus algo.model.elites=9", ["algo.model.elites=9", "5"]),
        ("algo=mopo algo.graph.rows=50", ["algo.graph.rows", "has none"]),
        ("algo=galileo env=car dataset=logged", ["dataset=logged", "env=ball"]),
        ("algo=galileo env=gnfc env.p=0", ["env.p=0", "greater than 0"]),
        (
            "algo=mopo env=car dataset=random dataset.size=50 algo.model=awrm_oracle",
            ["logging policy"],
        ),
        ("algo=galileo env=car dataset=shifted dataset.horizon=999", ["dataset.horizon=999"]),
        ("experiment=galileo_ball env=car", ["env=ball"]),
        ("algo.graph=kci", ["algo.graph", "algo=focus"]),
        ("env=spurious env.base=random_walk", ["env.base", "continuous"]),
        ("experiment=focus_returns algo.policy.lr=[0.1,0.2]", ["algo.policy.lr", "-m"]),
        ("-m algo.lamb=0,1", ["algo.lamb", "Did you mean algo.lam?"]),
        ("-m out=a,b", ["out", "only one"]),
        ("-m hydra/sweeper=optuna algo.lr=interval(0,1)", ["metric=return"]),
        ("metric=return", ["metric", "-m"]),
        ("--config-dir nowhere", ["nowhere", "no such folder"]),
        ("algo=stream_ac seeds=500000", ["500,000 members", "GB"]),
    ],
)
def test_bad_input_is_named_with_its_fix_and_leaves_nothing(tracewm, arguments, words, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, err = tracewm("train", *arguments.split())
    assert status == 2
    assert [word for word in words if word not in err] == []
    assert len(err.splitlines()) <= 4
    assert not os.listdir()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (["algo.lam=0.5", "seeds=2"], ["algo.lam: was 0.8, now 0.5", "seeds: was 1, now 2"]),
        (["episodes=3"], ["episodes: was 10, now 3"]),
        (["algo=n_step_td"], ["algo: was rltrace.algorithms.TD"]),
        (["experiment=fig_12_6"], ["other settings"]),
    ],
)
def test_an_existing_run_is_never_overwritten(tracewm, change, words):
    tracewm(*QUICK)
    before = files("run")
    status, _, err = tracewm(*QUICK, *change)
    assert status == 2
    assert [word for word in words if word not in err] == []
    assert files("run") == before


def test_a_run_from_before_a_key_existed_has_its_default(tracewm):
    command = "train", "algo=stream_ac", "algo.hidden=[4]", "out=run"
    tracewm(*command, "steps=5")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("  optimizer: bounded\n", ""))
    assert "was bounded, now obgd" in tracewm(*command, "steps=9", "algo.optimizer=obgd")[2]
    assert "Resuming" in tracewm(*command, "steps=9")[2]


def test_nor_is_a_foreign_folder_a_live_run_or_a_damaged_one(tracewm):
    def refused(reason):
        before = files("run")
        status, _, err = tracewm(*QUICK)
        return status == 2 and reason in err and files("run") == before

    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    assert refused("not a run")
    Path("run/notes.txt").unlink()
    assert tracewm(*QUICK)[0] == 0
    with FileLock("run/.lock"):
        assert refused("in use")
    Path("run/checkpoint.previous.pt").unlink(missing_ok=True)
    checkpoint = Path("run/checkpoint.pt")
    checkpoint.write_bytes(checkpoint.read_bytes()[:500])
    assert refused("damaged")
    torch.save({"format": 1, "state": os.getcwd}, checkpoint)  # code is never unpickled
    assert refused("damaged")
    torch.save({"format": 99, "state": {}}, checkpoint)
    assert refused("format 99")
    checkpoint.unlink()
    assert refused("no checkpoint")


def test_runs_without_out_get_their_own_folders(tracewm):
    tracewm("train", "episodes=1")
    tracewm("train", "episodes=1")
    assert len(list(Path("runs").glob("*/results.csv"))) == 2


def test_an_out_that_looks_like_a_number_is_kept_as_typed(tracewm):
    tracewm("train", "episodes=1", "out=0.10")
    assert os.listdir() == ["0.10"]


def test_a_multirun_has_a_folder_a_job_and_extends(tracewm):
    for steps in (20, 40):
        assert (
            tracewm("train", "-m", "algo=td_lambda,n_step_td", f"steps={steps}", "out=run")[0] == 0
        )
    assert sorted(p.name for p in Path("run").glob("*=*")) == ["algo=n_step_td", "algo=td_lambda"]
    assert rows("run/algo=n_step_td/results.csv")[0]["steps"] == "40"
    assert "run/algo=td_lambda" in tracewm("eval", "run=run")[2]


def test_eval_scores_the_checkpoint(tracewm):
    tracewm(*QUICK, "algo=sarsa_lambda", "seeds=2", "episodes=30", "algo.gamma=0.9")
    status, out, _ = tracewm("eval", "run=run", "episodes=4", "greedy=true")
    assert status == 0
    assert "return" in out
    assert [row["return"] for row in rows("run/eval.csv")] == ["1.0", "1.0"]
    assert "Did you mean episodes?" in tracewm("eval", "run=run", "episode=4")[2]


def test_a_users_config_dir_adds_options(tracewm):
    Path("mine/env").mkdir(parents=True)
    Path("mine/env/short.yaml").write_text("_target_: rltrace.envs.RandomWalk\nstates: 1\n")
    assert tracewm("train", "--config-dir", "mine", "env=short", "out=run")[0] == 0
    assert rows("run/results.csv")[0]["steps"] == "10"
    Path("mine/env/short.yaml").write_text("states: [1\n")
    assert 'short.yaml", line 1' in tracewm("train", "--config-dir", "mine", "env=short")[2]


@pytest.mark.parametrize(
    "arguments",
    [
        ["list"],
        ["--help"],
        ["train", "--help"],
        ["eval", "--help"],
        ["collect", "--help"],
        ["train", "--cfg", "job"],
    ],
)
def test_light_commands_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "causalwm.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage" in done.stdout or "episodes" in done.stdout or "td_lambda" in done.stdout
    assert " torch\n" not in done.stderr


def test_the_version_is_the_installed_one(tracewm):
    assert tracewm("--version")[:2] == (0, version("tracewm") + "\n")


def test_sigterm_saves_and_the_run_goes_on(tracewm, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "show", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
        status, _, err = tracewm(*QUICK, "steps=600")
        tracewm("train", "-m", "seed=0,1", "out=sweep")
    assert [p.name for p in Path("sweep").glob("*=*")] == ["seed=0"]  # the sweep stopped too
    assert status == 128 + signal.SIGTERM
    assert "out=run" in err
    assert "unfinished: 256 of 600" in tracewm("eval", "run=run")[1]
    assert "Resuming" in tracewm(*QUICK, "steps=600")[2]
    assert rows("run/results.csv")[0]["steps"] == "600"
