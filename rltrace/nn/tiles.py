"""Linear functions of binary features: tables and tile codes."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rltrace.core.accelerate import stored
from rltrace.core.population import Population
from rltrace.nn.layers import one_hot


class _Lookup(torch.autograd.Function):
    """wᵀx by reading the active weights, with the gradient x written as a comparison.

    Indexing's own gradient scatters into a tensor of zeros, which costs two more passes over
    the weights than a comparison that fuses into the trace update.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor, index: Tensor) -> Tensor:  # (P, A, K, F), (P, T, K)
        ctx.save_for_backward(index)
        ctx.features = weight.shape[-1]
        active = index.mT[:, None].expand(-1, weight.shape[1], -1, -1)
        return stored(weight.gather(3, active.long()).sum(2)).mT  # (P, T, A)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x = stored(one_hot(ctx.saved_tensors[0], ctx.features).to(grad.dtype))  # (P, T, K, F)
        return (x[:, :, None] * stored(grad.contiguous())[..., None, None]).sum(1), None


class BinaryLinear(nn.Module):
    """A linear function, from zero weights, of K groups of features with one active in each."""

    def __init__(self, population: Population, outputs: int, groups: int, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(population.zeros(outputs, groups, features))

    def active(self, obs: Tensor) -> Tensor:
        """The active feature of each group, (P, ..., K)."""
        raise NotImplementedError

    def forward(self, obs: Tensor) -> Tensor:
        index = self.active(obs)
        values = _Lookup.apply(self.weight, index.reshape(len(index), -1, index.shape[-1]))
        return values.reshape(*index.shape[:-1], -1)


class Table(BinaryLinear):
    """One weight for each state and output."""

    def __init__(self, population: Population, states: int, outputs: int) -> None:
        super().__init__(population, outputs, 1, states)

    def active(self, obs: Tensor) -> Tensor:
        return obs[..., None]


class Tiles(BinaryLinear):
    """Tile coding without hashing (Sutton and Barto 2018, section 9.5.4).

    Each range is cut into `tiles` tiles. In dimension d, tiling k is shifted by k(2d + 1) steps
    of 1/`tilings` tile. Observations outside the space count as its edge.
    """

    def __init__(
        self, population: Population, space: Box, outputs: int, tilings: int = 8, tiles: int = 8
    ) -> None:
        dims = np.arange(space.shape[0])
        super().__init__(population, outputs, tilings, (tiles + 1) ** len(dims))
        self.tilings, self.cells = tilings, tilings * tiles
        scale = self.cells / (space.high.astype(float) - space.low)
        first = np.floor(space.low * scale + 1e-4)  # the margin absorbs float32 bounds
        shift = (first[:, None] + np.outer(2 * dims + 1, np.arange(tilings))) % tilings  # (D, K)
        self.scale, self.first, self.shift, self.stride = (
            torch.tensor(x, dtype=population.dtype, device=population.device)
            for x in (scale, first, shift, (tiles + 1) ** dims)
        )

    def active(self, obs: Tensor) -> Tensor:
        cell = ((obs * self.scale).floor() - self.first).int().clamp(0, self.cells)
        tile = (
            (stored(cell)[..., None] + self.shift + 0.5) / self.tilings
        ).floor()  # (P, ..., D, K)
        return stored((tile * self.stride[:, None]).sum(-2).int())
