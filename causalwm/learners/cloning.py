"""Behaviour cloning: an estimate μ̂(a|s) of the policy that made the log.

Its mean is a regression of the action on the state, whose last layer is solved exactly: a logging
policy may explore by less than the error that gradient descent leaves. Continuous actions are
Gaussian with one deviation for all states. For one-hot actions the mean is their probabilities.
"""

import math
from functools import partial

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from causalwm.learners.base import Context, Learner, cosine
from causalwm.models import ridge
from causalwm.models.dynamics import waves
from rltrace.core.job import Metrics
from rltrace.core.updates import Updates
from rltrace.nn import Adam, Networks, one_hot

SHARE = 4  # the model's updates for each one of these
LR, DECAY = 0.01, 1e-5
LEAST = 1e-4  # deviation, or probability


class Cloning(Updates):
    """The stage, and the policy. Actions are in `Scaled` units."""

    name, watched = "behaviour", ("loss",)

    def __init__(self, keys: Learner, context: Context) -> None:
        population, steps = context.population, math.ceil(keys.steps / SHARE)
        super().__init__(context.job, population, steps, math.ceil(steps / 5), 5e-4)
        self.data, (s, a, *_) = context.data, context.data.typical
        self.discrete = isinstance(self.data.action_space, Discrete)
        sizes, activation = [s.shape[1], *keys.hidden, a.shape[1]], partial(waves, keys.sines)
        self.network = Networks(population, 1, sizes, "behaviour", activation, linear=True)
        self.std = nn.Buffer(population.zeros(1, 1, a.shape[1]) + 1)
        self.adam = Adam(self.network.weights)
        self.length = nn.Buffer(population.zeros() + steps, persistent=False)
        self.noise = population.noise("behaviour.rows", keys.batch)

    def update(self) -> list[Tensor]:
        rows = self.data.take(self.noise.bits(self.count)[:, None] % self.data.train_size)
        loss = (self.network(rows.s) - rows.a).square().mean((1, 2, 3))
        size = self.network.weights.square().sum((1, 2))
        self.adam.descend(loss + DECAY * size, [LR * cosine(self.count, self.length)])
        return [loss]

    def end_round(self, done: int) -> Metrics:
        if done == self.total:
            outputs = list(range(self.std.shape[-1]))
            residual = ridge.solve(self.network, outputs, self.data.train_size, self._moments)
            self.std.copy_(residual.sqrt().clamp(min=LEAST)[:, None])
        return {}

    def _moments(self, index: Tensor) -> Tensor:
        rows = self.data.take(index[None, None])
        return ridge.moments(self.network.with_features(rows.s)[1], rows.a)

    def mean(self, s: Tensor, members: slice = slice(None)) -> Tensor:
        """(P, E, B, S) → (P, E, B, A)."""
        weights = self.network.weights[members]
        mean = self.network(s.flatten(1, 2)[:, None], weights)[:, 0].unflatten(1, s.shape[1:3])
        return nn.functional.normalize(mean.clamp(min=LEAST), 1, -1) if self.discrete else mean

    def sample(self, s: Tensor, uniform: Tensor) -> Tensor:
        """Actions from uniform numbers, both (P, E, B, A)."""
        mean = self.mean(s)
        if self.discrete:
            return one_hot((mean / -uniform.log()).argmax(-1), mean.shape[-1]).to(s)
        return (mean + self.std * torch.special.ndtri(uniform)).clamp(-1, 1)

    def density(self, s: Tensor, a: Tensor, unit: Tensor) -> Tensor:
        """Of each continuous action, measured in its `unit`; or a discrete one's probability."""
        mean = self.mean(s)
        if self.discrete:
            return (mean * a).sum(-1, keepdim=True)
        return (
            (-((a - mean) / self.std).square() / 2).exp() * unit / self.std / (2 * math.pi) ** 0.5
        )
