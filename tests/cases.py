"""A tiny job for every algorithm, and how to compare two runs of one."""

import copy
from functools import cache, reduce
from pathlib import Path

import pytest
import torch
from helpers import LATENT, finish
from hydra import compose, initialize_config_module
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from causalwm.cli.overrides import plain
from rltrace.core.errors import UserError
from rltrace.core.job import Job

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


def composed(*overrides):
    return copy.deepcopy(_composed(overrides))


@cache
def _composed(overrides):
    with initialize_config_module("causalwm.configs"):
        return plain(compose("train", list(overrides)))


def job_for(case, *overrides, lr=(0.001, 0.003)):
    """Two step sizes × two seeds, for long enough to need several rounds and episodes."""
    common = ["steps=67", "seeds=2", "device=cpu", "compile=tape"]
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
