"""Least squares over every row, with penalties that the data choose.

When the action is nearly a function of the state, its own effect lies along a direction that
gradient descent all but ignores. An exact solution does not depend on that conditioning.

    w = (ΦᵀΦ + Λ)⁻¹Φᵀy

Each group g of features has one penalty, which maximises the evidence (MacKay 1992):

    γ_g = Σ_{i∈g} (1 − λ_g·(ΦᵀΦ + Λ)⁻¹_ii)      σ² = ‖y − Φw‖²/(n − Σγ)      λ_g = σ²γ_g/‖w_g‖²

Group 0 is all but free. So where the others only fit noise, the result is plain least squares.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce

import torch
from torch import Tensor

from rltrace.nn import Networks, one_hot

ITERATIONS = 20
FREE = 1e-4  # group 0's penalty ÷ σ²: a prior deviation of 100
LEAST, MOST = 1e-10, 1e6  # any penalty, for each row
CHUNK = 2**19  # numbers in a chunk of features, to stay in the cache


def chunks(rows: int, width: int, device: torch.device) -> Iterator[Tensor]:
    """Row numbers, in pieces that suit `width` numbers a row."""
    yield from torch.arange(rows, device=device).split(max(256, CHUNK // width))


def total(summed: Callable[[Tensor], Tensor], rows: int, features: int, like: Tensor) -> Tensor:
    """The sum of `summed` over the chunks, for as many regressions as `like` has elements."""
    return reduce(torch.add, map(summed, chunks(rows, features * like.numel(), like.device)))


def moments(x: Tensor, y: Tensor, weight: Tensor | None = None) -> Tensor:
    """The products of the columns [1, x, y], summed over rows (..., B, columns)."""
    z = torch.cat([torch.ones_like(x.mT[..., :1, :]), x.mT, y.mT], -2).double()
    return (z if weight is None else z * weight[..., None, :]) @ z.mT


def ridge(sums: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """From `moments` and the group of each of x's F columns: the bias and weights of each of y's
    O columns, (..., O, 1 + F), and its mean squared residual, (..., O)."""
    return with_penalties(sums, groups)[:2]


def with_penalties(
    sums: Tensor, groups: Tensor, widest: float = math.inf
) -> tuple[Tensor, Tensor, Tensor]:
    """`ridge`, and the diagonal of Λ, (..., O, 1 + F). Outside group 0, no weight's prior deviation
    is above `widest`."""
    groups = torch.cat([groups.new_zeros(1), groups])
    size, inside = len(groups), one_hot(groups, int(groups.max()) + 1).double()  # (1 + F, G)
    gram, cross = sums[..., None, :size, :size], sums[..., size:, :size]
    n, squares = gram[..., 0, :1], sums.diagonal(0, -2, -1)[..., size:, None]
    penalty = torch.where(groups > 0, 1e-3, LEAST) * n
    for _ in range(ITERATIONS):
        inverse = torch.linalg.inv_ex(gram + penalty.diag_embed()).inverse  # NaN if it diverged
        w = (inverse @ cross[..., None])[..., 0]
        misfit = (squares - (w * (cross + penalty * w)).sum(-1, keepdim=True)).clamp(min=0)
        used = (1 - penalty * inverse.diagonal(0, -2, -1)).clamp(min=0) @ inside
        noise = misfit / (n - used.sum(-1, keepdim=True)).clamp(min=1)
        chosen = (used / (w.square() @ inside + 1e-300))[..., groups].clamp(min=widest**-2)
        penalty = (noise * torch.where(groups > 0, chosen, FREE)).clamp(LEAST * n, MOST * n)
    return w, (misfit / n)[..., 0], penalty


def penalised(networks: Networks) -> Tensor:
    """The groups of a last layer's features: 1 for hidden units, and 0 for the linear path."""
    features = networks.shapes[-2][1]
    return (
        torch.arange(features, device=networks.weights.device) < features - networks.inputs
    ).long()


def solve(
    networks: Networks, outputs: list[int], rows: int, summed: Callable[[Tensor], Tensor]
) -> Tensor:
    """Set the last layer of some `outputs`, with a free linear path. Returns `ridge`'s residuals.

    `summed` gives the `moments` of the first K networks' features and targets, (P, K, ...), on a
    chunk of the `rows`.
    """
    weight, bias = networks.last_layer()
    w, residual = ridge(total(summed, rows, weight.shape[-1], bias[..., 0]), penalised(networks))
    bias[:, : w.shape[1], outputs] = w[..., 0].to(bias)
    weight[:, : w.shape[1], outputs] = w[..., 1:].to(weight)
    return residual
