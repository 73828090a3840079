"""Stream TD(λ), Stream Q(λ) and Stream Sarsa(λ): deep values, learned from each step once.

Elsayed, Vasan and Mahmood 2024 (arXiv:2410.14606). With s standardised and R scaled,

    TD     δ = R + γ′v(s′) − v(s)              z ← ρ(γλz + ∇v(s))
    Q      δ = R + γ′max q(s′, ·) − q(s, A)    z ← γλ[A is greedy]z + ∇q(s, A)
    Sarsa  δ = R + γ′q(s′, A′) − q(s, A)       z ← γλz + ∇q(s, A)
"""

import torch
from torch import Tensor, nn

from rltrace.core.population import Population, assign
from rltrace.envs.base import Spec, Transition
from rltrace.online import Agent, OffPolicy
from rltrace.online.exploring import Exploring, QAgent
from rltrace.online.policies import RandomPolicy, best, taken
from rltrace.online.streaming import Role, StreamAgent, StreamRecipe, watched
from rltrace.returns import bootstrap


class StreamTD(StreamRecipe, OffPolicy):
    """Streaming prediction."""

    def roles(self) -> dict[str, Role]:
        return {"": "v"}

    def agent(self, spec: Spec, population: Population) -> Agent:
        return Predictor(self, spec, population)


class StreamQ(StreamRecipe, Exploring):
    """Streaming Watkins' Q(λ)."""

    def roles(self) -> dict[str, Role]:
        return {"": "q"}

    def agent(self, spec: Spec, population: Population) -> Agent:
        return QLearner(self, spec, population)


class StreamSarsa(StreamQ):
    """Streaming Sarsa(λ)."""

    def agent(self, spec: Spec, population: Population) -> Agent:
        return SarsaLearner(self, spec, population)


class Predictor(StreamAgent):
    predicts = True

    def __init__(self, recipe: StreamTD, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.random = RandomPolicy(spec, population, recipe.target)
        (self.v,) = self.add_networks(v=1)
        self.optimizer = self.add_optimizer(self.v)

    def value(self, obs: Tensor) -> Tensor:
        return self.unscaled(self.v(self.standardise(obs))[..., 0])

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        return self.random(step)

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        s, reward, next_s = self.observe(t, step)
        value = self.v(s)[:, 0]  # (P,)
        with torch.no_grad():
            delta = bootstrap(reward, t.discount(self.gamma), self.v(next_s)[:, 0]) - value
        self.differentiate(value)
        self.optimizer.step(delta, rho=self.random.ratio(t.action), done=t.done, active=t.active)
        return watched(value, delta)


class QLearner(QAgent):
    def __init__(self, recipe: StreamQ, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        (self.q,) = self.add_networks(q=self.actions)
        self.optimizer = self.add_optimizer(self.q)

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        s, reward, next_s = self.observe(t, step)
        q = self.q(s)  # (P, A)
        value = taken(q, t.action)
        with torch.no_grad():
            delta = bootstrap(reward, t.discount(self.gamma), self.q(next_s).amax(-1)) - value
            greedy = taken(best(q), t.action)
        self.differentiate(value)
        self.optimizer.step(delta, keep=greedy, done=t.done, active=t.active)
        return watched(value, delta)


class SarsaLearner(QAgent):
    def __init__(self, recipe: StreamSarsa, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        (self.q,) = self.add_networks(q=self.actions)
        self.optimizer = self.add_optimizer(self.q)
        self.planned = nn.Buffer(population.zeros(dtype=torch.int32))  # A′, or −1 for none

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        self.planned.fill_(-1)

    def act(self, obs: Tensor, step: Tensor) -> Tensor:
        return torch.where(self.planned < 0, self.policy(obs, step), self.planned)

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        s, reward, next_s = self.observe(t, step)
        value = taken(self.q(s), t.action)
        with torch.no_grad():
            next_q = self.q(next_s)
            action = self.choose(next_q, step)  # at a time limit, bootstrapped from but not taken
            assign(self.planned, t.active, torch.where(t.done, -1, action))
            delta = bootstrap(reward, t.discount(self.gamma), taken(next_q, action)) - value
        self.differentiate(value)
        self.optimizer.step(delta, done=t.done, active=t.active)
        return watched(value, delta)
