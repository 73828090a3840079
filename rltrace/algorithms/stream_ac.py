"""Stream AC(λ): an actor-critic that learns from each step once, with no replay or batches.

Elsayed, Vasan and Mahmood 2024 (arXiv:2410.14606). With s standardised and R scaled,

    δ = R + γ′v(s′) − v(s)
    critic trace of  ∇v(s);   actor trace of  ∇[log π(A|s) + τ·sign(δ)·H(π(·|s))]
"""

import math

import torch
from gymnasium.spaces import Box, flatdim
from torch import Tensor
from torch.nn import functional as F

from rltrace.core.population import Population
from rltrace.core.settings import Rate
from rltrace.envs.base import Spec, Transition
from rltrace.online import Agent
from rltrace.online.policies import taken
from rltrace.online.streaming import Role, StreamAgent, StreamRecipe, watched
from rltrace.returns import bootstrap


class StreamAC(StreamRecipe):
    """The streaming actor-critic. `lr` and `kappa` are the actor's."""

    critic_lr: Rate | None = None
    critic_kappa: Rate | None = None
    entropy: Rate = 0.01

    def roles(self) -> dict[str, Role]:
        return {"": "actor", "critic_": "v"}

    def agent(self, spec: Spec, population: Population) -> Agent:
        return ActorCritic(self, spec, population)


class ActorCritic(StreamAgent):
    def __init__(self, recipe: StreamAC, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.entropy = self.number("entropy")
        self.continuous, actions = isinstance(spec.actions, Box), flatdim(spec.actions)
        self.noise = population.noise("action", actions)
        outputs = 2 * actions if self.continuous else actions  # means and deviations, or logits
        self.actor, self.critic = self.add_networks(actor=outputs, critic=1)
        self.add_optimizer(self.actor)
        self.add_optimizer(self.critic, "critic_")

    def value(self, obs: Tensor) -> Tensor:
        return self.unscaled(self.critic(self.standardise(obs))[:, 0])

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        output = self.actor(self.standardise(obs))
        if self.continuous:
            mean, std = _gaussian(output)
            return mean if greedy else mean + std * self.noise.normal(step)
        if not greedy:
            output = output - (-self.noise.uniform(step).log()).log()  # Gumbel-max sampling
        return output.argmax(-1).int()

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        s, reward, next_s = self.observe(t, step)
        value = self.critic(s)[:, 0]  # (P,)
        with torch.no_grad():
            delta = bootstrap(reward, t.discount(self.gamma), self.critic(next_s)[:, 0]) - value
        log_prob, entropy = self._score(self.actor(s), t.action)
        self.differentiate(value + log_prob + self.entropy * delta.sign() * entropy)
        for optimizer in self.optimizers:
            optimizer.step(delta, done=t.done, active=t.active)
        return watched(value, delta, log_prob)

    def _score(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """log π(A|s) and the entropy, each (P,)."""
        if self.continuous:
            mean, std = _gaussian(output)
            log_scale = std.log() + math.log(2 * math.pi) / 2
            log_prob = -(((action - mean) / std).square() / 2 + log_scale)
            return log_prob.sum(-1), (log_scale + 0.5).sum(-1)
        log_p = output.log_softmax(-1)
        return taken(log_p, action), -(log_p.exp() * log_p).sum(-1)


def _gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, spread = output.chunk(2, -1)
    return mean, F.softplus(spread)
