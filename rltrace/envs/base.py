"""What an environment offers: a description, and a batch with one copy for each member."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

from rltrace.core.population import Population, assign
from rltrace.core.settings import Settings


class Spec(NamedTuple):
    """A task's spaces, flat and counted from 0, and the settings that are usual for it."""

    observations: Box | Discrete
    actions: Box | Discrete
    max_steps: int | None
    gamma: float = 0.99
    epsilon: float = 0.1
    headline: str = "return"  # the metric that ranks policies
    episodes: int | None = None  # the default budget, if it is counted in episodes
    episode_steps: int = 200  # a rough length, to judge whether compiling pays
    image: tuple[int, ...] | None = None  # height, width and channels, before flattening
    target: tuple[float, ...] | None = None  # the policy to evaluate, if it is not uniform
    features: tuple[Tensor, Tensor] | None = None  # its own, (S, F), and their first weights (F,)
    parents: Mapping[str, Sequence[str]] | None = None  # true causes, by name, for scoring only
    state_names: tuple[str, ...] | None = None
    action_names: tuple[str, ...] | None = None


class Camera(NamedTuple):
    """Pictures of one member's environment."""

    frame: Callable[[], Any]  # (height, width, 3), bytes or floats from 0 to 1
    fps: float
    close: Callable[[], None] = lambda: None


class Transition(NamedTuple):
    """One step of every member. Where `active` is false nothing happened: ignore the rest."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    next_obs: Tensor  # at an episode's end, its last observation
    terminated: Tensor
    done: Tensor  # terminated, or out of time
    start_obs: Tensor  # where `done`, the next episode's first observation
    active: Tensor

    def discount(self, gamma: Tensor) -> Tensor:
        """γ′: 0 on termination, but not at a time limit."""
        return torch.where(self.terminated, 0, gamma)


class Environment(Settings):
    """An environment's settings."""

    @abstractmethod
    def spec(self) -> Spec: ...

    @abstractmethod
    def batch(self, population: Population, purpose: str = "train") -> "Batch":
        """Copies whose episodes are drawn from each member's seed and `purpose`."""


def zeros_in(space: Box | Discrete, population: Population, *shape: int) -> Tensor:
    """Room for (P, *shape) elements of a space."""
    if isinstance(space, Discrete):
        return population.zeros(*shape, dtype=torch.int32)
    return population.zeros(*shape, *space.shape)


class Batch(nn.Module):
    """P copies of an environment, each of which starts a new episode as soon as one ends.

    A step is `send`, then `simulate` if the simulator lives outside PyTorch, then `receive`.
    """

    simulate: Callable[[], None] | None = None
    episodes_lost = False  # set by loading a state whose open episodes cannot be restored

    def __init__(self, spec: Spec, population: Population) -> None:
        super().__init__()
        self.spec = spec
        self.obs = nn.Buffer(zeros_in(spec.observations, population))
        self.action = nn.Buffer(zeros_in(spec.actions, population))
        self.active = nn.Buffer(population.zeros(dtype=torch.bool))
        self.steps = nn.Buffer(population.zeros(dtype=torch.long))

    def send(self, action: Tensor, active: Tensor) -> None:
        """Choose the actions; only the `active` members will move."""
        self.action.copy_(action)
        self.active.copy_(active)

    def launch(self) -> None:
        """After `send`, let any worker processes begin the step, while the caller does more."""

    def receive(self) -> Transition:
        reward, next_obs, terminated, truncated, start_obs = self._outcome()
        obs, active = self.obs.clone(), self.active
        terminated, done = terminated & active, (terminated | truncated) & active
        assign(self.obs, active, next_obs)
        assign(self.obs, done, start_obs)
        self.steps.add_(active)
        return Transition(obs, self.action, reward, next_obs, terminated, done, start_obs, active)

    def camera(self, member: int) -> Camera:
        """Ask before the first step."""
        raise NotImplementedError

    def _outcome(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Reward, next observation, terminated, truncated, and the next episode's start."""
        raise NotImplementedError
