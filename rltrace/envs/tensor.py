"""Environments written as tensor functions, which compile into the agent's step."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.population import Population, assign
from rltrace.core.settings import Count
from rltrace.envs.base import Batch, Camera, Environment

Painter = tuple[Callable[[np.ndarray], Any], float]  # draws a state; frames a second


class TensorEnvironment(Environment):
    """Dynamics from a random start; the observation is the whole state, unless it is `hidden`."""

    max_steps: Count
    hidden: ClassVar[bool] = False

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

    def step(self, state: Tensor, action: Tensor, normal: Tensor | None) -> tuple[Tensor, ...]:
        """`move`, and `disturb` if there are shocks."""
        state, reward, terminated = self.move(state, action)
        return state if normal is None else self.disturb(state, normal), reward, terminated

    def observe(self, state: Tensor) -> Tensor:
        """What the agent sees of a hidden state."""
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
        start = self._start(self.steps)
        self.hidden = nn.Buffer(start.clone()) if env.hidden else None
        self.obs.copy_(env.observe(start))

    @property
    def state(self) -> Tensor:
        return self.obs if self.hidden is None else self.hidden

    def _start(self, step: Tensor) -> Tensor:
        return self.env.start(self.noise.uniform(step))

    def camera(self, member: int) -> Camera:
        draw, fps = self.env.painter()
        return Camera(lambda: draw(self.state[member].cpu().numpy()), fps)

    def _outcome(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        normal = None if self.shocks is None else self.shocks.normal(self.steps)
        state, reward, terminated = self.env.step(self.state, self.action, normal)
        truncated, start = self.time + 1 >= self.env.max_steps, self._start(self.steps + 1)
        if self.hidden is not None:
            assign(self.hidden, self.active, start.where((terminated | truncated)[:, None], state))
        assign(self.time, self.active, torch.where(terminated | truncated, 0, self.time + 1))
        after, start = self.env.observe(state), self.env.observe(start)
        return reward.to(self.dtype), after, terminated, truncated, start


class AsGymnasium(gymnasium.Env):
    """One copy of a tensor environment behind the Gymnasium interface."""

    def __init__(self, env: TensorEnvironment) -> None:
        self.env = env
        self.observation_space, self.action_space = env.spec()[:2]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.state = self.env.start(torch.from_numpy(self.np_random.random((1, self.env.draws))))
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if isinstance(self.action_space, Discrete) and not self.action_space.contains(action):
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        normal = torch.from_numpy(self.np_random.standard_normal((1, self.env.shocks)))
        action = torch.as_tensor(action)[None]
        self.state, reward, terminated = self.env.step(self.state, action, normal)
        return self._observe(), float(reward), bool(terminated), False, {}

    def _observe(self) -> Any:
        return np.array(self.env.observe(self.state)[0].numpy(), self.observation_space.dtype)[()]


def register(cls: type[TensorEnvironment]) -> None:
    """Make `gymnasium.make("rltrace/<class name>-v0", **settings)` work."""

    def make(render_mode: None = None, **settings: Any) -> gymnasium.Env:
        if "max_steps" in settings:
            raise ValueError("max_steps: gymnasium.make calls this max_episode_steps")
        return AsGymnasium(cls(**settings))

    limit = cls.model_fields["max_steps"].default
    gymnasium.register(f"rltrace/{cls.__name__}-v0", make, max_episode_steps=limit)
