"""Policies: fixed ones for prediction, and ε-greedy ones over action values q, (P, A)."""

import math
from typing import Annotated, Self

import torch
from gymnasium.spaces import Box, Discrete, flatdim
from pydantic import Field
from torch import Tensor, nn

from rltrace.core.accelerate import stored
from rltrace.core.errors import UserError
from rltrace.core.population import Population
from rltrace.envs.base import Spec
from rltrace.nn import one_hot
from rltrace.online.training import OnlineRecipe


class OffPolicy(OnlineRecipe):
    """Prediction for the policy `target`, a probability for each action, while acting at random."""

    target: tuple[Annotated[float, Field(ge=0)], ...] | None = None

    def suited_to(self, spec: Spec) -> Self:
        if self.target is not None:
            if not isinstance(spec.actions, Discrete):
                raise UserError("algo.target: a target policy needs discrete actions.")
            if len(self.target) != spec.actions.n or not math.isclose(sum(self.target), 1):
                raise UserError(
                    f"algo.target={list(self.target)}: expected {spec.actions.n} probabilities, "
                    "one for each action, that sum to 1."
                )
        return super().suited_to(spec).filled(target=spec.target)


class RandomPolicy(nn.Module):
    """Uniform actions, and their importance ratios to a recipe's target policy."""

    def __init__(self, recipe: OnlineRecipe, spec: Spec, population: Population) -> None:
        super().__init__()
        self.space, tensor = spec.actions, population.zeros().new_tensor
        target = recipe.target if isinstance(recipe, OffPolicy) else None
        self.ratios = None if target is None else len(target) * tensor(target)
        if isinstance(self.space, Box):
            if not self.space.is_bounded():
                raise UserError("algo: random actions need a bounded range. Use algo=stream_ac.")
            self.low, self.high = tensor(self.space.low), tensor(self.space.high)
        draws = flatdim(self.space) if isinstance(self.space, Box) else 1
        self.noise = population.noise("action", draws)

    def forward(self, step: Tensor) -> Tensor:
        draws = stored(self.noise.uniform(step))
        if isinstance(self.space, Box):
            return self.low + draws * (self.high - self.low)
        return (draws[:, 0] * int(self.space.n)).int()

    def ratio(self, action: Tensor) -> Tensor | None:
        """ρ = π(A)/b(A), or None on-policy."""
        return None if self.ratios is None else taken(self.ratios, action)


def needs_discrete_actions(spec: Spec) -> None:
    if not isinstance(spec.actions, Discrete):
        raise UserError(
            "algo: action values need discrete actions, and this env's are continuous. "
            "Use algo=stream_ac, or another env."
        )


def taken(values: Tensor, action: Tensor) -> Tensor:
    """Each action's entry. (..., A), (...) → (...)."""
    return torch.where(one_hot(action, values.shape[-1]), values, 0).sum(-1)


def best(q: Tensor) -> Tensor:
    """Which actions are greedy; tied ones all are."""
    return q == q.amax(-1, keepdim=True)


def probabilities(q: Tensor, epsilon: Tensor) -> Tensor:
    """Of the ε-greedy policy, which breaks ties evenly. (P, A)."""
    greedy, epsilon = best(q).to(q.dtype), epsilon[:, None]
    return (1 - epsilon) * greedy / greedy.sum(-1, keepdim=True) + epsilon / q.shape[-1]


def epsilon_greedy(q: Tensor, epsilon: Tensor | float, draws: Tensor) -> Tensor:
    """A sample of that policy, from two uniform draws a member."""
    draws = stored(draws)
    choices = best(q) | (draws[:, 1] < epsilon)[:, None]
    columns = torch.arange(q.shape[1], device=q.device)
    rank = (choices[:, None] & (columns <= columns[:, None])).sum(-1)  # a cumsum that fuses
    return stored((rank < draws[:, :1] * rank[:, -1:]).sum(-1).int())
