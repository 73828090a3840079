"""Soft actor-critic that learns while it acts, from a replay of its latest steps."""

import torch
from torch import Tensor

from causalwm.policies.actor import Player
from causalwm.policies.sac import Rows, SACKeys, SoftActorCritic
from rltrace.core.population import Population, per_member
from rltrace.core.settings import Count, Whole
from rltrace.envs.base import Spec, Transition
from rltrace.nn import Encoder
from rltrace.online import Agent
from rltrace.online.policies import RandomPolicy
from rltrace.online.recipe import OnlineRecipe
from rltrace.online.recording import Ring


class SAC(SACKeys, OnlineRecipe):
    """One update a step, after `warmup` steps of random actions. `buffer` steps are kept."""

    warmup: Whole = 1000
    buffer: Count = 200_000

    def agent(self, spec: Spec, population: Population) -> Agent:
        return Learner(self, spec, population)


class Learner(Agent):
    ticks_per_step = 5.0

    def __init__(self, recipe: SAC, spec: Spec, population: Population) -> None:
        super().__init__(population)
        self.warmup, self.random = recipe.warmup, RandomPolicy(spec, population)
        self.states, self.actions = (Encoder(population, space) for space in spec[:2])
        self.sac = SoftActorCritic(recipe, "algo.", population, self.states.size, spec.actions)
        self.player = Player(population, self.sac.actor, self.states)
        self.ring = Ring(population, spec, recipe.buffer)
        self.noise = population.noise("replay", recipe.batch)

    def act(self, obs: Tensor, step: Tensor) -> Tensor:
        action = self.policy(obs, step)
        return torch.where(per_member(step < self.warmup, action), self.random(step), action)

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        return self.player.policy(obs, step, greedy)

    def value(self, obs: Tensor) -> Tensor:
        s = self.states(obs)[:, None]
        return self.sac.q(s, self.sac.actor.sample(s, None)[0], self.sac.slow).amin((1, 2))

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        self.ring.add(t, step)
        held = step.clamp(1, self.ring.size)[:, None]
        obs, action, reward, next_obs, terminated, _ = self.ring.rows(self.noise.bits(step) % held)
        rows = Rows(
            self.states(obs), self.actions(action), reward, self.states(next_obs), terminated
        )
        return self.sac.update(rows, step, t.active & (step > self.warmup))[1]
