"""Off-policy control with traces (Sutton and Barto 2018, sections 12.9 and 12.10).

The agent acts by the ε-greedy policy b, and learns q of the policy π, which is greedy or
`target_epsilon`-greedy:

    δ = R + γ′ Σ_a π(a|S′)q(S′, a) − q(S, A);   z ← γλcz + ∇q(S, A)

The methods differ in c alone. It cuts the old trace *before* this action's gradient is added.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.population import Population
from rltrace.core.settings import Fraction
from rltrace.envs.base import Spec, Transition
from rltrace.online import Agent, TracedControl, ValueAgent
from rltrace.online.policies import best, probabilities, taken
from rltrace.optim import TDLambda
from rltrace.returns import bootstrap


class WatkinsQ(TracedControl):
    """Watkins' Q(λ): π is greedy, and c = [A is greedy]."""

    def agent(self, spec: Spec, population: Population) -> Agent:
        return ExpectedView(self, spec, population)


class TreeBackup(TracedControl):
    """Tree-Backup(λ): c = π(A|S). By default π is the policy that acts."""

    target_epsilon: Fraction | None = None

    def agent(self, spec: Spec, population: Population) -> Agent:
        return ExpectedView(self, spec, population)


class ExpectedSarsa(TreeBackup):
    """Expected Sarsa(λ): c = ρ = π(A|S) / b(A|S)."""

    def suited_to(self, spec: Spec) -> Self:
        suited = super().suited_to(spec)
        if 0 in np.atleast_1d(suited.epsilon or 0) and np.any(suited.target_epsilon or 0):
            raise UserError(
                "algo.target_epsilon: importance ratios need every action of the target to be "
                "tried. Use algo.epsilon above 0."
            )
        return suited


class ExpectedView(ValueAgent):
    def __init__(self, recipe: WatkinsQ | TreeBackup, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.ratios = isinstance(recipe, ExpectedSarsa)
        target = recipe.target_epsilon if isinstance(recipe, TreeBackup) else 0.0
        own = self.epsilon.clone() if target is None else None
        self.target_epsilon = nn.Buffer(
            population.number("algo.target_epsilon", target) if own is None else own
        )
        self.lam = nn.Buffer(population.number("algo.lam", recipe.lam))
        arguments = self.network.parameters(), self.lr, self.gamma, self.lam
        trace = recipe.trace or "accumulating"
        self.optimizer = self.own(TDLambda(*arguments, trace, members=population.size))

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        q = self.network(t.obs)  # (P, A)
        value = taken(q, t.action)
        with torch.no_grad():
            next_q = self.network(t.next_obs)
            expected = torch.lerp(next_q.amax(-1), next_q.mean(-1), self.target_epsilon)
            delta = bootstrap(t.reward, t.discount(self.gamma), expected) - value
            keep = self._keep(q, t.action)
        self.differentiate(value)
        self.optimizer.step(delta, keep=keep, done=t.done, active=t.active)
        return delta

    def _keep(self, q: Tensor, action: Tensor) -> Tensor:
        """c. Without ratios, π gives a tie to the action taken, so a greedy π gives Watkins' c."""
        epsilon = self.target_epsilon
        if not self.ratios:
            return (1 - epsilon) * taken(best(q), action) + epsilon / self.columns
        pi, b = (taken(probabilities(q, x), action) for x in (epsilon, self.epsilon))
        return torch.where(b > 0, pi / b, 0)  # b is 0 only for a scripted action
