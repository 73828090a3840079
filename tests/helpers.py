"""Shared by the tests: running a job without a folder, and small Gymnasium environments."""

from ctypes.util import find_library

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import strategies as st
from matplotlib.figure import Figure

from rltrace.core import accelerate, figures, scan
from rltrace.core.job import Job
from rltrace.online import loop, scores

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
ROUND = 2  # bursts of 16 steps between checkpoints, so that a short run has several
EXACT = {"rtol": 0, "atol": 1e-10}
needs_egl = pytest.mark.skipif(not find_library("EGL"), reason="no EGL library")
LATENT = {"latent": [2, 1, 1, 2], "memory": 2, "hidden": 4, "policy_hidden": [4], "blobs": 2}
LATENT |= {"warmup": 20, "pretrain": 4, "restarts": 1, "envs": 2, "buffer": 50, "eval_episodes": 1}
LATENT |= {"batch": 3, "length": 2, "horizon": 2, "starts": 4, "mi_start": 2}  # a tiny world model
fractions, seeds = st.floats(0, 1), st.integers(0, 10**6)


def randn(seed, *shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def build(algo, env, **keys):
    job = Job(algo=algo, env=env, **{"device": "cpu", "compile": "tape", **keys}).resolve()
    return job.algo.build(job)


def finish(algorithm):
    for stage in algorithm.stages:
        stage.prepare()
        while stage.progress() < stage.total:
            stage.advance()
    return algorithm


def run(algo, env, **keys):
    return finish(build(algo, env, **keys))


def without_inductor(monkeypatch):
    """Compiled steps run their traced graphs as they are, which takes no compiling."""
    monkeypatch.setattr("torch._inductor.standalone_compile", lambda graph, *_, **__: graph)
    monkeypatch.setattr(accelerate, "on_cpu", torch.no_grad())
    monkeypatch.setattr(scan, "_CELLS", {})


def transitions(training):
    """Train, and return the first member's transitions."""
    steps, learn = [], training.agent.learn

    def spy(t, step):
        steps.extend([type(t)(*(x[0].clone() for x in t))] if t.active[0] else [])
        return learn(t, step)

    training.agent.learn = spy
    finish(training)
    return steps


def shorten_rounds(patch):
    patch.setattr(loop, "BURSTS", ROUND)
    patch.setattr(scores, "POINTS", 64)  # so that a short run's curves merge their points
    without_rendering(patch, lambda path: True)


def without_rendering(patch, chosen):
    """Those figures are made but saved blank: rendering would take longer than a tiny run."""
    save, blank = figures.save, Figure((0.1, 0.1))
    patch.setattr(figures, "save", lambda f, path: save(blank if chosen(path) else f, path))


class OneState(gymnasium.Env):
    """Pays 1 at every step, and terminates only if `ends_after` says so."""

    observation_space, action_space = Discrete(1), Discrete(1)

    def __init__(self, ends_after=None, reward=1.0):
        self.ends_after, self.reward = ends_after, reward

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.reward, self.time == self.ends_after, False, {}


class Corridor(gymnasium.Env):
    """States 0, 1, 2, … whatever the action. Leaving state 0 pays 1."""

    observation_space, action_space = Discrete(4), Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += 1
        return self.state, float(self.state == 1), self.state == 3, False, {}


class Target(gymnasium.Env):
    """One step, which pays more the closer the action is to 0.5."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.zeros(1, np.float32), -abs(float(action[0]) - 0.5), True, False, {}


class Cue(gymnasium.Env):
    """Shows ±1, then 0, then 2. The second action pays 1 if it is the cue's: 0 for −1."""

    observation_space, action_space = Box(-1, 2, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(2), 0
        return np.array([2 * self.cue - 1], np.float32), {}

    def step(self, action):
        self.time, last = self.time + 1, self.time == 1
        return np.array([2 * last], np.float32), float(last and action == self.cue), last, False, {}


class Unrepeatable(gymnasium.Env):
    """Ignores its seed, as a real device would."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.random.default_rng().random(1, np.float32), {}

    def step(self, action):
        return self.reset()[0], 1.0, False, False, {}


for _env in (OneState, Corridor, Target, Cue, Unrepeatable):
    gymnasium.register(f"{_env.__name__}-v0", _env)
