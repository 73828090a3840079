"""The three dose responses that GALILEO's authors put on TCGA's genes, on generated ones."""

from functools import cache
from typing import Annotated, ClassVar, Literal

import numpy as np
import scipy  # its parts load on first use
import torch
from gymnasium.spaces import Box
from pydantic import Field
from torch import Tensor

from causalwm.envs.task import Task, never
from rltrace.core.population import Population
from rltrace.core.settings import Count, Whole
from rltrace.envs.base import Spec


class Doses(Task):
    """One decision for each patient x, a unit vector. With u_j = v_j·x, the dose d pays

        treatment 0:  10(u₀ + 12d(d − b)²),  b = 0.75u₁/u₂      d* = b/3 if b ≥ 0.75, else 1
        treatment 1:  10(u₀ + sin(πd·u₁/u₂))                    d* = u₂/2u₁
        treatment 2:  10(u₀ + 12(u₁d − u₂d²))                   d* = u₁/2u₂

    It is logged under d ~ Beta(α, (α − 1)/d* + 2 − α), whose mode is d*; α is the `bias`.
    `seed` draws the three unit vectors v.
    """

    rows: ClassVar = 6761  # 70% of TCGA's patients
    reach: ClassVar = 0.2
    outcome: ClassVar = -1
    reward_noise: ClassVar = 0.2
    treatment: Literal[0, 1, 2] = 0
    bias: Annotated[float, Field(ge=1)] = 2.0
    genes: Count = 20
    seed: Whole = 0
    max_steps: Literal[1] = 1

    @property
    def draws(self) -> int:
        return self.genes

    def spec(self) -> Spec:
        names = tuple(f"x{i}" for i in range(self.genes))
        spec = Spec(Box(0, 1, (self.genes,)), Box(0, 1, (1,)), 1, episode_steps=1)
        parents = {name: (name,) for name in names}
        return spec._replace(parents=parents, state_names=names, action_names=("dose",))

    def start(self, uniform: Tensor) -> Tensor:
        return torch.nn.functional.normalize(uniform.square(), dim=-1)  # most genes are quiet

    def _scores(self, state: Tensor) -> tuple[Tensor, ...]:
        return (state @ state.new_tensor(_vectors(self.seed, self.genes))).unbind(-1)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (u0, u1, u2), d = self._scores(state), action[..., 0]
        effects = (
            12 * d * (d - 0.75 * u1 / u2).square(),
            (torch.pi * d * u1 / u2).sin(),
            12 * (u1 * d - u2 * d.square()),
        )
        return state, 10 * (u0 + effects[self.treatment]), ~never(state)

    def behave(self, state: Tensor, uniform: Tensor) -> Tensor:
        _, u1, u2 = self._scores(state)
        best = (torch.where(u1 >= u2, u1 / u2 / 4, 1), u2 / u1 / 2, u1 / u2 / 2)[self.treatment]
        second = torch.where((best > 0.001) & (best < 1), (self.bias - 1) / best + 2 - self.bias, 1)
        return torch.from_numpy(
            scipy.special.betaincinv(self.bias, second.numpy(), uniform[:, 0].numpy())
        )


@cache
def _vectors(seed: int, genes: int) -> np.ndarray:
    v = Population([seed], dtype=torch.float64).uniform("doses", genes, 3)[0].numpy()
    return v / np.linalg.norm(v, axis=0)
