"""Residual on residual (Robinson 1988), cross-fitted (Chernozhukov et al. 2018).

With m(s) = E[y | s] and e(s) = E[φ(a) | s], the action's effect is what explains y − m by φ − e.

1. For each fold, a network learns e, m and a guess g of that effect from the other folds.
   The last layers of e and m are then solved exactly.
2. Every row gets its residuals, and g, from the network that never saw it. W minimises

       Σ (y − m(s) − ψ(s)ᵀ·W·(φ(a) − e(s)))² + penalties

3. m is solved again under that W.

An error in m or in e alone does not bias W to first order. Its average linear effect has no
penalty; those of its curvature and of its dependence on the state are chosen by the evidence.
m is b + (1 − κ)·ψᵀWe, and is fitted to y less the action's part, which is far less noisy than y.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from causalwm.learners.base import Context, Learner, gaussian_loss
from causalwm.learners.supervised import Fitting
from causalwm.models import OrthogonalDynamics, ridge
from causalwm.models.dynamics import log_variance
from causalwm.models.orthogonal import Parts
from causalwm.policies.sac import Rows
from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.settings import Count, Whole
from rltrace.core.updates import Updates

MAX_NUMBERS = 2**28  # in the final regressions' matrices: 2 GB
TINY, MOST = 1e-8, 1.0  # a squared error; the weight of the actions' loss


class Orthogonal(Learner):
    """`ensemble` is the number of folds, and `curves` that of the sines of each action."""

    ensemble: Annotated[Count, Field(ge=2)] = 5
    curves: Whole = 6

    def resolve(self, job: Job, rows: int) -> "Orthogonal":
        if rows < 2 * self.ensemble:
            raise UserError(f"dataset: {rows} rows are too few for {self.ensemble} folds.")
        return self

    def stages(self, context: Context) -> Sequence[Updates]:
        sizes = self.ensemble, self.hidden, self.sines, self.curves
        model = OrthogonalDynamics(context.population, context.data, *sizes)
        terms = int((model.groups >= 0).sum())
        if (numbers := model.explained.numel() * terms**2) > MAX_NUMBERS:
            raise UserError(
                f"algo.model=orthogonal: its regressions on {terms:,} terms would take "
                f"{numbers * 8 / 1e9:.1f} GB, and the limit is 2.1. Use fewer seeds, a smaller "
                "algo.model.curves, or algo.model=supervised."
            )
        return [CrossFitting(self, context, model)]


class CrossFitting(Fitting):
    """Row i is in fold i mod E, and network e learns from the others."""

    model: OrthogonalDynamics
    watched = ("loss", "action_loss", "termination_loss")

    def _parts(self, rows: Rows) -> tuple[Tensor, Parts]:
        """y, (P, K, 1, B), and the model's."""
        y = self.model.by_network(self.model.targets(rows), self.model.ensemble)
        return y[:, :, None], self.model.parts(rows.s, rows.a)

    def _misses(self, rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
        """In step 1: y's residual, its log variance, and ‖φ − e‖². Each (P, K, B)."""
        y, parts = self._parts(rows)
        change = parts.doses - parts.usual
        miss = (y - parts.baseline)[:, :, 0] - (parts.guesses * change.detach()).sum(2)
        return miss, log_variance(parts.raw_variance[:, :, 0]), change.square().sum(2)

    def loss(self, bits: Tensor) -> list[Tensor]:
        folds = self.model.ensemble
        own, rounds = (
            torch.arange(folds, device=bits.device)[:, None],
            self.data.train_size // folds,
        )
        index = bits % rounds * folds + (own + 1 + bits // rounds % (folds - 1)) % folds
        miss, spread, actions = map(self.model.by_row, self._misses(self.data.take(index)))
        plain, weighted = gaussian_loss(miss, spread, self.beta)
        # As in a joint likelihood, or the noisier of the two would take over the hidden units.
        balance = (miss.square().mean(2) / (actions.mean(2) + TINY)).detach().clamp(max=MOST)
        loss = (weighted.mean(2) + balance * actions.mean(2)).sum((1, 2))
        return [loss, plain.mean((1, 2, 3)), actions.mean((1, 2, 3))]

    def error_on(self, rows: Rows) -> Tensor:
        miss, _, actions = self._misses(Rows(*(x[:, None] for x in rows)))
        return (miss.square().mean(2) + TINY) * (actions.mean(2) + TINY)

    def conclude(self) -> None:
        model, train = self.model, self.data.train_size
        ridge.solve(model.networks, list(range(2, 2 + model.width)), train, self._usual)
        before = self._solve_baseline()
        i, j = (model.groups >= 0).nonzero().T
        sums = ridge.total(partial(self._effects, i, j), train, len(i), model.centring)
        w = ridge.ridge(sums, model.groups[i, j])[0]
        model.effects[:, :, i, j] = w[:, :, 0, 1:].to(model.effects)
        model.explained.copy_(((before + 1e-12) / (self._solve_baseline() + 1e-12)).log())

    def _solve_baseline(self) -> Tensor:
        """Set b and κ. Returns the mean squared residuals, (P, K)."""
        model, (weight, bias) = self.model, self.model.networks.last_layer()
        groups = torch.cat([ridge.penalised(model.networks), model.groups[0, :1]])
        sums = ridge.total(self._baseline, self.data.train_size, len(groups), model.centring)
        w, residual = (x[:, :, 0].to(bias) for x in ridge.ridge(sums, groups))
        bias[:, :, 0], weight[:, :, 0], model.centring[:] = w[..., 0], w[..., 1:-1], -w[..., -1]
        return residual

    def _seen(self, index: Tensor) -> Tensor:
        """Whether each network learns from each row, (K, B)."""
        folds = torch.arange(self.model.ensemble, device=index.device)[:, None]
        return (index % self.model.ensemble != folds).repeat_interleave(self.model.heads, 0)

    def _usual(self, index: Tensor) -> Tensor:
        parts = self._parts(self.data.take(index[None, None]))[1]
        return ridge.moments(parts.features.mT, parts.doses.mT, self._seen(index))

    def _baseline(self, index: Tensor) -> Tensor:
        y, parts = self._parts(self.data.take(index[None, None]))
        acted, usual = self.model.responses(parts)
        x = torch.cat([parts.features, usual], 2)
        return ridge.moments(x.mT, (y - acted).mT, self._seen(index))

    def _effects(self, i: Tensor, j: Tensor, index: Tensor) -> Tensor:
        """The moments of ψ_i·(φ_j − e_j) and y − m. Each network has its own hidden units."""
        model, folds = self.model, self.model.ensemble
        y, parts = self._parts(self.data.take(index[None, None]))
        m = parts.baseline + (1 - model.centring[..., None, None]) * model.responses(parts)[1]
        seen = self._seen(index)[:, None]
        miss, change, guesses = (
            x.masked_fill(seen, 0).unflatten(1, (folds, -1)).sum(1).repeat(1, folds, 1, 1)
            for x in (y - m, parts.doses - parts.usual, parts.guesses)
        )
        modifiers = parts._replace(guesses=guesses).modifiers()
        return ridge.moments((modifiers.index_select(2, i) * change.index_select(2, j)).mT, miss.mT)
