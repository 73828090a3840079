"""Backward views: TD(λ), Sarsa(λ) and their true online forms.

Sutton and Barto 2018, sections 12.2, 12.5 and 12.7. Each step hands δ = R + γ′v′ − v and ∇v
to a trace optimizer; Sarsa uses q(S, A) for v.
"""

from typing import Self

import torch
from torch import Tensor, nn

from rltrace.core.population import Population
from rltrace.core.settings import Fraction
from rltrace.envs.base import Spec, Transition
from rltrace.online import Agent, Control, ValueAgent, ValueRecipe
from rltrace.online.values import Function
from rltrace.optim import TDLambda, Trace, TrueOnlineTDLambda
from rltrace.returns import bootstrap

BINARY: tuple[Function, ...] = ("table", "tiles")
LINEAR: tuple[Function, ...] = (*BINARY, "linear")


class TD(ValueRecipe):
    """TD(λ)."""

    lam: Fraction = 0.8
    trace: Trace | None = "accumulating"

    def suited_to(self, spec: Spec) -> Self:
        suited = super().suited_to(spec)
        return suited.filled(trace="replacing" if suited.value in BINARY else "accumulating")

    def functions(self) -> tuple[Function, ...]:
        if self.trace in (None, "accumulating"):
            return super().functions()
        return LINEAR if self.trace == "dutch" else BINARY

    def agent(self, spec: Spec, population: Population) -> Agent:
        return BackwardView(self, spec, population)


class Sarsa(Control, TD):
    """Sarsa(λ). By default its traces replace where they can, which tolerates larger steps."""

    lam: Fraction = 0.9
    trace: Trace | None = None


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
    def __init__(self, recipe: TD | TrueOnlineTD, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.lam = nn.Buffer(population.number("algo.lam", recipe.lam))
        arguments = self.network.parameters(), self.lr, self.gamma, self.lam
        self.optimizer = (
            TDLambda(*arguments, recipe.trace or "accumulating", members=population.size)
            if isinstance(recipe, TD)
            else TrueOnlineTDLambda(*arguments, members=population.size)
        )
        self.own(self.optimizer)

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        self.optimizer.reset()

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        value = self.q(t.obs, t.action)  # (P,)
        with torch.no_grad():
            next_value = self.q(t.next_obs, self.look_ahead(t, step))
            delta = bootstrap(t.reward, t.discount(self.gamma), next_value) - value
        self.optimizer.zero_grad()
        value.sum().backward()  # each member's ∇v
        if isinstance(self.optimizer, TrueOnlineTDLambda):
            self.optimizer.step(delta, value, next_value, t.done, active=t.active)
        else:
            self.optimizer.step(delta, t.done, active=t.active)
        return delta
