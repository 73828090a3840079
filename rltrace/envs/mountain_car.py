"""Mountain car (Sutton and Barto 2018, example 10.1)."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rltrace.core.settings import Count
from rltrace.envs.base import Spec
from rltrace.envs.tensor import Painter, TensorEnvironment, gymnasiums_painter

WALL, GOAL, TOP_SPEED = -1.2, 0.5, 0.07


class MountainCar(TensorEnvironment):
    """v ← v + 0.001a − 0.0025 cos 3x;  x ← x + v. Actions 0, 1, 2 are a = −1, 0, 1.

    Every step pays −1, so zero initial values are optimistic and a greedy policy explores.
    """

    max_steps: Count = 5000

    def spec(self) -> Spec:
        low, high = np.array([[WALL, -TOP_SPEED], [GOAL, TOP_SPEED]], np.float32)
        return Spec(
            Box(low, high),
            Discrete(3),
            self.max_steps,
            gamma=1.0,
            epsilon=0.0,
            headline="steps_per_episode",
            episodes=50,
            episode_steps=300,
        )

    def start(self, uniform: Tensor) -> Tensor:
        return _state(-0.6 + 0.2 * uniform[:, 0], torch.zeros_like(uniform[:, 0]))

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, v = state.unbind(-1)
        v = v + 0.001 * (action - 1).to(v.dtype) - 0.0025 * torch.cos(3 * x)
        v = v.clamp(-TOP_SPEED, TOP_SPEED)
        x = (x + v).clamp(WALL, GOAL)
        return _state(x, torch.where(x <= WALL, 0, v)), torch.full_like(x, -1), x >= GOAL

    def painter(self) -> Painter:
        return gymnasiums_painter("MountainCar-v0")


def _state(x: Tensor, v: Tensor) -> Tensor:
    return torch.stack([x, v], -1)
