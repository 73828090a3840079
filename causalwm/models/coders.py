"""What encodes and decodes observations, and the perceptrons that do it for vectors."""

import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.population import Population
from rltrace.nn import Networks, one_hot

BEND = 4.0  # standard deviations, past which a scaled value grows as its logarithm


class Scale(nn.Module):
    """y = c·asinh((x − mean)/(c·deviation)), so that values far outside the first data stay small.

    Features are last: (P, ..., D). With a `shared` deviation, they keep their angles.
    """

    def __init__(self, population: Population, size: int, shared: bool = False) -> None:
        super().__init__()
        self.shared = shared
        self.mean = nn.Buffer(population.zeros(size))
        self.deviation = nn.Buffer(population.zeros(size) + 1)

    def fit(self, x: Tensor) -> None:
        """From (P, N, D). What does not vary keeps its units."""
        deviation, mean = torch.std_mean(x, 1, correction=0)
        if self.shared:
            deviation = deviation.square().mean(1, keepdim=True).sqrt().expand_as(mean)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.where(deviation > 1e-6 * mean.abs(), 1))

    def forward(self, x: Tensor) -> Tensor:
        return BEND * ((x - self.mean[:, None]) / (BEND * self.deviation[:, None])).asinh()

    def undo(self, y: Tensor) -> Tensor:
        grown = (y / BEND).clamp(-10, 10).exp()
        return self.mean[:, None] + BEND * self.deviation[:, None] * (grown - 1 / grown) / 2


class Coder(nn.Module):
    """N observations of each member, (P, N, D), and their embeddings or states, (P, 1, F, N)."""

    def fit(self, obs: Tensor) -> None:
        """Take scales from a sample."""

    def target(self, obs: Tensor) -> Tensor:
        """As `encode` takes them and `decode` gives them, (P, N, ...)."""
        raise NotImplementedError

    def restore(self, target: Tensor) -> Tensor:
        """Back in the observations' own units and order."""
        raise NotImplementedError

    def encode(self, target: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, features: Tensor) -> Tensor:
        raise NotImplementedError


class Vectors(Coder):
    def __init__(
        self,
        population: Population,
        space: Box | Discrete,
        features: int,
        hidden: int,
        same_units: bool = False,
    ) -> None:
        super().__init__()
        self.size, self.discrete = flatdim(space), isinstance(space, Discrete)
        self.scale = Scale(population, self.size, same_units)
        self.encoder = Networks(population, 1, [self.size, hidden, hidden], "encoder", F.silu, True)
        sizes = [features, hidden, hidden, self.size]
        self.decoder = Networks(population, 1, sizes, "decoder", F.silu, True)

    def fit(self, obs: Tensor) -> None:
        if not self.discrete:
            self.scale.fit(obs.to(self.scale.mean))

    def target(self, obs: Tensor) -> Tensor:
        obs = one_hot(obs[..., 0], self.size) if self.discrete else obs
        return self.scale(obs.to(self.scale.mean))

    def restore(self, target: Tensor) -> Tensor:
        return self.scale.undo(target)

    def encode(self, target: Tensor) -> Tensor:
        return self.encoder(target[:, None]).mT

    def decode(self, features: Tensor) -> Tensor:
        return self.decoder(features.mT)[:, 0]
