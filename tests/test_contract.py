"""What every algorithm config promises. A new file in configs/algo is tested with no edit here,
provided that it can act in one of `TASKS`."""

import multiprocessing
import os
import random
import signal
from functools import reduce
from pathlib import Path

import pytest
import torch
from helpers import DEVICES, LATENT, ROUND, finish, train_until_killed, without_inductor
from hydra import compose, initialize_config_module
from matplotlib.figure import Figure
from omegaconf import OmegaConf
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from causalwm.cli.list import options
from rltrace.core import figures, runner
from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.settings import from_target
from rltrace.online import loop

LOG = ["env.states=1", "env.actions=1", "env.proxies=1", "dataset=random", "dataset.size=70"]
TASKS = [
    ["env=random_walk", "env.states=7", "env.max_steps=12"],
    ["env=pendulum"],
    ["env=random_system", *LOG],
]
CHEETAH = ["algo=stream_ac", "env=dmc", "env.id=cheetah-run"]
EXTRA = {
    "mujoco": ["algo=stream_ac", "env=gym", "env.id=Hopper-v5"],
    "tiles": ["algo=sarsa_lambda", "env=mountain_car", "env.max_steps=40", "algo.trace=clearing"],
    "stored steps in gym": ["algo=n_step_sarsa", "env=gym", "env.id=CartPole-v1"],
    "logged": ["algo=n_step_td", "env=cartpole", "dataset=random", "dataset.size=70"],
    "images": ["algo=stream_q", "env=minatar", "env.id=breakout", "algo.optimizer=obgd"],
    "dm_control": [
        *CHEETAH,
        "env.max_steps=40",
        "algo.optimizer=adaptive_obgd",
        "algo.decay_steps=70",
    ],
    "ifactor": ["algo=ifactor", "env=pendulum", "env.max_steps=7"],
    "dreamer": [  # offline, from pictures, with discrete actions
        "algo=dreamer",
        "env=minatar",
        "env.id=breakout",
        "env.max_steps=7",
        *LOG[3:],
        "algo.patch=2",
        "algo.channels=[2,2]",
    ],
    "pendulum": [
        "algo=stream_ac",
        "env=pendulum",
        "env.max_steps=40",
        "algo.optimizer=intentional",
    ],
}
SMALL = {  # for each config that has the key
    "algo.explore_steps": 60,  # or it would follow each test's budget
    "algo.warmup": 20,
    "algo.buffer": 50,
    "algo.batch": 8,
    "algo.graph.rows": 40,
    "algo.graph.steps": 20,
    "algo.model.steps": 12,
    "algo.model.hidden": [],
    "algo.model.batch": 8,
    "algo.model.ensemble": 3,
    "algo.model.every": 25,
    "algo.model.rollouts": 10,
    "algo.model.horizon": 3,
    "algo.model.discriminator": [],
    "algo.policy.hidden": [8],
    "algo.policy.batch": 20,
    "algo.policy.every": 25,
    "algo.policy.rounds": 2,
    "algo.policy.rollouts": 10,
    "algo.policy.horizon": 3,
    "algo.policy.eval_rounds": 2,
}
SMALL_LATENT = {f"algo.{key}": x for key, x in LATENT.items()} | {
    "algo.envs": 5,
    "algo.restarts": 2,
}
WIRED_OTHERWISE = ["denoised", "ifactor_no_mi"]  # the same code as ifactor
CASES = [name for name in options("algo") | EXTRA if name not in WIRED_OTHERWISE]
THROUGH_INDUCTOR = ["td_lambda", "tiles", "mujoco", "sac"]  # each takes 5 to 100 s
KILLED_OFTEN = [
    "td_lambda",
    "stream_ac",
    "focus",
    "ifactor",
]  # the runner's part is the same for all
if os.environ.get("THOROUGH"):
    THROUGH_INDUCTOR = KILLED_OFTEN = CASES
cases = pytest.mark.parametrize("case", CASES)
devices = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(loop, "BURSTS", ROUND)
    save = figures.save  # rendering would take longer than these runs
    monkeypatch.setattr(figures, "save", lambda _, path: save(Figure((0.1, 0.1)), path))


def composed(*overrides):
    with initialize_config_module("causalwm.configs"):
        config = OmegaConf.to_container(compose("train", list(overrides)))
    del config["out"]
    return config


def job_for(case, *overrides, lr=(0.001, 0.003)):
    """Two step sizes × two seeds, for long enough to need several rounds and episodes."""
    common = ["steps=90", "seeds=2", "device=cpu", "compile=false"]
    for task in [EXTRA[case]] if case in EXTRA else [[f"algo={case}", *task] for task in TASKS]:
        try:
            config = composed(*task, *common, *overrides)
            rates = dict.fromkeys(["algo.lr", "algo.policy.lr", "algo.model.model_lr"], lr)
            small = SMALL_LATENT if "latent" in config["algo"] else SMALL
            for path, value in (small | rates).items():
                *parents, key = path.split(".")
                if key in (keys := reduce(lambda x, name: x.get(name) or {}, parents, config)):
                    keys[key] = value
            if {"sparsity", "buffer"} & set(config["algo"]) and small is SMALL and case != "mujoco":
                config["algo"]["hidden"] = [8]  # one layer compiles sooner
            return Job.from_config(config).resolve()
        except UserError:
            continue
    pytest.fail(f"add a task that {case} can act in")


def trained(job):
    return finish(job.algo.build(job))


def assert_same(first, second, tolerance=0):
    def tensors(state):
        return {k: x for k, x in state.items() if isinstance(x, torch.Tensor)}

    close = {"rtol": tolerance, "atol": tolerance, "equal_nan": True, "check_device": False}
    torch.testing.assert_close(tensors(first), tensors(second), **close)


@pytest.mark.parametrize("name", options("algo"))
def test_a_config_repeats_its_class_defaults(name):
    settings = from_target(composed(f"algo={name}")["algo"], "")
    assert settings == type(settings)()


@cases
@devices
def test_same_seed_same_result(case, device):
    first, again, other = (
        trained(job_for(case, f"device={device}", f"seed={s}")) for s in (0, 0, 5)
    )
    assert_same(first.state_dict(), again.state_dict())
    with pytest.raises(AssertionError):
        assert_same(first.results(), other.results())


@cases
@devices
def test_compiled_agrees_with_eager(case, device, monkeypatch):
    if device == "cpu" and case not in THROUGH_INDUCTOR:
        without_inductor(monkeypatch)
    eager = trained(job_for(case, "dtype=float64"))
    compiled = trained(job_for(case, "dtype=float64", f"device={device}", "compile=true"))
    assert compiled.compiled
    assert_same(compiled.results(), eager.results(), 1e-6)
    assert_same(dict(compiled.named_parameters()), dict(eager.named_parameters()), 1e-6)


@cases
@devices
def test_a_member_agrees_with_its_solo_run(case, device):
    common = "dtype=float64", f"device={device}"
    together = trained(job_for(case, *common))
    alone = trained(job_for(case, *common, "seed=1", "seeds=1", lr=0.003))
    assert_same({k: x[3:] for k, x in together.results().items()}, alone.results(), 1e-8)


@cases
def test_a_step_makes_every_tensor_on_its_populations_device(case):
    """One made on the default device would land on `meta` here, and on the CPU in a CUDA run."""
    job = job_for(case, "steps=25")
    algorithm = job.algo.build(job)
    with torch.device("meta"):
        results = finish(algorithm).results()
        curves = algorithm.stages[-1].curves()[1]
    assert {x.device.type for x in (*results.values(), *curves.values())} == {"cpu"}
    assert_same(results, trained(job).results())


def events(folder):
    """Every scalar in the event files, in order, with any repeats."""
    return [
        (file.parent.name, value.tag, event.step, value.simple_value)
        for file in sorted(Path(folder).rglob("events.out.*"))
        for event in LegacyEventFileLoader(str(file)).Load()
        for value in event.summary.value
    ]


def assert_same_run(first, second):
    assert (first / "results.csv").read_bytes() == (second / "results.csv").read_bytes()
    assert_same(*(torch.load(folder / "checkpoint.pt")["state"] for folder in (first, second)))
    points = events(first)
    assert points == events(second)
    assert len({point[:3] for point in points}) == len(points) > 20


@pytest.mark.parametrize(
    ("case", "compiled"), [*((case, False) for case in CASES), ("mujoco", True)]
)
def test_a_killed_run_ends_as_the_unbroken_one(case, compiled, tmp_path):
    job = job_for(case, *(["compile=true", "dtype=float64"] if compiled else []))
    runner.train(job, tmp_path / "unbroken")

    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["helpers", "causalwm.algorithms", "torch._dynamo", "minatar.gym"]
    )
    chance = random.Random(case)
    attempts = [
        (0, (None, chance.randrange(3000))),  # anywhere near the start
        (0, ("advance", 1)),  # after a checkpoint in mid-episode
        (1000, ("advance", 1)),  # with TensorBoard ahead of the checkpoint
        (0, ("fsync", 1)),  # while writing a checkpoint
        (0, ("add_results", 0)),  # while reporting
    ]
    for seconds, moment in attempts if case in KILLED_OFTEN and not compiled else attempts[1:2]:
        config = {**job.to_config(), "checkpoint_seconds": seconds}
        child = processes.Process(
            target=train_until_killed, args=(config, tmp_path / "killed", moment)
        )
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL, moment
    runner.train(job, tmp_path / "killed")
    assert_same_run(tmp_path / "unbroken", tmp_path / "killed")


@cases
def test_an_extended_run_ends_as_the_longer_one(case, tmp_path):
    longer = job_for(case, "steps=140")  # past 128, the points of its curves merge
    runner.train(longer, tmp_path / "whole")
    runner.train(job_for(case, "steps=41"), tmp_path / "extended")
    run = runner.train(longer, tmp_path / "extended")
    assert_same_run(tmp_path / "whole", tmp_path / "extended")

    loaded = runner.load(tmp_path / "extended", device="cpu")
    if case != "galileo":  # which has no policy
        assert_same(loaded.evaluate(2).metrics, run.evaluate(2).metrics)
    assert_same(loaded.results.metrics, run.results.metrics)  # evaluating changed nothing


@pytest.mark.parametrize("case", ["mujoco", "tiles"])
def test_device_and_compile_may_change_on_resuming(case, tmp_path):
    whole = trained(job_for(case, "dtype=float64"))
    runner.train(job_for(case, "dtype=float64", "steps=40"), tmp_path)
    rest = job_for(case, "dtype=float64", f"device={DEVICES[-1]}", "compile=true")
    resumed = runner.train(rest, tmp_path)
    assert_same(resumed.results.metrics, whole.results(), 1e-6)
