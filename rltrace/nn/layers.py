"""Layers and their initialisation."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.accelerate import stored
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
            self.limits = low.new_tensor(np.stack([space.low, space.high]))

    def forward(self, obs: Tensor) -> Tensor:
        if self.discrete:
            return one_hot(obs, self.size).to(self.dtype)
        return (obs - self.centre) / self.radius

    def undo(self, x: Tensor) -> Tensor:
        """Back into the space. A dimension that has only one value gets that value."""
        if self.discrete:
            return x.argmax(-1).int()
        return (self.centre + x * self.radius).clamp(*self.limits)


class Linear(nn.Module):
    """Weights from U(±1/√fan_in), biases zero. `name` keys the random draws."""

    def __init__(self, population: Population, inputs: int, outputs: int, name: str) -> None:
        super().__init__()
        draws = population.uniform(name, outputs, inputs)
        if outputs > inputs:  # in memory the longer axis goes last, so that loops vectorise on it
            draws = draws.mT.contiguous().mT
        self.weight = nn.Parameter((2 * draws - 1) / inputs**0.5)
        self.bias = nn.Parameter(population.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:  # one sample a member: multiply-and-sum fuses, a matrix product does not
            y = (self.weight * stored(x)[:, None]).sum(-1) + self.bias
            if y.requires_grad:
                y.register_hook(stored)
            return y
        return torch.baddbmm(self.bias[:, None], x, self.weight.mT)


class Conv(Linear):
    """A convolution without padding, over a flattened image of `shape` (height, width, channels).

    Filters are 3×3. Past 16 pixels a side the stride s grows, and they are 2s + 1 wide, so that
    the output keeps about the same size.
    """

    def __init__(
        self, population: Population, shape: Sequence[int], filters: int, name: str
    ) -> None:
        height, width, channels = shape
        stride = math.ceil(max(height, width) / 16)
        side = min(2 * stride + 1, height, width)
        super().__init__(population, side * side * channels, filters, name)
        self.shape, self.window = shape, (side, stride)
        self.size = filters * ((height - side) // stride + 1) * ((width - side) // stride + 1)

    def forward(self, x: Tensor) -> Tensor:
        patches = x.unflatten(1, self.shape).unfold(1, *self.window).unfold(2, *self.window)
        return super().forward(patches.flatten(3).flatten(1, 2)).flatten(1)  # (P, size)


class Features(nn.Module):
    """A linear function, with no bias, of each state's row of `features`, from given `weights`."""

    def __init__(
        self, population: Population, features: Tensor, weights: Tensor, outputs: int
    ) -> None:
        super().__init__()
        self.features = features.to(population.device, population.dtype)  # (S, F)
        self.weight = nn.Parameter(population.zeros(outputs, 1) + weights.to(self.features))

    def forward(self, state: Tensor) -> Tensor:
        x = self.features[state.reshape(len(state), -1)]  # (P, T, F)
        return (self.weight[:, None] * x[:, :, None]).sum(-1).reshape(*state.shape, -1)


class MLP(nn.Module):
    """Hidden layers of linear → parameter-free LayerNorm → LeakyReLU, then a linear output.

    `first` is a further hidden layer before them, whose output has `sizes[0]` entries.
    """

    def __init__(
        self, population: Population, sizes: Sequence[int], name: str, first: Conv | None = None
    ) -> None:
        super().__init__()
        dense = [Linear(population, *pair, f"{name}.{i}") for i, pair in enumerate(pairwise(sizes))]
        self.layers = nn.ModuleList([first, *dense] if first else dense)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, output = self.layers
        for layer in hidden:
            x = layer(x)
            x = F.leaky_relu(F.layer_norm(x, x.shape[-1:]))
        return output(x)


@torch.no_grad()
def sparsify(
    population: Population, model: nn.Module, sparsity: float, per_unit: bool = False
) -> None:
    """Zero the share `sparsity` of all the model's weights together, or of each unit's, rounded up.

    Together, a layer's density is proportional to (fan_in + fan_out) / (fan_in · fan_out), capped
    at 1. Every unit keeps at least one input, so that narrow layers are never silenced.
    """
    layers = {name: m.weight for name, m in model.named_modules() if isinstance(m, Linear)}
    shapes = np.array([weight.shape[1:] for weight in layers.values()])
    sizes, shares = shapes.prod(1), shapes.sum(1).astype(float)
    budget, kept = (1 - sparsity) * sizes.sum(), np.zeros(len(layers))
    for i in np.argsort(sizes / shares):  # those that fill first pass on what they cannot hold
        kept[i] = min(sizes[i], budget * shares[i] / shares.sum())
        budget, shares[i] = budget - kept[i], 0
    for (name, weight), count in zip(layers.items(), kept, strict=True):
        units, fan_in = weight.shape[1:]
        inputs = fan_in - math.ceil(sparsity * fan_in) if per_unit else round(count / units)
        order = population.uniform(f"{name}.mask", units, fan_in).argsort(stable=True)
        weight.mul_(order < max(1, inputs))
