"""Stream AC(λ): an actor-critic that learns from each step once, with no replay or batches.

Elsayed, Vasan and Mahmood 2024 (arXiv:2410.14606), with the bounded step and sparse
initialisation of their 2026 revision. With s standardised and R scaled,

    δ = R + γ′v(s′) − v(s)
    critic trace of  ∇v(s);   actor trace of  ∇[log π(A|s) + τ·sign(δ)·H(π(·|s))]
"""

import math
from typing import Annotated

import torch
from gymnasium.spaces import Box, flatdim
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.population import Population, assign
from rltrace.core.settings import Count, Fraction, Rate
from rltrace.envs.base import Spec, Transition
from rltrace.nn import MLP, Encoder, RunningMoments, one_hot, sparsify
from rltrace.online import Agent, OnlineRecipe
from rltrace.optim import BoundedTDLambda
from rltrace.returns import bootstrap


class StreamAC(OnlineRecipe):
    """The streaming actor-critic. `lr` is the actor's step size."""

    gamma: Fraction | None = 0.99
    lam: Fraction = 0.8
    lr: Rate = 1e-4
    critic_lr: Rate = 2e-4
    entropy: Rate = 0.01
    hidden: tuple[Count, ...] = (128, 128)
    sparsity: Annotated[float, Field(ge=0, lt=1)] = 0.95

    def agent(self, spec: Spec, population: Population) -> Agent:
        return ActorCritic(self, spec, population)


class ActorCritic(Agent):
    def __init__(self, recipe: StreamAC, spec: Spec, population: Population) -> None:
        super().__init__(population)
        self.gamma = nn.Buffer(population.number("algo.gamma", recipe.gamma))
        self.lam = nn.Buffer(population.number("algo.lam", recipe.lam))
        self.lr = nn.Buffer(population.number("algo.lr", recipe.lr))
        self.critic_lr = nn.Buffer(population.number("algo.critic_lr", recipe.critic_lr))
        self.entropy = nn.Buffer(population.number("algo.entropy", recipe.entropy))

        self.encoder = Encoder(population, spec.observations)
        self.obs_moments = RunningMoments(population, self.encoder.size)
        self.return_moments = RunningMoments(population)
        self.discounted = nn.Buffer(population.zeros())  # u ← γu + R

        self.continuous, actions = isinstance(spec.actions, Box), flatdim(spec.actions)
        self.noise = population.noise("action", actions)
        body = [self.encoder.size, *recipe.hidden]
        outputs = 2 * actions if self.continuous else actions  # means and deviations, or logits
        self.actor = MLP(population, [*body, outputs], "actor")
        self.critic = MLP(population, [*body, 1], "critic")
        sparsify(population, self, recipe.sparsity)
        groups = [
            {"params": self.actor.parameters(), "lr": self.lr},
            {"params": self.critic.parameters(), "lr": self.critic_lr},
        ]
        self.optimizer = BoundedTDLambda(
            groups, gamma=self.gamma, lam=self.lam, members=population.size
        )
        self.own(self.optimizer)

    def begin(self, obs: Tensor) -> None:
        self.optimizer.reset()
        self.discounted.zero_()
        self.obs_moments.update(self.encoder(obs), torch.ones_like(self.busy))

    def standardise(self, obs: Tensor) -> Tensor:
        return self.obs_moments(self.encoder(obs))

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(self.standardise(obs))[:, 0] * self.return_moments.std()

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        output = self.actor(self.standardise(obs))
        if self.continuous:
            mean, std = _gaussian(output)
            return mean if greedy else mean + std * self.noise.normal(step)
        if not greedy:
            output = output - (-self.noise.uniform(step).log()).log()  # Gumbel-max sampling
        return output.argmax(-1).int()

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        s = self.standardise(t.obs)  # as it was acted on: the moments have not moved since
        self.obs_moments.update(self.encoder(t.next_obs), t.active)
        next_s = self.standardise(t.next_obs)
        self.obs_moments.update(self.encoder(t.start_obs), t.done)

        u = self.gamma * self.discounted + t.reward
        self.return_moments.update(u, t.active)
        assign(self.discounted, t.active, torch.where(t.done, 0, u))
        reward = (t.reward / self.return_moments.std()).to(u.dtype)

        value = self.critic(s)[:, 0]  # (P,)
        with torch.no_grad():
            delta = bootstrap(reward, t.discount(self.gamma), self.critic(next_s)[:, 0]) - value
        log_prob, entropy = self._score(self.actor(s), t.action)
        self.optimizer.zero_grad()
        (value + log_prob + self.entropy * delta.sign() * entropy).sum().backward()
        self.optimizer.step(delta, t.done, active=t.active)
        return torch.where(delta.isfinite(), value, delta)  # a scaled reward may rightly be huge

    def _score(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """log π(A|s) and the entropy, each (P,)."""
        if self.continuous:
            mean, std = _gaussian(output)
            log_scale = std.log() + math.log(2 * math.pi) / 2
            log_prob = -(((action - mean) / std).square() / 2 + log_scale)
            return log_prob.sum(-1), (log_scale + 0.5).sum(-1)
        log_p = output.log_softmax(-1)
        taken = one_hot(action, log_p.shape[-1])
        return torch.where(taken, log_p, 0).sum(-1), -(log_p.exp() * log_p).sum(-1)


def _gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, spread = output.chunk(2, -1)
    return mean, F.softplus(spread)
