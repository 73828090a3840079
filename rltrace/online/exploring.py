"""A deep action-value function, and the ε-greedy policy that explores less as it learns."""

from typing import ClassVar, Self

import torch
from gymnasium.spaces import flatdim
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.core.settings import Fraction, Steps
from rltrace.envs.base import Spec, Transition
from rltrace.nn import MLP
from rltrace.online.policies import epsilon_greedy, needs_discrete_actions
from rltrace.online.streaming import DeepRecipe, StreamAgent

EXPLORING = 0.2  # the share of the budget over which ε falls, by default


class Exploring(DeepRecipe):
    """ε falls linearly from 1 to `epsilon` over `explore_steps`, or over `explore_episodes`."""

    epsilon: Fraction = 0.01
    explore_steps: Steps | None = None
    explore_episodes: Steps | None = None

    from_budget: ClassVar = ("explore_steps", "explore_episodes")

    def suited_to(self, spec: Spec) -> Self:
        needs_discrete_actions(spec)
        if self.explore_steps and self.explore_episodes:
            raise UserError("algo.explore_episodes: give this or algo.explore_steps, not both.")
        return super().suited_to(spec)

    def fitted_to(self, job: Job) -> Self:
        if self.explore_steps or self.explore_episodes:
            return self
        span = max(1, round(EXPLORING * (job.steps or job.episodes or 0)))
        return self.filled(**{"explore_steps" if job.steps else "explore_episodes": span})


class QAgent(StreamAgent):
    """Acts on the network `q`, which a subclass adds and trains."""

    q: MLP

    def __init__(self, recipe: Exploring, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.epsilon, self.by_episodes = self.number("epsilon"), bool(recipe.explore_episodes)
        if self.by_episodes:
            self.explore_episodes = self.number("explore_episodes")
            self.episodes = nn.Buffer(population.zeros(dtype=torch.long))
        else:
            self.explore_steps = self.number("explore_steps")
        self.actions, self.noise = flatdim(spec.actions), population.noise("action", 2)

    def observe(self, t: Transition, step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self.by_episodes:
            self.episodes.add_(t.done)
        return super().observe(t, step)

    def value(self, obs: Tensor) -> Tensor:
        return self.unscaled(self.q(self.standardise(obs)).amax(-1))

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        return self.choose(self.q(self.standardise(obs)), step, greedy)

    def choose(self, q: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        past = (
            self.episodes / self.explore_episodes if self.by_episodes else step / self.explore_steps
        )
        left = (1 - past).clamp(min=0)
        epsilon = 0.0 if greedy else self.epsilon + (1 - self.epsilon) * left
        return epsilon_greedy(q, epsilon, self.noise.uniform(step))
