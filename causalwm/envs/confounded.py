"""Nonlinear tasks of our own, whose logging policies react to the state."""

from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from causalwm.envs.task import Spread, Task, never
from rltrace.core.settings import Count
from rltrace.envs.base import Spec


class Confounded(Task):
    """A level y, and a context c that stays as it is. The effect is curved, and depends on both:

        y′ ~ N(0.6y + sin 2y + (1 + 0.6·sin(y + c))·(a − 0.15a²), 0.5²)

    It is logged under a ~ N(1.5·tanh(c − y) + 0.5·sin 2c, exploration²). A step pays −y².
    """

    rows: ClassVar = 50_000
    reach: ClassVar = 1.0
    exploration: Spread = 0.1
    max_steps: Count = 20

    @property
    def draws(self) -> int:
        return 2

    @property
    def shocks(self) -> int:
        return 1

    def spec(self) -> Spec:
        parents = {"y": ("y", "c", "a"), "c": ("c",)}
        spaces = Box(-np.inf, np.inf, (2,)), Box(-3.5, 3.5, (1,))
        spec = Spec(*spaces, self.max_steps, gamma=0.9, episode_steps=self.max_steps)
        return spec._replace(parents=parents, state_names=tuple(parents), action_names=("a",))

    def start(self, uniform: Tensor) -> Tensor:
        return 4 * uniform - 2

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (y, c), a = state.unbind(-1), action[..., 0]
        after = 0.6 * y + (2 * y).sin() + (1 + 0.6 * (y + c).sin()) * (a - 0.15 * a.square())
        return torch.stack([after, c], -1), -y.square(), never(state)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        return state + torch.nn.functional.pad(0.5 * normal, (0, 1))

    def behave(self, state: Tensor, uniform: Tensor) -> Tensor:
        (y, c), normal = state.unbind(-1), torch.special.ndtri(uniform[:, 0])
        return 1.5 * (c - y).tanh() + 0.5 * (2 * c).sin() + self.exploration * normal


class Allowance(Task):
    """A day of deliveries in a district. An allowance a raises the share of orders accepted:

        accepted′ ~ N(σ(1.2 − 3·demand − 1.5·rain + (0.2 + 3·keenness)·(1 − e^(−a))), 0.05²)
        demand′ ~ N(0.7·demand + 0.2·(0.6 − accepted), 0.15²)

    The log pays most when couriers are short, so there a larger allowance goes with fewer orders
    accepted. Rain and the couriers' keenness last the day. A step pays accepted − 0.3a.
    """

    rows: ClassVar = 20_000
    reach: ClassVar = 0.2
    exploration: Spread = 0.03
    max_steps: Count = 8

    @property
    def draws(self) -> int:
        return 4

    @property
    def shocks(self) -> int:
        return 2

    def spec(self) -> Spec:
        parents = {
            "accepted": ("demand", "rain", "keenness", "allowance"),
            "demand": ("accepted", "demand"),
            "rain": ("rain",),
            "keenness": ("keenness",),
        }
        spaces = Box(-np.inf, np.inf, (4,)), Box(0, 1.5, (1,))
        spec = Spec(*spaces, self.max_steps, gamma=0.9, episode_steps=self.max_steps)
        return spec._replace(
            parents=parents, state_names=tuple(parents), action_names=("allowance",)
        )

    def start(self, uniform: Tensor) -> Tensor:
        accepted, demand, rain, keenness = uniform.unbind(-1)
        return torch.stack([0.4 + accepted / 2, 0.8 * demand - 0.4, rain, keenness], -1)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (accepted, demand, rain, keenness), a = state.unbind(-1), action[..., 0]
        odds = 1.2 - 3 * demand - 1.5 * rain - (0.2 + 3 * keenness) * (-a).expm1()
        after = odds.sigmoid(), 0.7 * demand + 0.2 * (0.6 - accepted), rain, keenness
        return torch.stack(after, -1), accepted - 0.3 * a, never(state)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        noise = torch.cat([0.05 * normal[..., :1], 0.15 * normal[..., 1:]], -1)
        return state + torch.nn.functional.pad(noise, (0, 2))

    def behave(self, state: Tensor, uniform: Tensor) -> Tensor:
        (_, demand, rain, _), normal = state.unbind(-1), torch.special.ndtri(uniform[:, 0])
        return (4 * demand + 2 * rain - 1.2).sigmoid() + self.exploration * normal
