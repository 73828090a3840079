"""Backward views: TD(λ), emphatic TD(λ), Sarsa(λ) and the true online methods.

Sutton and Barto 2018, sections 12.2, 12.5, 12.7, 12.9 and 12.11. Each step hands
δ = R + γ′v′ − v and ∇v to a trace optimizer, with ρ = π/b if there is a target policy. Sarsa uses
q(S, A) for v.
"""

import torch
from torch import Tensor, nn

from rltrace.core.population import Population
from rltrace.core.settings import Fraction
from rltrace.envs.base import Spec, Transition
from rltrace.online import Agent, Control, OffPolicy, Traced, TracedControl, ValueAgent, ValueRecipe
from rltrace.online.values import LINEAR, Function
from rltrace.optim import TDLambda, Trace, TrueOnlineTDLambda
from rltrace.returns import bootstrap


class TD(OffPolicy, Traced):
    """TD(λ)."""

    def agent(self, spec: Spec, population: Population) -> Agent:
        return BackwardView(self, spec, population)


class EmphaticTD(TD):
    """Emphatic TD(λ), with the same interest in every state."""

    trace: Trace | None = "emphatic"


class Sarsa(TracedControl):
    """Sarsa(λ)."""

    def agent(self, spec: Spec, population: Population) -> Agent:
        return BackwardView(self, spec, population)


class TrueOnlineTD(ValueRecipe):
    """True online TD(λ)."""

    lam: Fraction = 0.8

    def functions(self) -> tuple[Function, ...]:
        return LINEAR

    def agent(self, spec: Spec, population: Population) -> Agent:
        return BackwardView(self, spec, population)


class TrueOnlineSarsa(Control, TrueOnlineTD):
    """True online Sarsa(λ)."""

    lam: Fraction = 0.9


class BackwardView(ValueAgent):
    def __init__(self, recipe: Traced | TrueOnlineTD, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.lam = nn.Buffer(population.number("algo.lam", recipe.lam))
        self.true_online = isinstance(recipe, TrueOnlineTD)
        arguments = self.network.parameters(), self.lr, self.gamma, self.lam
        self.optimizer = self.own(
            TDLambda(*arguments, recipe.trace or "accumulating", members=population.size)
            if isinstance(recipe, Traced)
            else TrueOnlineTDLambda(*arguments, members=population.size)
        )

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        value = self.q(t.obs, t.action)  # (P,)
        with torch.no_grad():
            next_value = self.q(t.next_obs, self.look_ahead(t, step))
            delta = bootstrap(t.reward, t.discount(self.gamma), next_value) - value
        self.differentiate(value)
        values = (value, next_value) if self.true_online else ()
        rho = self.random.ratio(t.action) if self.predicts else None
        self.optimizer.step(delta, *values, rho=rho, done=t.done, active=t.active)
        return sum(values, delta)  # not finite if the optimizer refused the step
