"""GTD(λ): off-policy prediction that is stable with linear features.

Sutton and Barto 2018, section 12.11. The update is `rltrace.optim.GTDLambda`'s.
"""

from typing import Self

import torch
from torch import Tensor, nn

from rltrace.core.population import Population
from rltrace.core.settings import Fraction, Rate
from rltrace.envs.base import Spec, Transition
from rltrace.online import Agent, OffPolicy, ValueAgent, ValueRecipe
from rltrace.online.values import LINEAR, Function
from rltrace.optim import GTDLambda
from rltrace.returns import bootstrap


class GTD(OffPolicy, ValueRecipe):
    """GTD(λ). `aux_lr`, the step size of the second weights, is by default `lr`.

    Off-policy, the usual `lr` and `lam` are divided by the largest ratio ρ. Traces then never
    grow: with ργλ above 1 their variance can be infinite, which no correction repairs.
    """

    lam: Fraction | None = None
    aux_lr: Rate | None = None

    def functions(self) -> tuple[Function, ...]:
        return LINEAR

    def suited_to(self, spec: Spec) -> Self:
        return super().suited_to(spec).filled(lam=0.8 / self._largest_ratio(spec))

    def usual_lr(self, value: Function, spec: Spec) -> float:
        return super().usual_lr(value, spec) / self._largest_ratio(spec)

    def _largest_ratio(self, spec: Spec) -> float:
        target = self.target or spec.target or (1,)
        return len(target) * max(target)

    def agent(self, spec: Spec, population: Population) -> Agent:
        return GradientView(self, spec, population)


class GradientView(ValueAgent):
    def __init__(self, recipe: GTD, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.lam = nn.Buffer(population.number("algo.lam", recipe.lam))
        key = "lr" if recipe.aux_lr is None else "aux_lr"
        self.aux_lr = nn.Buffer(recipe.step_size(key, population))
        arguments = self.network.parameters(), self.lr, self.gamma, self.lam
        self.optimizer = self.own(
            GTDLambda(*arguments, aux_lr=self.aux_lr, members=population.size)
        )

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        value, next_value = self.q(t.obs, t.action), self.q(t.next_obs, t.action)  # (P,)
        future = bootstrap(torch.zeros_like(value), t.discount(self.gamma), next_value)
        delta, rho = (t.reward + future - value).detach(), self.random.ratio(t.action)
        self.differentiate(value)
        self.optimizer.step(delta, future, rho=rho, done=t.done, active=t.active)
        return delta
