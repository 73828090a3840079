"""The online λ-return algorithm (Sutton and Barto 2018, section 12.4).

At each horizon h, start again from the episode's first weights and redo t = 0…h−1:

    w ← w + α(G_{t:h} − v)∇v(S_t)
    G_{t:h+1} = G_{t:h} + (γλ)^{h−t} [R_{h+1} + γ′v(S_{h+1}, w_h) − v(S_h, w_{h−1})]

from G_{t:t} = v(S_t, w_{t−1}), where w_h is the result of horizon h. An episode costs T²/2
updates; for linear functions, true online TD(λ) reaches the same weights in T.
"""

import torch
from torch import Tensor, nn

from rltrace.core.population import Population, assign
from rltrace.core.settings import Fraction
from rltrace.envs.base import Spec, Transition, zeros_in
from rltrace.online import Agent, ValueAgent, ValueRecipe
from rltrace.online.values import episode_limit
from rltrace.returns import bootstrap


class OnlineLambdaReturn(ValueRecipe):
    """The online λ-return algorithm."""

    lam: Fraction = 0.8

    def agent(self, spec: Spec, population: Population) -> Agent:
        return Redoing(self, spec, population)


class Redoing(ValueAgent):
    """In each tick, brings one G up to the horizon and makes its update."""

    def __init__(self, recipe: OnlineLambdaReturn, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.limit, self.ticks_per_step = episode_limit(spec), spec.episode_steps
        self.lam = nn.Buffer(population.number("algo.lam", recipe.lam))
        self.observations = nn.Buffer(zeros_in(spec.observations, population, self.limit + 1))
        self.targets = nn.Buffer(population.zeros(self.limit))  # G_{t:h}
        self.delta = nn.Buffer(population.zeros())  # the bracket above, of the latest step
        self.old_value = nn.Buffer(population.zeros())  # v(S_h, w_{h−1})
        self.last_value = nn.Buffer(population.zeros())  # the one before, which is G_{h−1:h−1}
        self.horizon = nn.Buffer(population.zeros(dtype=torch.long))  # h
        self.redone = nn.Buffer(population.zeros(dtype=torch.long))  # t
        self.ended = nn.Buffer(population.zeros(dtype=torch.bool))
        for i, w in enumerate(self.network.parameters()):
            self.register_buffer(f"first_weights_{i}", torch.zeros_like(w))

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        self.ended.fill_(True)

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        members = torch.arange(len(t.done), device=t.done.device)
        with torch.no_grad():
            self._extend_horizon(t, members)
        due = self.redone < self.horizon
        place = members, torch.where(due, self.redone, 0)
        with torch.no_grad():
            old, age = self.targets[place], (self.horizon - 1 - self.redone).clamp(min=0)
            before = torch.where(age == 0, self.last_value, old)
            target = before + (self.gamma * self.lam) ** age * self.delta
            self.targets[place] = torch.where(due, target, old)
        error = self.move_towards(target, self.observations[place], t.action, due)
        self.redone.add_(due)
        self.busy.copy_(self.redone < self.horizon)
        return error

    def _extend_horizon(self, t: Transition, members: Tensor) -> None:
        new_episode = t.active & self.ended
        h = torch.where(new_episode, 0, self.horizon)
        next_value = self.q(t.next_obs, t.action)
        delta = bootstrap(t.reward, t.discount(self.gamma), next_value) - self.old_value
        assign(self.delta, t.active, delta)
        assign(self.last_value, t.active, self.old_value)
        assign(self.old_value, t.active, next_value)
        self.observations[members, h] = t.obs  # a waiting member writes past its horizon
        for i, w in enumerate(self.network.parameters()):
            first = self.get_buffer(f"first_weights_{i}")
            assign(first, new_episode, w)
            assign(w, t.active, first)
        self.horizon.copy_(h + t.active)
        assign(self.redone, t.active, 0)
        assign(self.ended, t.active, t.done)
