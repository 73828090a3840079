"""The population axis: settings × seeds, trained in one step."""

from collections.abc import Mapping, Sequence
from itertools import product

import torch
from torch import Tensor, nn

from rltrace.core.seeding import Noise
from rltrace.core.settings import Numbers


class Population:
    """Member `i` has setting `i // len(seeds)` and seed `seeds[i % len(seeds)]`."""

    def __init__(
        self,
        seeds: Sequence[int],
        grids: Mapping[str, Sequence[float]] | None = None,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.seeds, self.grids = list(seeds), dict(grids or {})
        self.device, self.dtype = torch.device(device), dtype
        self.settings = [
            dict(zip(self.grids, values, strict=True)) for values in product(*self.grids.values())
        ]
        self.size = len(self.settings) * len(self.seeds)

    def members(self) -> list[dict[str, float]]:
        """Each member's seed and swept keys."""
        return [{"seed": seed, **setting} for setting in self.settings for seed in self.seeds]

    def copies(self, count: int) -> "Population":
        """`count` members in place of each, with its setting and with seeds of their own."""
        seeds = [count * seed + i for seed in self.seeds for i in range(count)]
        return Population(seeds, self.grids, self.device, self.dtype)

    def number(self, key: str, value: Numbers | None) -> Tensor:
        """Each member's value of a sweepable key, (P,)."""
        values = [setting.get(key, value) for setting in self.settings]
        column = torch.tensor(values, dtype=self.dtype, device=self.device)
        return column.repeat_interleave(len(self.seeds))

    def zeros(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """(P, *shape)."""
        return torch.zeros(self.size, *shape, dtype=dtype or self.dtype, device=self.device)

    def noise(self, purpose: str, size: int) -> Noise:
        """Random streams that depend on a member's seed and not on its setting."""
        seeds = torch.tensor(self.seeds, device=self.device).repeat(len(self.settings))
        return Noise(seeds, purpose, size, self.dtype)

    def uniform(self, purpose: str, *shape: int) -> Tensor:
        """One draw on (0, 1) for initialisation, (P, *shape)."""
        seeds = torch.tensor(self.seeds, device=self.device)
        noise = Noise(seeds, purpose, torch.Size(shape).numel(), self.dtype)
        draws = noise.uniform(torch.zeros_like(seeds))
        return draws.repeat(len(self.settings), 1).view(self.size, *shape)


class Swept(nn.Module):
    """Some of the algorithm's sweepable keys, each (P,), read as `swept[key]`."""

    def __init__(self, population: Population, settings: object, keys: Sequence[str]) -> None:
        super().__init__()
        self.keys = list(keys)
        columns = [population.number(f"algo.{key}", getattr(settings, key)) for key in keys]
        self.values = nn.Buffer(torch.stack(columns, 1), persistent=False)

    def __getitem__(self, key: str) -> Tensor:
        return self.values[:, self.keys.index(key)]


def per_member(x: Tensor, like: Tensor) -> Tensor:
    """Shape (P,) or () to broadcast along the first axis of `like`, never along its last."""
    return x.reshape(x.shape + (1,) * (like.dim() - x.dim()))


def assign(target: Tensor, mask: Tensor, value: Tensor | float) -> None:
    """`target[mask] = value[mask]` over members, with fixed shapes."""
    target.copy_(torch.where(per_member(mask, target), value, target))
