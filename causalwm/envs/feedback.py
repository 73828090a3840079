"""Linear tasks whose logging policy is a controller (Chen et al. 2023, arXiv:2206.04890).

The policy acts most where the outcome is lowest, so in the log a larger action goes with a smaller
outcome. Only its exploration shows the action's own effect, to within 2/√(N·Var(a | s)).
"""

from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from causalwm.envs.task import Spread, Task, never
from rltrace.core.settings import Count
from rltrace.envs.base import Spec

TARGET, GAIN, NOISE = 62.5, 1 / 15, 2.0


class Feedback(Task):
    """A step pays −|y − 62.5|/62.5. Episodes start between 0 and 50."""

    rows: ClassVar = 200_000
    reach: ClassVar = 1.0
    max_steps: Count = 50

    @property
    def draws(self) -> int:
        return 2

    @property
    def shocks(self) -> int:
        return 1

    def start(self, uniform: Tensor) -> Tensor:
        return 50 * uniform[..., :1] + torch.special.ndtri(uniform[..., 1:])

    def _spec(self, parents: dict[str, tuple[str, ...]]) -> Spec:
        spaces = Box(-np.inf, np.inf, (len(parents),)), Box(-4, 7, (1,))
        spec = Spec(*spaces, self.max_steps, gamma=0.95, episode_steps=self.max_steps)
        return spec._replace(parents=parents, state_names=tuple(parents), action_names=("a",))


class Ball(Feedback):
    """y′ ~ N(y + a, 2²), logged under a ~ N((target − y)/15, exploration²). The slope is 1."""

    target: float = TARGET
    exploration: Spread = 0.05

    def spec(self) -> Spec:
        return self._spec({"y": ("y", "a")})

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return state + action, _pay(state[..., 0]), never(state)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        return state + NOISE * normal

    def behave(self, state: Tensor, uniform: Tensor) -> Tensor:
        normal = torch.special.ndtri(uniform[:, 0])
        return GAIN * (self.target - state[:, 0]) + self.exploration * normal

    def slope_limit(self, rows: int) -> float:
        return NOISE / (self.exploration * rows**0.5)


class Flip(Ball):
    """y′ ~ N(y + 2(62.5 − y)/15 − a, 2²). Its log looks like the ball's, and its slope is −1."""

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return super().move(state, 2 * GAIN * (TARGET - state) - action)


class GNFC(Feedback):
    """General negative feedback control. With m the mean of `dimensions` variables z:

        y ~ N(m + a, 2²)      z′ = z − m + y      h′ = h + y

    It is logged under a = (62.5 − m)/15, to which each step adds U(−e, e) with probability p.
    """

    e: Spread = 0.2
    p: Spread = 0.2
    dimensions: Count = 1

    @property
    def draws(self) -> int:
        return 1 + self.dimensions

    def spec(self) -> Spec:
        z = [f"z{i}" for i in range(self.dimensions)]
        return self._spec({n: (n, "a") for n in z} | {"h": (*z, "h", "a")})

    def start(self, uniform: Tensor) -> Tensor:
        return torch.nn.functional.pad(super().start(uniform), (0, 1))

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        m = state[..., :-1].mean(-1, keepdim=True)
        after = torch.cat([state[..., :-1], state[..., -1:] + m], -1) + action
        return after, _pay(m[..., 0]), never(state)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        return state + NOISE * normal

    def behave(self, state: Tensor, uniform: Tensor) -> Tensor:
        nudge = torch.where(uniform[:, 0] < self.p, self.e * (2 * uniform[:, 1] - 1), 0)
        return GAIN * (TARGET - state[:, :-1].mean(1)) + nudge

    def slope_limit(self, rows: int) -> float:
        return NOISE / (self.e * (rows * self.p / 3) ** 0.5)


def _pay(y: Tensor) -> Tensor:
    return -(y / TARGET - 1).abs()
