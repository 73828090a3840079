"""FOCUS's model: a Gaussian network for each next-state variable, which sees only its parents.

    s′_j ~ N(G_jj·s_j + μ_j((s, a)∘G_·j), σ_j((s, a)∘G_·j)²)

The skip connection is masked too, or it would leak a variable that is not a parent. Reward is one
more head, and termination a classifier of (s, a, s′); neither is masked. A variable that never
changed within a logged step has no head, and is carried over. All is in `Scaled` units.
Shapes: P members, E networks in an ensemble, B rows, S state variables, H ≤ S + 1 heads, K = E·H.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.models.scaled import Scaled
from causalwm.policies.sac import Rows
from rltrace.core.population import Population
from rltrace.nn import Networks, one_hot

LOG_VARIANCE = (-10.0, 0.5)  # soft bounds, in units of the target's variance


class Step(NamedTuple):
    """An imagined transition of each row, (P, B, ...)."""

    next_s: Tensor
    r: Tensor
    terminated: Tensor
    uncertainty: Tensor  # MOPO's: the largest ‖σ‖ in the ensemble
    means: Tensor  # each elite's next state, (P, B, E, S)


class MaskedDynamics(nn.Module):
    """Once trained, each head's networks are in order of held-out error; `elites` are used.

    `minmax` is the scaling of GALILEO's authors: absolute targets, and all mapped into [0, 1].
    """

    def __init__(
        self,
        population: Population,
        data: Scaled,
        ensemble: int,
        elites: int,
        hidden: Sequence[int],
        sines: float = 0.0,
        linear: bool = False,
        minmax: bool = False,
    ) -> None:
        super().__init__()
        self.data, self.ensemble, self.elites, self.minmax = data, ensemble, elites, minmax
        s, a, r, next_s, terminated = data.typical
        self.states, inputs = s.shape[1], s.shape[1] + a.shape[1]
        self.columns = torch.as_tensor([*data.changes, True], device=data.device).nonzero()[:, 0]
        self.heads = heads = len(self.columns)  # of (s′, r)
        first, last = self.ends(inputs)
        sizes, activation = [first, *hidden, last], partial(waves, sines)
        self.networks = Networks(
            population, ensemble * heads, sizes, "dynamics", activation, linear
        )
        self.ending = Networks(population, 1, [inputs + self.states, *hidden, 1], "ending", F.silu)
        self.mask = nn.Buffer(population.zeros(heads, inputs, dtype=torch.bool))
        self.skips = nn.Buffer(population.zeros(heads, dtype=torch.bool))  # G_jj
        self.centre, self.scale = (nn.Buffer(population.zeros(heads)) for _ in range(2))
        self.labelled = torch.as_tensor(data.variables[0].labelled, device=data.device)
        low, high = torch.cat([s, next_s]).aminmax(dim=0)
        self.limits = 2 * low - high, 2 * high - low  # so that a long rollout stays finite
        self.rewards = r.aminmax()  # a policy would seek out any reward above these
        self.least, most = torch.cat([s, a], 1).aminmax(dim=0)
        self.span = torch.where(most > self.least, most - self.least, 1)
        self.span[self.states :] *= 1.2 if minmax else 1
        ended = terminated[: data.train_size].double().mean()
        self.log_odds = ended.logit().item()

    def ends(self, inputs: int) -> tuple[int, int]:
        """How many inputs and outputs a network has."""
        return inputs, 2

    def member(self, index: int) -> Self:
        """A copy of one member's model."""
        one = deepcopy(self, {id(self.data): self.data})
        for name, x in (*one.named_parameters(), *one.named_buffers()):
            if not name.startswith("data."):
                x.data = x.data[index : index + 1]
        return one.requires_grad_(False)

    def set_graph(self, masks: Tensor) -> None:
        """Each member's graph, (P, S + A, S), or with one row for a discrete action. It decides
        what the heads predict."""
        inputs, masks, moving = self.mask.shape[2], masks.to(self.mask.device), self.columns[:-1]
        column = torch.arange(inputs, device=masks.device).clamp(max=masks.shape[1] - 1)  # one-hot
        self.mask.fill_(True)[:, :-1] = masks[:, column].mT[:, moving]
        self.skips[:, :-1] = masks.diagonal(0, 1, 2)[:, moving] & (not self.minmax)
        s, _, r, next_s, _ = (x[: self.data.train_size] for x in self.data.typical)
        absolute, change = (
            torch.stack(self._units(torch.cat([x[:, moving], r[:, None]], 1)))[:, None]
            for x in (next_s, next_s - s)
        )
        scale, centre = torch.where(self.skips, change, absolute)
        self.scale.copy_(scale)
        self.centre.copy_(centre)

    def _units(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and the centre of each column."""
        if self.minmax:
            return 1.2 * (y.amax(0) - y.amin(0)), y.amin(0)
        return torch.std_mean(y, 0, correction=0)

    def _of_heads(self, y: Tensor) -> Tensor:
        """(..., S + 1) → (..., H)."""
        return y[..., self.columns] if self.heads <= self.states else y

    def _among(self, others: Tensor, y: Tensor) -> Tensor:
        """(..., H) → (..., S + 1), with `others`, (..., S), where there is no head."""
        if self.heads > self.states:
            return y
        return F.pad(others, (0, 1)).expand(*y.shape[:-1], -1).index_copy(-1, self.columns, y)

    def _origin(self, s: Tensor) -> Tensor:
        """What a head's output is added to. (P, E, B, S) → (P, E, B, H)."""
        kept = torch.where(self.skips[:, None, None], self._of_heads(F.pad(s, (0, 1))), 0)
        return kept + self.centre[:, None, None]

    def targets(self, rows: Rows) -> Tensor:
        """What the heads learn from rows (P, E or 1, B, ...), standardised."""
        scale = self.scale[:, None, None]
        outcome = self._of_heads(torch.cat([rows.next_s, rows.r[..., None]], -1))
        return torch.where(scale > 0, (outcome - self._origin(rows.s)) / scale, 0)

    def outcome(self, s: Tensor, y: Tensor) -> Tensor:
        """(s′, r) from `targets`' units, (P, E, B, S + 1)."""
        return self._among(s, self._origin(s) + self.scale[:, None, None] * y)

    def inputs(self, s: Tensor, a: Tensor, count: int) -> Tensor:
        """What each head's first `count` networks see. (P, E or 1, B, ...) → (P, K, B, ...)."""
        x = torch.cat([s.mT, a.mT], 2).expand(-1, count, -1, -1)
        x = (x - self.least[:, None]) / self.span[:, None] if self.minmax else x
        return torch.where(self.mask[:, None, :, :, None], x[:, :, None], 0).flatten(1, 2).mT

    def by_row(self, y: Tensor) -> Tensor:
        """(P, K, B, ...) → (P, E, B, H, ...)."""
        return y.unflatten(1, (-1, self.heads)).transpose(2, 3)

    def by_network(self, y: Tensor, count: int) -> Tensor:
        """(P, E or 1, B, H) → (P, K, B)."""
        return y.mT.expand(-1, count, -1, -1).flatten(1, 2)

    def outputs(
        self, s: Tensor, a: Tensor, count: int, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Means and log variances of `targets` by the first `count` networks of each head.

        (P, E or 1, B, ...) → (P, E, B, H).
        """
        weights = self.networks.weights[:, : count * self.heads] if weights is None else weights
        mean, raw = self.by_row(self.networks(self.inputs(s, a, count), weights)).unbind(-1)
        return mean, log_variance(raw)

    def features(self, s: Tensor, a: Tensor) -> Tensor:
        """The elites' last hidden units. (P, 1, B, ...) → (P, K, B, F)."""
        x = self.inputs(s, a, self.elites)
        units = self.networks.with_features(x, self.networks.weights[:, : x.shape[1]])[1]
        return units[..., : units.shape[3] - self.networks.linear * x.shape[3]]

    def forward(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """Each elite's mean and deviation of (s′, r). (P, B, ...) → (P, E, B, S + 1)."""
        s = s[:, None]
        mean, log_variance = self.outputs(s, a[:, None], self.elites)
        std = self.scale[:, None, None] * (log_variance / 2).exp()
        return self.outcome(s, mean), self._among(torch.zeros_like(s), std)

    def mean(self, s: Tensor, a: Tensor) -> Tensor:
        """The elites' mean of (s′, r). (P or 1, B, ...) → (P, B, S + 1)."""
        return self(s, a)[0].mean(1)

    def error(self, rows: Rows) -> Tensor:
        """The mean squared error of that mean on rows (P or 1, B, ...). (P, S + 1)."""
        miss = self.mean(rows.s, rows.a) - torch.cat([rows.next_s, rows.r[..., None]], -1)
        return miss.square().mean(1)

    def usual_uncertainty(self) -> Tensor:
        """The mean on the held-out rows, (P,)."""
        rows = self.data.held_out()
        return _uncertainty(self(rows.s, rows.a)[1]).mean(1)

    def ending_logit(self, s: Tensor, a: Tensor, next_s: Tensor) -> Tensor:
        """As if half of all steps terminated, (P, B). The true share adds `log_odds`."""
        return self.ending(torch.cat([s, a, next_s], -1)[:, None])[:, 0, :, 0]

    def step(self, s: Tensor, a: Tensor, uniform: Tensor | None) -> Step:
        """Sample from one elite for each row, with uniform numbers (P, B, S + 2). With none, take
        the elites' mean and the likelier ending."""
        mean, std = self(s, a := self.data.decided(a))
        if uniform is None:
            uniform, chosen = s.new_full((1, 1, 3), 0.5), s.new_full((), 1 / self.elites)
        else:
            chosen = one_hot((uniform[..., 0] * self.elites).long(), self.elites).mT[..., None]
        centre, spread = ((x * chosen).sum(1) for x in (mean, std))
        normal = math.sqrt(2) * torch.erfinv(2 * uniform[..., 2:] - 1)
        noise = (spread[..., :-1] * normal).masked_fill(self.labelled, 0)
        next_s = self.data.with_labels(
            (centre[..., :-1] + noise).clamp(*self.limits), uniform[..., 2:]
        )
        terminated = uniform[..., 1] < (self.ending_logit(s, a, next_s) + self.log_odds).sigmoid()
        means = mean[..., :-1].transpose(1, 2)
        return Step(
            next_s, centre[..., -1].clamp(*self.rewards), terminated, _uncertainty(std), means
        )


def waves(sines: float, x: Tensor) -> Tensor:
    """A share of the units are sines, which carry an angle's effect past the logged range."""
    periodic, others = x.tensor_split([round(sines * x.shape[1])], 1)
    return torch.cat([periodic.sin(), F.silu(others)], 1)


def log_variance(raw: Tensor) -> Tensor:
    low, high = LOG_VARIANCE
    return low + F.softplus(high - F.softplus(high - raw) - low)


def _uncertainty(std: Tensor) -> Tensor:
    return std[..., :-1].square().sum(-1).amax(1).sqrt()
