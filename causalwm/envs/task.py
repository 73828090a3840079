"""An environment that comes with a biased logging policy, and knows its true response."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

import torch
from gymnasium.spaces import Box
from pydantic import Field
from torch import Tensor

from rltrace.core.population import Population
from rltrace.envs.logged import Log
from rltrace.envs.tensor import TensorEnvironment
from rltrace.online.recording import as_log

Spread = Annotated[float, Field(gt=0, le=1)]  # of a logging policy's exploration


class Task(TensorEnvironment):
    """It has one action, and `move` gives exact conditional means, which only scores may use."""

    rows: ClassVar[int]  # in its usual log
    reach: ClassVar[float]  # how far from the logged action its what-ifs go
    outcome: ClassVar[int] = 0  # the column of (s′, r) that they ask about
    reward_noise: ClassVar[float] = 0.0  # in its logs

    @abstractmethod
    def behave(self, state: Tensor, uniform: Tensor) -> Tensor:
        """The logging policy's actions, (N,), from uniform numbers (N, 2)."""

    def slope_limit(self, rows: int) -> float | None:
        """The standard error that no unbiased estimate of the slope can beat, if it is known."""
        return None

    def bounded(self, action: Tensor) -> Tensor:
        space = self.spec().actions
        assert isinstance(space, Box)
        return action.clamp(float(space.low[0]), float(space.high[0]))

    def response(self, state: Tensor, action: Tensor) -> Tensor:
        """The outcome's true mean, (N,)."""
        next_state, reward, _ = self.move(state, action)
        return torch.cat([next_state, reward[:, None]], 1)[:, self.outcome]

    def log(self, purpose: str, seed: int, size: int, offset: float = 0.0) -> Log:
        """`size` steps of the logging policy, whose actions gain `offset` times the reach."""
        population, episodes = (
            Population([seed], dtype=torch.float64),
            math.ceil(size / self.max_steps),
        )
        state, steps = (
            self.start(population.uniform(f"{purpose}.start", episodes, self.draws)[0]),
            [],
        )
        for t in range(self.max_steps):
            uniform = population.uniform(f"{purpose}.{t}", episodes, 3 + self.shocks)[0]
            normal = torch.special.ndtri(uniform[:, 2:])
            action = self.bounded(self.behave(state, uniform[:, :2]) + offset * self.reach)[:, None]
            after, reward, terminated = self.move(state, action)
            after, reward = (
                self.disturb(after, normal[:, 1:]),
                reward + self.reward_noise * normal[:, 0],
            )
            numbers = (x.float() for x in (state, action, reward, after))
            steps.append((*numbers, terminated, terminated | (t + 1 == self.max_steps)))
            state = after
        columns = (torch.stack(x, 1).flatten(0, 1)[:size] for x in zip(*steps, strict=True))
        return as_log(self.spec(), list(columns))


def never(state: Tensor) -> Tensor:
    return torch.zeros_like(state[..., 0], dtype=torch.bool)
