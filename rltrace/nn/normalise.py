"""Running statistics for observations and rewards."""

import torch
from torch import Tensor, nn

from rltrace.core.population import Population, assign, per_member


class RunningMoments(nn.Module):
    """Welford's mean and variance for each member, in float64 so that long runs keep counting."""

    def __init__(self, population: Population, *shape: int) -> None:
        super().__init__()
        self.count = nn.Buffer(population.zeros(dtype=torch.float64))
        self.mean = nn.Buffer(population.zeros(*shape, dtype=torch.float64))
        self.squares = nn.Buffer(population.zeros(*shape, dtype=torch.float64))

    def update(self, x: Tensor, mask: Tensor) -> None:
        """Add one sample, (P, *shape), for the members in `mask`."""
        self.count.add_(mask)
        gap = x - self.mean
        assign(self.mean, mask, self.mean + gap / per_member(self.count, x))
        assign(self.squares, mask, self.squares + gap * (x - self.mean))

    def std(self) -> Tensor:
        """The sample deviation; 1 until there are two samples."""
        count = per_member(self.count, self.mean)
        return (torch.where(count > 1, self.squares / (count - 1), 1) + 1e-8).sqrt()

    def forward(self, x: Tensor) -> Tensor:
        """Standardise one sample a member, or T of them: (P, T, *shape)."""
        samples = x if x.dim() > self.mean.dim() else x[:, None]
        return ((samples - self.mean[:, None]) / self.std()[:, None]).to(x.dtype).view_as(x)
