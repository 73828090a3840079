"""The edges of actions that a sample of the rows would wrongly drop.

No edge says "this action does nothing here". A log that barely varied the action cannot say so, and
a small effect may show only in all the rows. That is tested by the covariance of the action's and
the outcome's residuals, given the other inputs (Shah and Peters 2020, arXiv:1804.07203).
"""

import torch
from torch import Tensor

from causalwm.discovery.columns import standardised
from causalwm.discovery.graph import Graph
from causalwm.models.basis import Basis

ROWS = 200_000
OWN_SHARE = 0.1  # of its variance, which the other inputs must leave unexplained
MOVES, UNUSUAL = 30, 0.02  # changes between rows; the share of rows away from its usual value
FAINT = 0.05  # a deviation, as a share of its mean or of 1
BLOCKS, SURE = 100, 4.0  # runs of rows, which may be correlated within; standard errors


def with_doubts(graph: Graph, s: Tensor, a: Tensor, after: Tensor) -> Graph:
    """From the rows in their logged order, in float64."""
    mask, changes = graph.mask.clone(), (after != s).any(0).cpu()
    assumed = torch.zeros_like(mask) if graph.assumed is None else graph.assumed.clone()
    z, y = standardised(torch.cat([s, a], 1)), standardised(after - s)
    for i, action in enumerate(a.T, s.shape[1]):
        kept = [i]
        if not rarely_moved(action):
            others = torch.cat([z[:, :i], z[:, i + 1 :]], 1)
            dose = _shapes(z[:, i])
            left, outcome = _residuals(others, torch.cat([dose, y], 1)).tensor_split(
                [dose.shape[1]], 1
            )
            if left[:, 0].var() > OWN_SHARE:
                mask[i] |= changes & _covary(left, outcome).cpu()
                if mask[i].any() or action.std() > FAINT * action.mean().abs().clamp(min=1):
                    continue
            kept += ((z[:, i] @ z[:, : s.shape[1]]).abs() > 0.99 * len(z)).nonzero()[:, 0].tolist()
        assumed[kept] |= changes & ~mask[kept]
        mask[kept] |= changes
    return graph._replace(mask=mask, assumed=assumed)


def rarely_moved(action: Tensor) -> bool:
    moves, unusual = (action.diff() != 0).sum(), (action != action.median()).double().mean()
    return bool(moves < MOVES or unusual < UNUSUAL)


def _shapes(z: Tensor) -> Tensor:
    """The action; and each of its few values, or else its square."""
    values = z.unique()
    return torch.cat(
        [z[:, None], z[:, None] == values if len(values) <= 10 else z[:, None] ** 2], 1
    )


def _residuals(x: Tensor, y: Tensor) -> Tensor:
    """On the basis too, where there are rows enough for it."""
    curved = Basis(x, x.shape[1])(x)
    features = torch.cat([torch.ones_like(x[:, :1]), x, curved[:, : len(x) // 10]], 1)
    gram = features.T @ features
    gram.diagonal().add_(1e-8 * len(x))
    return y - features @ torch.linalg.solve(gram, features.T @ y)


def _covary(left: Tensor, outcome: Tensor) -> Tensor:
    """For each outcome, whether it goes with any column of `left`. Rounding errors do not count."""
    blocks = min(BLOCKS, len(left))
    sums = torch.stack(
        [
            u.T @ v
            for u, v in zip(left.tensor_split(blocks), outcome.tensor_split(blocks), strict=True)
        ]
    )
    error = sums.std(0) * blocks**0.5 + 1e-5 * len(left)
    return (sums.sum(0).abs() > SURE * error).any(0)
