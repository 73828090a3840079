"""The DeepMind Control Suite, from states (Tassa et al. 2018, arXiv:1801.00690)."""

import math
import os
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from rltrace.core.errors import UserError, choose
from rltrace.core.settings import Count
from rltrace.envs.gym import Simulator, log_mujoco_warnings


class DMC(Simulator):
    """`id` is domain-task, such as cheetah-run. Observations are the task's, joined in order."""

    max_steps: Count | None = 1000

    def make(self, render_mode: str | None = None) -> gymnasium.Env:
        try:  # dm_control looks for a GL library as it loads, and states need none
            with patch.dict(os.environ, MUJOCO_GL=os.environ.get("MUJOCO_GL", "disable")):
                from dm_control import suite
        except ModuleNotFoundError:
            raise UserError("env=dmc: needs dm_control, on Python 3.12 or older.") from None
        domain, task = choose("env.id", self.id, map("-".join, suite.ALL_TASKS)).split("-")
        keys = {"time_limit": math.inf, "random": 0}  # the seed fixes a model that is drawn
        log_mujoco_warnings()
        env = suite.load(domain, task, keys)
        env.physics._make_rendering_contexts = lambda: None  # quadruped-escape asks at each reset
        return self.limited(Suite(env, render_mode))


class Suite(gymnasium.Env):
    """A task of the suite behind the Gymnasium interface."""

    def __init__(self, env: Any, render_mode: str | None) -> None:
        self.env, self.render_mode = env, render_mode
        self.renderer: Any = None
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / env.control_timestep()}
        size = sum(math.prod(part.shape) for part in env.observation_spec().values())
        self.observation_space = Box(-np.inf, np.inf, (size,), np.float64)
        limits = env.action_spec()
        self.action_space = Box(limits.minimum, limits.maximum, limits.shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self.env.task.random.seed(seed)
        return _joined(self.env.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        outcome = self.env.step(action)
        return _joined(outcome), outcome.reward, outcome.last(), False, {}

    def render(self) -> Any:
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        model, data = self.env.physics.model.ptr, self.env.physics.data.ptr
        self.renderer = self.renderer or MujocoRenderer(model, data, None, 480, 360, camera_id=0)
        return self.renderer.render("rgb_array")

    def close(self) -> None:
        if self.renderer:
            self.renderer.close()


def _joined(outcome: Any) -> np.ndarray:
    return np.concatenate(list(outcome.observation.values()), axis=None)
