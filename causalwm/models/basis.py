"""Fixed nonlinear features of any inputs: a few curves of each, and the products of pairs."""

import math

import torch
from torch import Tensor

CURVES = 4
PAIRED = 20  # inputs, past which there are no products


class Basis:
    """In the units of the rows `x`, (n, D). Every feature levels off far from them.

    `groups` are for `ridge`, from 0: each input's curves; the products among the first `states`
    inputs; and the other products.
    """

    def __init__(self, x: Tensor, states: int) -> None:
        spread, self.mean = torch.std_mean(x, 0, correction=0)
        self.spread = spread.where(spread > 0, torch.inf)
        count, paired = x.shape[1], x.shape[1] * (x.shape[1] <= PAIRED)
        self.orders = torch.arange(1, CURVES + 1, device=x.device)[:, None]
        self.pairs = torch.triu_indices(paired, paired, device=x.device)
        own = torch.arange(count, device=x.device).repeat(CURVES)
        self.groups = torch.cat([own, count + (self.pairs[1] >= states)])

    def __call__(self, x: Tensor) -> Tensor:
        """(..., D) → (..., F)."""
        z = (x - self.mean) / self.spread
        angle = math.pi * (1.2 * z).sigmoid()[..., None, :] * self.orders
        z = z.clamp(-5, 5)
        products = z[..., self.pairs[0]] * z[..., self.pairs[1]]
        return torch.cat([(angle.cos() / self.orders).flatten(-2), products], -1)
