"""Rollouts of a policy in a learned model, from the states of its data set."""

from collections.abc import Callable

import torch
from torch import Tensor

from causalwm.models.dynamics import MaskedDynamics, Step
from causalwm.policies.actor import Actor
from rltrace.core.population import Population
from rltrace.core.seeding import Noise

EPISODES = 32  # for a policy's return in the model


class Imagination:
    """`lanes` rollouts for each member, side by side."""

    def __init__(
        self, population: Population, model: MaskedDynamics, actor: Actor, lanes: int
    ) -> None:
        self.model, self.data, self.actor = model, model.data, actor
        self.zero = population.zeros(dtype=torch.long)
        self.widths = [model.states + 2, actor.size]
        self.noise = population.noise("imagine", lanes * sum(self.widths))
        self.starts = population.noise("imagine.start", lanes)
        self.test_noise = population.noise("imagine.test", EPISODES * self.widths[0])
        self.test_starts = population.noise("imagine.test_start", EPISODES)

    def rollout(self, first: int, horizon: int) -> tuple[Tensor, Tensor, Step]:
        """s, a and the outcome, (P, horizon·lanes, ...).

        A lane that terminates goes on from a new logged state. `first` counts the steps imagined
        before, and keys the draws.
        """
        steps: list[tuple[Tensor, ...]] = []
        last = None
        for counter in (self.zero + first + t for t in range(horizon)):
            s = self.data.take(self.starts.bits(counter) % self.data.size).s  # (P, B, S)
            if last:
                s = torch.where(last.terminated[..., None], s, last.next_s)
            draws = self.noise.uniform(counter).view(*s.shape[:2], -1).split(self.widths, -1)
            a = self.actor.sample(s, draws[1])[0]
            last = self.model.step(s, a, draws[0])
            steps.append((s, a, *last))
        s, a, *outcome = (torch.cat(parts, 1) for parts in zip(*steps, strict=True))
        return s, a, Step(*outcome)

    def mean_return(self, length: int) -> Tensor:
        """Of the most likely actions from logged first states, in the data's units. (P,)."""
        s = self.data.starts[self.test_starts.bits(self.zero) % len(self.data.starts)]
        return self.play(self.greedy, s, self.zero.new_tensor(length), self.test_noise)[0]

    def greedy(self, s: Tensor, step: Tensor) -> Tensor:
        return self.actor.sample(s, None)[0]

    def play(
        self, policy: Callable[[Tensor, Tensor], Tensor], s: Tensor, limits: Tensor, noise: Noise
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean return from states (P, B, S), over at most `limits` steps, (B,) or (). Also the
        states on the way, (P, T·B, S), and which of them came before their episode's end."""
        total = torch.zeros_like(s[..., 0])
        alive, path = total == 0, []
        for t in range(int(limits.max())):
            path.append((s, alive))
            draws = noise.uniform(self.zero + t).view(*s.shape[:2], -1)
            step = self.model.step(s, policy(s, self.zero + t), draws)
            total, s = total + torch.where(alive, step.r, 0), step.next_s
            if not (alive := alive & ~step.terminated & (t + 1 < limits)).any():
                break
        s, alive = (torch.cat(x, 1) for x in zip(*path, strict=True))
        return total.mean(1) * self.data.reward_scale, s, alive
