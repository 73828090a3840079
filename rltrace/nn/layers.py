"""Dense layers and their initialisation."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.population import Population


def one_hot(index: Tensor, size: int) -> Tensor:
    """(...) → boolean (..., size), by a comparison, which fuses into what uses it."""
    return index[..., None] == torch.arange(size, device=index.device, dtype=index.dtype)


def bounded(space: Box) -> np.ndarray:
    """Which dimensions have a real range; some environments write ±3e38 for none."""
    return (space.low > -1e30) & (space.high < 1e30) & (space.low < space.high)


class Encoder(nn.Module):
    """Observations as vectors: one-hot if discrete, else each bounded range mapped to [−1, 1]."""

    def __init__(self, population: Population, space: Box | Discrete) -> None:
        super().__init__()
        self.size, self.dtype = flatdim(space), population.dtype
        self.discrete = isinstance(space, Discrete)
        if isinstance(space, Box):
            ends = np.where(bounded(space), [space.low, space.high], [[-1], [1]])
            low, high = torch.tensor(ends, dtype=self.dtype, device=population.device)
            self.centre, self.radius = (high + low) / 2, (high - low) / 2

    def forward(self, obs: Tensor) -> Tensor:
        if self.discrete:
            return one_hot(obs, self.size).to(self.dtype)
        return (obs - self.centre) / self.radius


class Linear(nn.Module):
    """Weights from U(±1/√fan_in), biases zero. `name` keys the random draws."""

    def __init__(self, population: Population, inputs: int, outputs: int, name: str) -> None:
        super().__init__()
        draws = population.uniform(name, outputs, inputs)
        self.weight = nn.Parameter((2 * draws - 1) / inputs**0.5)
        self.bias = nn.Parameter(population.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:  # one sample a member: multiply-and-sum fuses, a matrix product does not
            return (self.weight * x[:, None]).sum(-1) + self.bias
        return torch.baddbmm(self.bias[:, None], x, self.weight.mT)


class MLP(nn.Module):
    """Hidden layers of linear → parameter-free LayerNorm → LeakyReLU, then a linear output."""

    def __init__(self, population: Population, sizes: Sequence[int], name: str) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Linear(population, *pair, f"{name}.{i}") for i, pair in enumerate(pairwise(sizes))
        )

    def forward(self, x: Tensor) -> Tensor:
        *hidden, output = self.layers
        for layer in hidden:
            x = layer(x)
            x = F.leaky_relu(F.layer_norm(x, x.shape[-1:]))
        return output(x)


@torch.no_grad()
def sparsify(population: Population, model: nn.Module, sparsity: float) -> None:
    """Zero the share `sparsity` of all the model's weights together.

    A layer's density is proportional to (fan_in + fan_out) / (fan_in · fan_out), capped at 1.
    Every unit keeps at least one input, so that narrow layers are never silenced.
    """
    layers = {name: m.weight for name, m in model.named_modules() if isinstance(m, Linear)}
    shapes = np.array([weight.shape[1:] for weight in layers.values()])
    sizes, shares = shapes.prod(1), shapes.sum(1).astype(float)
    budget, kept = (1 - sparsity) * sizes.sum(), np.zeros(len(layers))
    for i in np.argsort(sizes / shares):  # those that fill first pass on what they cannot hold
        kept[i] = min(sizes[i], budget * shares[i] / shares.sum())
        budget, shares[i] = budget - kept[i], 0
    for (name, weight), count in zip(layers.items(), kept, strict=True):
        order = population.uniform(f"{name}.mask", *weight.shape[1:]).argsort(stable=True)
        weight.mul_(order < max(1, round(count / weight.shape[1])))
