"""Random numbers as a pure function of (member seed, purpose, counter).

Nothing advances, so resuming needs only the counters, members never share a generator, and the
draws are the same eager or compiled, on any device. All products stay below 2**63.
"""

import math
import zlib

import torch
from torch import Tensor, nn

_MASK = 2**32 - 1


def _stir(x: Tensor, multiplier: int) -> Tensor:
    return ((x ^ (x >> 15)) * multiplier) & _MASK


def _hash(x: Tensor, key: Tensor | int) -> Tensor:
    """For each key, a permutation of the 32-bit integers."""
    x = _stir(x & _MASK, 0x21F0AAAD) ^ key
    return _stir(_stir(x, 0x735A2D97), 0x21F0AAAD)


class Noise(nn.Module):
    """`size` independent random streams for each member."""

    def __init__(self, seeds: Tensor, purpose: str, size: int, dtype: torch.dtype) -> None:
        super().__init__()
        member = _hash(seeds, zlib.crc32(purpose.encode()))[:, None]
        streams = torch.arange(size, device=seeds.device)
        self.key = nn.Buffer(_hash(streams, member), persistent=False)  # (P, size)
        self.offset = nn.Buffer(_hash(self.key, member), persistent=False)
        self.dtype = dtype

    def bits(self, counter: Tensor) -> Tensor:
        """32-bit integers. (P,) → (P, size)."""
        return _hash(counter[:, None] + self.offset, self.key)

    def lookup(self, counters: Tensor) -> Tensor:
        """Each stream's 32-bit integers at its own counters. (P, size, T) → the same."""
        return _hash(counters + self.offset[..., None], self.key[..., None])

    def uniform(self, counter: Tensor) -> Tensor:
        """Uniform on the open interval (0, 1). (P,) → (P, size)."""
        return ((self.bits(counter) >> 9).to(self.dtype) + 0.5) * 2.0**-23

    def normal(self, counter: Tensor) -> Tensor:
        """Standard normal. (P,) → (P, size)."""
        return math.sqrt(2) * torch.erfinv(2 * self.uniform(counter) - 1)
