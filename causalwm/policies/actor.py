"""A stochastic policy over continuous or discrete actions, and an agent that plays it."""

import math
from collections.abc import Callable, Sequence
from copy import copy

import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population
from rltrace.nn import Encoder, Networks, one_hot
from rltrace.online import Agent
from rltrace.online.measures import Discounted
from rltrace.online.playing import finished, frozen_loop

LOG_STD = (-5.0, 2.0)
COPIES = 10  # of an environment for each member, when scoring


class Actor(Networks):
    """A tanh-Gaussian or a softmax. Its actions are vectors: in [−1, 1], or one-hot."""

    def __init__(
        self,
        population: Population,
        inputs: int,
        space: Box | Discrete,
        hidden: Sequence[int],
        activation: Callable[[Tensor], Tensor] = torch.relu,
    ) -> None:
        discrete, size = isinstance(space, Discrete), flatdim(space)
        sizes = [inputs, *hidden, size if discrete else 2 * size]
        super().__init__(population, 1, sizes, "actor", activation)
        self.space, self.discrete, self.size = space, discrete, size

    def log_probabilities(self, s: Tensor, weights: Tensor | None = None) -> Tensor:
        """Of discrete actions. (P, B, S) → (P, B, A)."""
        return self(s[:, None], weights)[:, 0].log_softmax(-1)

    def sample(
        self, s: Tensor, uniform: Tensor | None, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """An action, (P, B, A), and log π of it, (P, B). With no draws, the most likely one."""
        if self.discrete:
            log_p = self.log_probabilities(s, weights)
            gumbel = 0 if uniform is None else -(-uniform.log()).log()
            action = one_hot((log_p + gumbel).argmax(-1), self.size).to(s.dtype)
            return action, (action * log_p).sum(-1)
        mean, log_std = self(s[:, None], weights)[:, 0].chunk(2, -1)
        normal = 0 if uniform is None else math.sqrt(2) * torch.erfinv(2 * uniform - 1)
        log_std = log_std.clamp(*LOG_STD)
        u = mean + log_std.exp() * normal
        squash = 2 * (math.log(2) - u - F.softplus(-2 * u))  # log(1 − tanh²u)
        return u.tanh(), -(normal**2 / 2 + log_std + math.log(2 * math.pi) / 2 + squash).sum(-1)


class Player(Agent):
    """An actor in an environment's units. `encode` turns observations into its inputs."""

    def __init__(
        self, population: Population, actor: Actor, encode: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(population)
        self.actor, self.encode = actor, encode
        self.noise = population.noise("action", actor.size)
        self.actions = Encoder(population, actor.space)

    def policy(self, obs: Tensor, step: Tensor, greedy: bool = False) -> Tensor:
        uniform = None if greedy else self.noise.uniform(step)[:, None]
        action = self.actor.sample(self.encode(obs)[:, None], uniform)[0][:, 0]
        return self.actions.undo(action)

    def with_weights(self, population: Population, weights: Tensor) -> "Player":
        """A player of the same kind for another population."""
        actor = copy(self.actor)
        actor._parameters = {"weights": nn.Parameter(weights.detach().clone())}
        return Player(population, actor, self.encode)

    def score(
        self,
        job: Job,
        seeds: Sequence[int],
        episodes: int,
        greedy: bool,
        gamma: float | None = None,
    ) -> Metrics:
        """Each member's means over fresh episodes, which its entry in `seeds` draws. With a
        `gamma`, `value` is the discounted return."""
        copies, weights = math.gcd(episodes, COPIES), self.actor.weights
        wide = [COPIES * seed + i for seed in seeds for i in range(copies)]
        population = Population(wide, None, weights.device, weights.dtype)
        player = self.with_weights(population, weights.repeat_interleave(copies, 0))
        keys = {
            "episodes": episodes // copies,
            "compile": "auto" if job.compile is True else job.compile,
        }
        measures = {} if gamma is None else {"value": Discounted(population, gamma)}
        loop = finished(frozen_loop(job, population, player, greedy, measures, **keys))
        return {name: x.view(-1, copies).mean(1) for name, x in loop.scores.means().items()}
