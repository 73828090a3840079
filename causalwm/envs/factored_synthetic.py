"""A random system of four two-dimensional blocks, seen through an invertible mix."""

from functools import cache
from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor
from torch.nn import functional as F

from causalwm.envs.hidden import Factored
from rltrace.core.settings import Count, Whole
from rltrace.envs.base import Spec

NOISE = 0.3


class FactoredSynthetic(Factored):
    """With (semi-)orthogonal matrices that `seed` draws, and f_c a leaky ReLU of slope c:

        s_i′ = f_0.2(0.8·parents_i·W_i + a·U_i)·V_i + 0.3ε,    U_2 = U_4 = 0
        o = f_0.5(s·G_1)·G_2,    r = f_0.2((s_1, s_2)·R_1)·R_2

    The parents of blocks 1 and 2 are those two blocks, and of the others all four.
    """

    seed: Whole = 0
    max_steps: Count = 50
    blocks: ClassVar = ((0, 1), (2, 3), (4, 5), (6, 7))

    @property
    def draws(self) -> int:
        return 8

    @property
    def shocks(self) -> int:
        return 8

    def spec(self) -> Spec:
        spec = Spec(Box(-np.inf, np.inf, (8,)), Box(-1, 1, (2,)), self.max_steps)
        return spec._replace(gamma=0.9, headline="block_r2_min", episode_steps=self.max_steps)

    def start(self, uniform: Tensor) -> Tensor:
        return 1.5 * uniform - 0.75

    def drift(self, state: Tensor, action: Tensor) -> Tensor:
        return self._layers("move", torch.cat([state, action.clamp(-1, 1)], -1), 0.2)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        return state + NOISE * normal

    def outcome(self, state: Tensor) -> tuple[Tensor, Tensor]:
        reward = self._layers("reward", state[..., :4], 0.2)[..., 0]
        return reward, torch.zeros_like(reward, dtype=torch.bool)

    def observe(self, state: Tensor) -> Tensor:
        return self._layers("observe", state, 0.5)

    def _layers(self, name: str, x: Tensor, slope: float) -> Tensor:
        first, second = (x.new_tensor(matrix) for matrix in _draw(self.seed)[name])
        return F.leaky_relu(x @ first, slope) @ second


@cache
def _draw(seed: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    chance = np.random.default_rng(seed)

    def orthogonal(rows: int, columns: int) -> np.ndarray:
        left, _, right = np.linalg.svd(chance.standard_normal((rows, columns)), full_matrices=False)
        return left @ right

    causes = np.zeros((10, 8))  # from the state and the action
    for i, (parents, acted) in enumerate([(4, True), (4, False), (8, True), (8, False)]):
        causes[:parents, 2 * i : 2 * i + 2] = 0.8 * orthogonal(parents, 2)
        causes[8:, 2 * i : 2 * i + 2] = acted * orthogonal(2, 2)
    turns = np.zeros((8, 8))
    for i in range(0, 8, 2):
        turns[i : i + 2, i : i + 2] = orthogonal(2, 2)
    return {
        "move": (causes, turns),
        "observe": (orthogonal(8, 8), orthogonal(8, 8)),
        "reward": (orthogonal(4, 4), orthogonal(4, 1)),
    }
