"""Policies: fixed ones for prediction, and ε-greedy ones over action values q, (P, A)."""

from collections.abc import Sequence

import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn

from rltrace.core.accelerate import stored
from rltrace.core.errors import UserError
from rltrace.core.population import Population
from rltrace.envs.base import Spec
from rltrace.nn import one_hot
from rltrace.online.agent import Agent


class RandomPolicy(nn.Module):
    """Uniform actions, and their importance ratios to a target policy."""

    def __init__(
        self, spec: Spec, population: Population, target: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.space, tensor = spec.actions, population.zeros().new_tensor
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


class RandomAgent(Agent):
    """Only acts."""

    def __init__(self, spec: Spec, population: Population) -> None:
        super().__init__(population)
        self.random = RandomPolicy(spec, population)

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        return self.random(step)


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
