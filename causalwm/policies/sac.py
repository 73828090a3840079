"""Soft actor-critic's update (Haarnoja et al. 2018, arXiv:1812.05905).

With twin critics Q, their slow copies Q̄, and a′ ~ π(·|s′):

    critics      (Q(s, a) − r − γ(1 − terminated)·(min Q̄(s′, a′) − α log π(a′|s′)))²
    actor        α log π(a|s) − min Q(s, a),   a ~ π(·|s)
    temperature  log α·(H(π) − H*)

For discrete actions the means over π are exact sums (Christodoulou 2019, arXiv:1910.07207).
"""

import math
from typing import NamedTuple

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

from causalwm.policies.actor import Actor
from rltrace.core.population import Population, assign, per_member
from rltrace.core.settings import Count, Fraction, Rate, Settings
from rltrace.nn import Adam, Networks

FIRST_ALPHA = 0.1
WATCHED = ("critic_loss", "q", "entropy", "alpha")


class SACKeys(Settings):
    """`lr` is the actor's and the temperature's rate, and `tau` the slow copies'."""

    hidden: tuple[Count, ...] = (64, 64)
    batch: Count = 256
    lr: Rate = 1e-3
    critic_lr: Rate = 1e-3
    tau: Fraction = 0.005
    gamma: Fraction | None = None


class Rows(NamedTuple):
    """A minibatch, (P, B, ...), in the networks' units."""

    s: Tensor
    a: Tensor
    r: Tensor
    next_s: Tensor
    terminated: Tensor


class SoftActorCritic(nn.Module):
    """`prefix` is where the keys stand in a job, as in "algo."."""

    def __init__(
        self, keys: SACKeys, prefix: str, population: Population, inputs: int, space: Box | Discrete
    ) -> None:
        super().__init__()
        self.actor = actor = Actor(population, inputs, space, keys.hidden)
        ends = (inputs, actor.size) if actor.discrete else (inputs + actor.size, 1)
        self.critics = Networks(population, 2, [ends[0], *keys.hidden, ends[1]], "critics")
        self.slow = nn.Buffer(self.critics.weights.detach().clone())
        self.log_alpha = nn.Parameter(population.zeros() + math.log(FIRST_ALPHA))
        self.target_entropy = math.log(actor.size) / 2 if actor.discrete else -actor.size
        self.adam = Adam(actor.weights, self.log_alpha, self.critics.weights)
        self.lr, self.critic_lr, self.tau, self.gamma = (
            nn.Buffer(population.number(prefix + key, getattr(keys, key)), persistent=False)
            for key in ("lr", "critic_lr", "tau", "gamma")
        )
        self.noise = population.noise("sac", 2 * keys.batch * actor.size)

    def draws(self, count: Tensor) -> tuple[Tensor, ...]:
        """Uniform numbers for the actions at s and at s′, each (P, B, A)."""
        return self.noise.uniform(count).unflatten(1, (2, self.actor.size, -1)).mT.unbind(1)

    def q(self, s: Tensor, a: Tensor, weights: Tensor) -> Tensor:
        """Both critics' values, (P, 2, B)."""
        if self.actor.discrete:
            return (self.critics(s[:, None], weights) * a[:, None]).sum(-1)
        return self.critics(torch.cat([s.mT, a.mT], 1).mT[:, None], weights)[..., 0]

    def under_policy(self, s: Tensor, uniform: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """min Q(s, a) and −log π(a|s) for a ~ π, each (P, B)."""
        if self.actor.discrete:
            log_p = self.actor.log_probabilities(s)
            q = torch.minimum(*self.critics(s[:, None], weights).unbind(1))
            return (log_p.exp() * q).sum(-1), -(log_p.exp() * log_p).sum(-1)
        a, log_p = self.actor.sample(s, uniform)
        return torch.minimum(*self.q(s, a, weights).unbind(1)), -log_p

    def update(self, rows: Rows, count: Tensor, active: Tensor) -> list[Tensor]:
        """One step of the `active` members. Returns the values of `WATCHED`, each (P,)."""
        (now, later), alpha = self.draws(count), self.log_alpha.detach().exp()[:, None]
        with torch.no_grad():
            q, entropy = self.under_policy(rows.next_s, later, self.slow)
            future = torch.where(rows.terminated, 0, q + alpha * entropy)
            target = rows.r + self.gamma[:, None] * future
        weights = self.critics.weights
        critic_loss = (self.q(rows.s, rows.a, weights) - target[:, None]).square().mean((1, 2))
        q, entropy = (x.mean(1) for x in self.under_policy(rows.s, now, weights.detach()))
        actor_loss = -q - alpha[:, 0] * entropy
        alpha_loss = self.log_alpha * (entropy.detach() - self.target_entropy)

        rates = self.lr, self.lr, self.critic_lr
        self.adam.descend(critic_loss + actor_loss + alpha_loss, rates, active)
        assign(self.slow, active, self.slow.lerp(weights.detach(), per_member(self.tau, weights)))
        return [critic_loss, q, entropy, alpha[:, 0]]
