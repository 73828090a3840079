"""A model that keeps what the state predicts apart from what the action adds.

    y = b(s) + ψ(s)ᵀ·W·(φ(a) − κ·e(s)),      e(s) = E[φ(a) | s]

φ is each action, `curves` sines of it, and the products of pairs. Past the logged range the sines
are 0, so the response goes on in a straight line. One network of the state gives b, e, and a first
guess g(s) of φ's coefficients. ψ is 1, its hidden units, s and g. The masks apply to s and to a.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from causalwm.models.dynamics import MaskedDynamics, log_variance
from causalwm.models.scaled import Scaled
from rltrace.core.population import Population

# W's groups for `ridge`: (1, hidden units, s) × (a, the rest of φ), and g_j × φ_j. −1 stays 0.
GROUPS, GUESSES = ((0, 1), (2, -1), (3, 4)), 5


class Parts(NamedTuple):
    """Each network's, (P, K, n, B)."""

    baseline: Tensor  # b
    raw_variance: Tensor
    usual: Tensor  # e
    guesses: Tensor  # g
    features: Tensor  # hidden units and s
    doses: Tensor  # φ

    def modifiers(self) -> Tensor:
        """ψ."""
        return torch.cat([torch.ones_like(self.baseline), self.features, self.guesses], 2)


class OrthogonalDynamics(MaskedDynamics):
    """Each network of the ensemble has one fold of the rows left out. All are used."""

    def __init__(
        self,
        population: Population,
        data: Scaled,
        folds: int,
        hidden: Sequence[int],
        sines: float,
        curves: int,
    ) -> None:
        actions, continuous = data.typical.a.shape[1], isinstance(data.action_space, Box)
        graded = actions * continuous
        self.orders = torch.arange(1, 1 + curves * continuous, device=data.device)[:, None, None]
        self.pairs = torch.triu_indices(graded, graded, 1, device=data.device)
        self.width = width = actions * (1 + len(self.orders)) + self.pairs.shape[1]  # of φ
        super().__init__(population, data, folds, folds, hidden, sines, linear=True)
        kinds = [0] + [1] * (hidden[-1] if hidden else 0) + [2] * self.states
        curved = (torch.arange(width, device=data.device) >= actions).long()
        own = torch.eye(width, dtype=torch.bool, device=data.device)
        self.groups = torch.cat(
            [curved.new_tensor(GROUPS)[kinds][:, curved], torch.where(own, GUESSES, -1)]
        )
        networks = population.zeros(folds * self.heads)
        self.effects = nn.Buffer(networks[..., None, None] + (self.groups == GUESSES))  # W
        self.centring = nn.Buffer(networks + 1)  # κ
        self.explained = nn.Buffer(networks)  # of the log variance, by the exact solution

    def ends(self, inputs: int) -> tuple[int, int]:
        return self.states, 2 + 2 * self.width

    def parts(self, s: Tensor, a: Tensor) -> Parts:
        s, a = self.inputs(s, a, self.ensemble).tensor_split([self.states], -1)
        u = ((a - self.least[self.states :]) / self.span[self.states :]).mT  # logged: 0 to 1
        sines = (math.pi * self.orders * u[:, :, None].clamp(0, 1)).sin() / self.orders.square()
        line = 4 * u - 2
        products = line[:, :, self.pairs[0]] * line[:, :, self.pairs[1]] / 4
        outputs, features = (x.mT for x in self.networks.with_features(s))
        b, raw, e, g = outputs.split([1, 1, self.width, self.width], 2)
        return Parts(b, raw, e, g, features, torch.cat([line, sines.flatten(2, 3), products], 2))

    def responses(self, parts: Parts) -> tuple[Tensor, Tensor]:
        """ψᵀWφ and ψᵀWe, each (P, K, 1, B)."""
        slopes = self.effects.mT @ parts.modifiers()
        acted, usual = ((slopes * x).sum(2, keepdim=True) for x in (parts.doses, parts.usual))
        return acted, usual

    def features(self, s: Tensor, a: Tensor) -> Tensor:
        parts = self.parts(s, a)
        return torch.cat([parts.features, *self.responses(parts)], 2).mT

    def outputs(
        self, s: Tensor, a: Tensor, count: int, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        acted, usual = self.responses(parts := self.parts(s, a))
        mean = parts.baseline + acted - self.centring[..., None, None] * usual
        spread = log_variance(parts.raw_variance[:, :, 0]) - self.explained[..., None]
        return self.by_row(mean[:, :, 0]), self.by_row(spread)
