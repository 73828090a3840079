"""Scores of a prediction or a policy, taken after each episode. Nothing learns from them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rltrace.core.population import Population, assign
from rltrace.envs import Tabular, Transition
from rltrace.online.agent import Agent


class Measure(nn.Module):
    """`forward` gives each member's score, (P,)."""

    def watch(self, t: Transition) -> None:
        """See a step, before the agent learns from it."""


class RMSError(Measure):
    """Root mean square error over the states, against the true values."""

    def __init__(self, env: Tabular, target: Sequence[float] | None, agent: Agent) -> None:
        super().__init__()
        gamma = agent.get_buffer("gamma")
        discounts, which = gamma.unique(return_inverse=True)
        states, values = zip(*(env.true_values(g, target) for g in discounts.tolist()), strict=True)
        self.states, self.estimate = states[0].to(gamma.device, torch.int32), agent.value
        self.values = nn.Buffer(torch.stack(values).to(gamma)[which], persistent=False)  # (P, S)

    def forward(self) -> Tensor:
        error = self.estimate(self.states.expand_as(self.values)) - self.values
        return error.square().mean(1).sqrt()


class Discounted(Measure):
    """Σ γ^t·R over an episode."""

    def __init__(self, population: Population, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.total, self.time = (nn.Buffer(population.zeros(dtype=torch.float64)) for _ in range(2))

    def watch(self, t: Transition) -> None:
        earlier = torch.where(self.time > 0, self.total, 0)
        assign(self.total, t.active, earlier + self.gamma**self.time * t.reward)
        assign(self.time, t.active, torch.where(t.done, 0, self.time + 1))

    def forward(self) -> Tensor:
        return self.total


class ReturnError(Measure):
    """Root mean square of G_t − v(S_t) over an episode, each v as it was when S_t was reached.

    At a time limit G bootstraps. No episode is stored: step k adds γ^{k−t}R to each earlier gap
    e_t, so it is enough to keep Σe², Σγ^{k−t}e and Σγ^{2(k−t)}.
    """

    def __init__(self, population: Population, agent: Agent) -> None:
        super().__init__()
        self.gamma = nn.Buffer(
            agent.get_buffer("gamma").to(torch.float64, copy=True), persistent=False
        )
        self.estimate = agent.value
        self.sums = nn.Buffer(population.zeros(4, dtype=torch.float64))  # those three, and Σ1
        self.over = nn.Buffer(population.zeros(dtype=torch.bool))

    def watch(self, t: Transition) -> None:
        squares, cross, weight, length = torch.where(self.over[:, None], 0, self.sums).unbind(1)
        value, gamma = self.estimate(t.obs).double(), self.gamma
        squares, cross, weight = squares + value.square(), cross - value, weight + 1
        cut_short = t.done & ~t.terminated
        paid = t.reward + torch.where(cut_short, gamma * self.estimate(t.next_obs), 0)
        squares, cross = squares + paid * (2 * cross + weight * paid), cross + weight * paid
        sums = torch.stack([squares, gamma * cross, gamma.square() * weight, length + 1], 1)
        assign(self.sums, t.active, sums)
        assign(self.over, t.active, t.done)

    def forward(self) -> Tensor:
        return (self.sums[:, 0].clamp(min=0) / self.sums[:, 3]).sqrt()
