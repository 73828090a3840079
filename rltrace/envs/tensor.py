"""Environments written as tensor functions, which compile into the agent's step."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.population import Population, assign
from rltrace.core.settings import Count
from rltrace.envs.base import Batch, Camera, Environment, zeros_in

Painter = tuple[Callable[[np.ndarray], Any], float]  # draws a state; frames a second


class TensorEnvironment(Environment):
    """Dynamics from a random start; the observation is the whole state."""

    max_steps: Count

    @property
    def draws(self) -> int:
        """How many random numbers `start` takes."""
        return 1

    @property
    def shocks(self) -> int:
        """How many `disturb` takes; none if the dynamics are deterministic."""
        return 0

    @abstractmethod
    def start(self, uniform: Tensor) -> Tensor:
        """First states, from uniform numbers, (P, draws)."""

    @abstractmethod
    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Next state, reward (P,) and terminated (P,)."""

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        """Add process noise to a next state, from standard normal numbers, (P, shocks)."""
        return state

    def painter(self) -> Painter:
        raise UserError(f"video: {type(self).__name__} has no picture.")

    def batch(self, population: Population, purpose: str = "train") -> Batch:
        return TensorBatch(self, population, purpose)


def gymnasiums_painter(name: str, convert: Callable[[np.ndarray], Any] = np.asarray) -> Painter:
    """Draw with Gymnasium's twin of an environment, whose state is `convert(state)`."""
    twin: Any = gymnasium.make(name, render_mode="rgb_array").unwrapped
    twin.reset()

    def draw(state: np.ndarray) -> Any:
        twin.state = convert(state)
        return twin.render()

    return draw, twin.metadata["render_fps"]


class TensorBatch(Batch):
    def __init__(self, env: TensorEnvironment, population: Population, purpose: str) -> None:
        super().__init__(env.spec(), population)
        self.env, self.dtype = env, population.dtype
        self.noise = population.noise(f"{purpose}.start", env.draws)
        self.shocks = population.noise(f"{purpose}.move", env.shocks) if env.shocks else None
        self.time = nn.Buffer(population.zeros(dtype=torch.long))
        self.obs.copy_(self._start(self.steps))

    def _start(self, step: Tensor) -> Tensor:
        return self.env.start(self.noise.uniform(step))

    def camera(self, member: int) -> Camera:
        draw, fps = self.env.painter()
        return Camera(lambda: draw(self.obs[member].cpu().numpy()), fps)

    def _outcome(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        state, reward, terminated = self.env.move(self.obs, self.action)
        if self.shocks is not None:
            state = self.env.disturb(state, self.shocks.normal(self.steps))
        truncated = self.time + 1 >= self.env.max_steps
        assign(self.time, self.active, torch.where(terminated | truncated, 0, self.time + 1))
        return reward.to(self.dtype), state, terminated, truncated, self._start(self.steps + 1)


class AsGymnasium(gymnasium.Env):
    """One copy of a tensor environment behind the Gymnasium interface."""

    def __init__(self, env: TensorEnvironment) -> None:
        self.env = env
        self.observation_space, self.action_space = env.spec()[:2]
        self.state = zeros_in(self.observation_space, Population([0], dtype=torch.float64))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.state.copy_(
            self.env.start(torch.from_numpy(self.np_random.random((1, self.env.draws))))
        )
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if isinstance(self.action_space, Discrete) and not self.action_space.contains(action):
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        self.state, reward, terminated = self.env.move(self.state, torch.as_tensor(action)[None])
        normal = torch.from_numpy(self.np_random.standard_normal((1, self.env.shocks)))
        self.state = self.env.disturb(self.state, normal)
        return self._observe(), float(reward), bool(terminated), False, {}

    def _observe(self) -> Any:
        return np.array(self.state[0].numpy(), self.observation_space.dtype)[()]


def register(cls: type[TensorEnvironment]) -> None:
    """Make `gymnasium.make("rltrace/<class name>-v0", **settings)` work."""

    def make(render_mode: None = None, **settings: Any) -> gymnasium.Env:
        if "max_steps" in settings:
            raise ValueError("max_steps: gymnasium.make calls this max_episode_steps")
        return AsGymnasium(cls(**settings))

    limit = cls.model_fields["max_steps"].default
    gymnasium.register(f"rltrace/{cls.__name__}-v0", make, max_episode_steps=limit)
