"""How well learned blocks match the true ones: R² of kernel ridge regressions, both ways."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

PENALTIES = (1.0, 0.1, 0.01, 0.001)
WIDTHS = tuple(10 ** (4 * k / 3 - 2) for k in range(4))  # γ of exp(−γ‖x − x′‖²)
CENTRES, FOLDS = 200, 3


def r2(x: Tensor, targets: Sequence[Tensor]) -> Tensor:
    """Each target's R² from `x` on the second half of the rows, averaged over its columns.

    The first half standardises, fits, and chooses α and γ for each target by cross-validation on
    unbroken stretches. The kernel is Nyström's approximation, from `CENTRES` rows.
    """
    half = len(x) // 2
    x, y = _standard(x, half), _standard(torch.cat(list(targets), 1), half)
    columns = list(pairwise(accumulate((t.shape[1] for t in targets), initial=0)))
    distances = torch.cdist(
        x, x[:half][(every := slice(0, half, max(1, half // CENTRES)))]
    ).square()
    identity = torch.eye(distances.shape[1], dtype=x.dtype, device=x.device)
    errors, scores = [], []
    for width in WIDTHS:
        kernel = (-width * distances).clamp(min=-50).exp()
        folds = list(zip(kernel[:half].chunk(FOLDS), y[:half].chunk(FOLDS), strict=True))
        grams = torch.stack([k.T @ k for k, _ in folds])
        moments = torch.stack([k.T @ target for k, target in folds])
        # Each fold left out, and then none.
        grams, moments = (torch.cat([m.sum(0) - m, m.sum(0)[None]]) for m in (grams, moments))
        for penalty in PENALTIES:
            weights = torch.linalg.solve(
                grams + penalty * (kernel[every] + 1e-6 * identity), moments
            )
            gaps = torch.cat(
                [k @ w - target for (k, target), w in zip(folds, weights, strict=False)]
            )
            errors.append(gaps.square().mean(0))
            missed = (kernel[half:] @ weights[-1] - y[half:]).square().mean(0)
            scores.append(1 - missed / y[half:].var(0, correction=0).clamp(min=1e-12))
    error, score = torch.stack(errors), torch.stack(scores)
    return torch.stack([score[error[:, a:b].mean(1).argmin(), a:b].mean() for a, b in columns])


def matrix(inputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """A row for each block of `inputs`, and a column for each of `targets`."""
    return torch.stack([r2(x, targets) for x in inputs])


def _standard(x: Tensor, rows: int) -> Tensor:
    deviation, mean = torch.std_mean(x[:rows].double(), 0)
    return (x - mean) / deviation.clamp(min=1e-12)
