"""A model's mean with its standard error: the last layer solved again, and a jackknife of that.

For each outcome y and each elite network, on every logged row,

    φ = [1, s, a, e(s) | the basis of (s, a) | the network's hidden units]      w = (ΦᵀΦ + Λ)⁻¹Φᵀy

The first part is free, and the evidence chooses the other penalties. No graph masks the first two,
so an edge that was wrongly dropped hides no effect. With the usual action e(s) among the features,
an effect rests on how the log strayed from it. The answer is the elites' mean, and its variance is
Σ(φᵀd)² over these changes d to the weights:

    leaving out one of B blocks of episodes      √((B − 1)/B)·(w₋ᵦ − w)
    what the penalties may have shrunk away      σ·(ΦᵀΦ + Λ)⁻¹Λ^½·η/√draws,   η ~ N(0, I)
    taking one of E elites for their mean        (wₑ − w)/√(E − 1)

Shapes: N rows, H heads, F features of all the elites, D changes; in `Scaled` units.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
import torch
from torch import Tensor
from torch.nn import functional as F

from causalwm.answers.support import SAMPLE, evenly
from causalwm.models import MaskedDynamics, Scaled, ridge
from causalwm.models.basis import Basis

DRAWS = 16
FLOOR = 1e-4  # the least standard error, as a share of an outcome's deviation
WIDEST = 1.0  # prior deviation: large weights that cancel on the log go wild between its actions
WIDER = 1.2  # for the bias of a wrong form, which no resampling shows
CHUNK = 256


class Fit(NamedTuple):
    """Weights are (H, F, 1 + D): w, and then each d."""

    weights: Tensor
    trained: Tensor  # (H, F, 1), without the held-out rows
    noise: Tensor  # (H,), the deviation of a single outcome
    blocks: int


class Responses:
    """Of one member: its `model`, its `data`, and the usual action of states (N, S)."""

    fit: Fit

    def __init__(
        self, model: MaskedDynamics, data: Scaled, usual: Callable[[Tensor], Tensor]
    ) -> None:
        self.model, self.data, self.usual = model, data, usual
        self.sample = rows = data.take(evenly(data.size, SAMPLE, data.device)[None])
        self.basis = Basis(torch.cat([rows.s, rows.a], 2)[0].double(), model.states)
        self.scale = self.changes(rows.s, rows.next_s, rows.r)[0].std(0, correction=0)
        self.unit = self.scale.where(self.scale > 0, 1)

    def changes(self, s: Tensor, next_s: Tensor, r: Tensor) -> Tensor:
        """The outcomes: each head's change of state, and the reward. (..., H)."""
        return torch.cat([next_s.double() - s, r[..., None]], -1)[..., self.model.columns]

    def features(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """The shared ones after the 1, (N, ·), and the hidden units, (H, E, N, ·)."""
        x = torch.cat([s, a], 1).double()
        s, a = s.to(self.data.dtype), a.to(self.data.dtype)
        hidden = self.model.features(s[None, None], a[None, None])[0]
        shared = torch.cat([x, self.usual(s), self.basis(x)], 1)
        hidden = hidden.unflatten(0, (self.model.elites, -1)).transpose(0, 1).mT
        return shared, hidden.to(x.dtype, memory_format=torch.contiguous_format).mT  # N is last

    def predict(self, s: Tensor, a: Tensor, weights: Tensor) -> Tensor:
        """The outcomes under each of C columns of `weights`. (N, ...) → (H, N, C)."""
        parts = [
            self._times(*self.features(*x), weights)
            for x in zip(s.split(CHUNK), a.split(CHUNK), strict=True)
        ]
        return torch.cat(parts, 1)

    def average(self, s: Tensor, a: Tensor) -> Tensor:
        """The mean of `predict` over the rows, (H, 1 + D)."""
        shared, hidden = self.features(s, a)
        return self._times(shared.mean(0, True), hidden.mean(2, True), self.fit.weights)[:, 0]

    def _times(self, shared: Tensor, hidden: Tensor, weights: Tensor) -> Tensor:
        bias, first, rest = weights.tensor_split([1, 1 + shared.shape[1]], 1)
        return torch.baddbmm(bias + shared @ first, hidden.mT.flatten(1, 2).mT, rest)

    def error(self, changed: Tensor) -> Tensor:
        """The standard error, from what each d changed. (H, ..., D) → (H, ...)."""
        floor = (FLOOR * self.scale).reshape(-1, *[1] * (changed.dim() - 2))
        return torch.linalg.vector_norm(changed, dim=-1).hypot(floor)

    def width(self, level: float = 0.05) -> float:
        """Of half an interval, in standard errors."""
        return WIDER * float(scipy.special.stdtrit(self.fit.blocks - 1, 1 - level / 2))

    def solve(self) -> Fit:
        blocks = [self._sums(*block) for block in pairwise([0, *self.data.split.bounds])]
        shared, crossed, own = map(torch.stack, zip(*blocks, strict=True))
        groups = F.pad(2 + self.basis.groups, (shared.shape[2] - 1 - len(self.basis.groups), 0))
        groups = F.pad(groups, (0, own.shape[-1] - 1), value=1)
        learned = self.data.split.bounds.index(self.data.train_size) + 1
        solved = []
        for head, (cross, inner) in enumerate(zip(crossed.unbind(1), own.unbind(1), strict=True)):
            corner = shared[:, int(head + 1 == self.model.heads), None]
            top = torch.cat([corner.expand(-1, inner.shape[1], -1, -1), cross.mT], -1)
            sums = torch.cat([top, torch.cat([cross, inner], -1)], -2)
            solved.append(_jackknife(sums, groups, learned, shared.shape[2]))
        weights, trained, noise = map(torch.stack, zip(*solved, strict=True))
        unit = self.unit[:, None, None]
        return Fit(unit * weights, unit * trained, self.unit * noise, len(blocks))

    def _sums(self, start: int, end: int) -> list[Tensor]:
        """A block's products: of the shared features, of the others and y with those, and of the
        others and y with themselves. A row whose next state is unseen counts only for the reward,
        so the first has two versions."""
        total = [torch.zeros((), device=self.data.device)] * 3
        for index in torch.arange(start, end, device=self.data.device).split(CHUNK):
            s, a, r, next_s, _ = (x[0] for x in self.data.take(index[None]))
            shared, hidden = self.features(s, a)
            shared, y = F.pad(shared, (1, 0), value=1), self.changes(s, next_s, r) / self.unit
            own = torch.cat([hidden.mT, y.T[:, None, None].expand(-1, hidden.shape[1], -1, -1)], 2)
            seen = shared * ~self.data.unseen[index, None]
            own[:-1] *= seen[:, 0]
            sums = torch.stack([seen, shared]).mT @ shared, own @ shared, own @ own.mT
            total = list(map(torch.add, total, sums))
        return total


def _jackknife(sums: Tensor, groups: Tensor, learned: int, shared: int) -> tuple[Tensor, ...]:
    """A head's parts of a `Fit`, from the `moments` of each block and elite, (B, E, ·, ·).

    The first `learned` blocks are not held out, and the first `shared` features are every elite's.
    """
    blocks, elites, whole = *sums.shape[:2], sums.sum(0)
    _, residual, penalty = (x[:, 0] for x in ridge.with_penalties(whole, groups, WIDEST))

    def solved(part: Tensor, right: Tensor | None = None) -> Tensor:
        right = part[..., :-1, -1:] if right is None else right
        return torch.linalg.solve_ex(part[..., :-1, :-1] + penalty.diag_embed(), right).result

    def mean(w: Tensor) -> Tensor:
        """(E, ·, C) → (F, C)."""
        return torch.cat([w[:, :shared].sum(0), w[:, shared:].flatten(0, 1)]) / elites

    w, rows, train = solved(whole), whole[0, 0, 0], sums[:learned].sum(0)
    left_out = solved(whole - sums)[..., 0].movedim(0, 2) - w
    used = solved(whole, whole[:, :-1, :-1]).diagonal(0, 1, 2).sum(1)
    noise = (residual * rows / (rows - used).clamp(min=1)).mean().sqrt()
    normal = w.new_tensor(np.random.default_rng(0).normal(size=(*penalty.shape, DRAWS)))
    shrunk = noise * solved(whole, penalty.sqrt()[..., None] * normal) * (elites / DRAWS) ** 0.5
    alone = (
        w * (elites * torch.eye(elites, device=w.device)[:, None] - 1) / max(1, elites - 1) ** 0.5
    )
    weights = torch.cat([w, (1 - 1 / blocks) ** 0.5 * left_out, shrunk, alone], 2)
    return mean(weights), mean(solved(train)), noise
