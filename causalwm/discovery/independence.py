"""FOCUS's tests (Zhu et al., arXiv:2206.01474): which, given what, and at what threshold.

Input i is a parent of s′_j unless they are independent given all the other inputs, and nothing
from the next step. The former block paths through history and policy; the latter can be colliders.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from causalwm.discovery.columns import standardised
from causalwm.discovery.kci import kci_matrix
from causalwm.models.basis import CURVES, Basis
from rltrace.core.errors import UserError, not_installed

TestName = Literal["kci", "linear", "additive", "cl_kci", "cl_fastkci", "cl_rcit", "cl_fisherz"]
Test = Callable[[Tensor, Tensor], Tensor]  # (n, D), (n, T) → p-values (D, T)


def p_matrix(x: Tensor, y: Tensor, name: TestName, everything: bool) -> Tensor:
    """(D, T). With `everything`, the ablation that also conditions on the other targets."""
    ours: dict[str, Test] = {"kci": kci_matrix, "linear": fisher_z, "additive": additive}
    test = ours.get(name) or partial(_theirs, name[3:])
    if not everything:
        return test(x, y)
    others = (torch.cat([x, y[:, :j], y[:, j + 1 :]], 1) for j in range(y.shape[1]))
    return torch.cat([test(z, y[:, [j]])[: x.shape[1]] for j, z in enumerate(others)], 1)


def threshold(p: Tensor, rule: Literal["bonferroni", "gap"], level: float) -> float:
    """`level` shared among the tests; or the paper's: p_k at the largest p_(k+1)/(k+1) − p_k/k."""
    if rule == "bonferroni" or p.numel() < 2:
        return level / p.numel()
    ordered = p.flatten().sort().values
    ranks = torch.arange(1, p.numel() + 1, device=p.device)
    return ordered[(ordered / ranks).diff().argmax()].item()


def fisher_z(x: Tensor, y: Tensor) -> Tensor:
    """The linear test: √(n − |Z| − 3)·atanh(partial correlation) is standard normal."""
    x, y, found = standardised(x), standardised(y), []
    for i in range(x.shape[1]):
        z, both = torch.cat([x[:, :i], x[:, i + 1 :]], 1), torch.cat([x[:, [i]], y], 1)
        left = both - z @ (torch.linalg.pinv(z) @ both)
        size = left.norm(dim=0)
        left = torch.where(size > 1e-6 * len(x) ** 0.5, left / size, 0)  # else it is rounding
        found.append((left[:, 0] @ left[:, 1:]).clamp(-1, 1))
    statistic = torch.stack(found).atanh().abs() * max(1, len(x) - x.shape[1] - 2) ** 0.5
    return torch.special.erfc(statistic / 2**0.5)


def additive(x: Tensor, y: Tensor) -> Tensor:
    """Wald's tests in a sum of curves, one for each input: w_iᵀ·Cov(w_i)⁻¹·w_i is χ².

    The size of the residual is tested too, since that is where an interaction shows. With too few
    rows to fit the curves, nothing is ruled out.
    """
    (rows, count), terms = x.shape, CURVES + 1
    if rows < 2 * terms * count:
        return x.new_zeros(count, y.shape[1])
    curves = torch.cat([x, Basis(x, count)(x)[:, : CURVES * count]], 1)
    features = standardised(curves.view(rows, terms, count).mT.flatten(1))
    gram = features.T @ features
    gram.diagonal().add_(1e-9 * rows)
    inverse, found = torch.linalg.inv(gram), []
    blocks = inverse.view(count, terms, count, terms).diagonal(0, 0, 2).movedim(2, 0)
    y = standardised(y)
    for _ in range(2):
        w = inverse @ (features.T @ y)
        left, w = y - features @ w, w.view(count, terms, -1)
        noise = left.square().sum(0) / (rows - terms * count - 1) + 1e-10  # else it is rounding
        statistic = (w * torch.linalg.solve(blocks, w)).sum(1).clamp(min=0) / noise
        found.append(torch.special.gammaincc(w.new_tensor(terms / 2), statistic / 2))
        y = left.abs() - left.abs().mean(0)
    return (2 * torch.minimum(*found)).clamp(max=1)


def causal_learn() -> type:
    try:
        from causallearn.utils.cit import CIT
    except ImportError:
        raise not_installed("algo.graph.test", "causal-learn") from None
    return CIT


def _theirs(name: str, x: Tensor, y: Tensor) -> Tensor:
    """causal-learn's test, a pair at a time. Inputs go first: it takes the lower index as x."""
    data, count = standardised(torch.cat([x, y], 1)).cpu().numpy(), x.shape[1]
    test, pairs = causal_learn()(data, name), product(range(count), range(count, data.shape[1]))
    try:
        p = [test(i, j, [k for k in range(count) if k != i]) for i, j in pairs]
    except ValueError as error:
        raise UserError(f"algo.graph.test=cl_{name}: {error}") from None
    return x.new_tensor(np.nan_to_num(np.ravel(p), nan=1)).view(count, -1)
