"""Tasks of the DeepMind Control Suite (Tassa et al. 2018, arXiv:1801.00690), from states."""

import logging
import math
import os
import sys
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from rltrace.core.errors import UserError, choose, not_installed

log = logging.getLogger(__name__)


def no_rendering(key: str, error: Exception) -> UserError:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return UserError(
        f"{key}: rendering failed: {cause}\nMuJoCo without a display needs EGL (Debian: libegl1), "
        "or libosmesa6 with MUJOCO_GL=osmesa."
    )


def headless_gl() -> dict[str, str]:
    """The environment variable that rendering needs here, if the user has not chosen."""
    headless = sys.platform == "linux" and not any(map(os.environ.get, ["DISPLAY", "MUJOCO_GL"]))
    return {"MUJOCO_GL": "egl"} if headless else {}


def log_mujoco_warnings() -> None:
    """Or MuJoCo writes them to a file in the current folder, with one about every cheetah."""
    import mujoco

    mujoco.set_mju_user_warning(
        lambda text: log.log(logging.DEBUG if "settotalmass" in text else logging.WARNING, text)
    )


class Suite(gymnasium.Env):
    """`name` is domain-task. A step holds its action for `repeat` frames, and sums the rewards."""

    def __init__(self, name: str, repeat: int, render_mode: str | None = None) -> None:
        try:  # dm_control looks for a GL library as it loads, and never draws here
            with patch.dict(os.environ, MUJOCO_GL="disable"):
                from dm_control import suite
        except ModuleNotFoundError:
            raise not_installed("env=dmc", "--no-deps dm-control") from None
        self.domain, task = choose("env.id", name, map("-".join, suite.ALL_TASKS)).split("-")
        keys = {"time_limit": math.inf, "random": 0}  # the seed fixes a model that is drawn
        log_mujoco_warnings()
        self.env = env = suite.load(self.domain, task, keys)
        env.physics._make_rendering_contexts = lambda: None  # quadruped-escape asks at each reset
        self.repeat, self.render_mode = repeat, render_mode
        self.renderer: Any = None
        fps = 1 / (env.control_timestep() * repeat)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps}
        size = sum(math.prod(part.shape) for part in env.observation_spec().values())
        self.observation_space = Box(-np.inf, np.inf, (size,), np.float64)
        limits = env.action_spec()
        self.action_space = Box(limits.minimum, limits.maximum, limits.shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self.env.task.random.seed(seed)
        return self.observe(self.begin()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        reward = 0.0
        for _ in range(self.repeat):
            reward += (outcome := self.frame(action)).reward
            if outcome.last():
                break
        return self.observe(outcome), reward, outcome.last(), False, {}

    def begin(self) -> Any:
        return self.env.reset()

    def frame(self, action: Any) -> Any:
        return self.env.step(action)

    def observe(self, outcome: Any) -> np.ndarray:
        return np.concatenate(list(outcome.observation.values()), axis=None)

    def render(self) -> Any:
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        model, data = self.env.physics.model.ptr, self.env.physics.data.ptr
        self.renderer = self.renderer or MujocoRenderer(model, data, None, 480, 360, camera_id=0)
        return self.renderer.render("rgb_array")

    def close(self) -> None:
        if self.renderer:
            self.renderer.close()
            self.renderer = None
