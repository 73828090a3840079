"""A deep action-value function, and the ε-greedy policy that explores less as it learns."""

from typing import ClassVar, Self

from gymnasium.spaces import flatdim
from torch import Tensor

from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.core.settings import Fraction, Steps
from rltrace.envs.base import Spec
from rltrace.nn import MLP
from rltrace.online.loop import usual_steps
from rltrace.online.policies import epsilon_greedy, needs_discrete_actions
from rltrace.online.streaming import DeepRecipe, StreamAgent

EXPLORING = 0.2  # the share of the budget over which ε falls, by default


class Exploring(DeepRecipe):
    """ε falls linearly from 1 to `epsilon` over the first `explore_steps` steps."""

    epsilon: Fraction = 0.01
    explore_steps: Steps | None = None

    from_budget: ClassVar = ("explore_steps",)

    def suited_to(self, spec: Spec) -> Self:
        needs_discrete_actions(spec)
        return super().suited_to(spec)

    def fitted_to(self, job: Job, spec: Spec) -> Self:
        return self.filled(explore_steps=max(1, round(EXPLORING * usual_steps(job, spec))))


class QAgent(StreamAgent):
    """Acts on the network `q`, which a subclass adds and trains."""

    q: MLP

    def __init__(self, recipe: Exploring, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.epsilon, self.explore_steps = self.number("epsilon"), self.number("explore_steps")
        self.actions, self.noise = flatdim(spec.actions), population.noise("action", 2)

    def value(self, obs: Tensor) -> Tensor:
        return self.unscaled(self.q(self.standardise(obs)).amax(-1))

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        return self.choose(self.q(self.standardise(obs)), step, greedy)

    def choose(self, q: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        left = (1 - step / self.explore_steps).clamp(min=0)
        epsilon = 0.0 if greedy else self.epsilon + (1 - self.epsilon) * left
        return epsilon_greedy(q, epsilon, self.noise.uniform(step))
