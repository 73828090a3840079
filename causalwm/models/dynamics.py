"""FOCUS's model: a Gaussian network for each next-state variable, which sees only its parents.

    s′_j ~ N(G_jj·s_j + μ_j((s, a)∘G_·j), σ_j((s, a)∘G_·j)²)

The skip connection is masked too, or it would leak a variable that is not a parent. Reward is one
more head, and termination a classifier of (s, a, s′); neither is masked. All is in `Scaled` units.
Shapes: P members, E networks in an ensemble, B rows, S state variables, H = S + 1 heads.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.models.scaled import Scaled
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
    """Once trained, each head's networks are in order of held-out error; `elites` are used."""

    def __init__(
        self,
        population: Population,
        data: Scaled,
        ensemble: int,
        elites: int,
        hidden: Sequence[int],
        sines: float = 0.0,
    ) -> None:
        super().__init__()
        self.data, self.ensemble, self.elites = data, ensemble, elites
        self.states, inputs = data.s.shape[1], data.s.shape[1] + data.a.shape[1]
        self.heads = heads = self.states + 1
        sizes, activation = [inputs, *hidden, 2], partial(_activation, sines)
        self.networks = Networks(population, ensemble * heads, sizes, "dynamics", activation)
        self.ending = Networks(population, 1, [inputs + self.states, *hidden, 1], "ending", F.silu)
        self.mask = nn.Buffer(population.zeros(heads, inputs, dtype=torch.bool))
        self.skips = nn.Buffer(population.zeros(heads, dtype=torch.bool))  # G_jj
        self.centre, self.scale = (nn.Buffer(population.zeros(heads)) for _ in range(2))
        low, high = torch.cat([data.s, data.next_s]).aminmax(dim=0)
        self.limits = 2 * low - high, 2 * high - low  # so that a long rollout stays finite
        self.rewards = data.r.aminmax()  # a policy would seek out any reward above these
        ended = int(data.terminated[: data.train].sum())
        self.log_odds = (torch.tensor(ended / data.train, device="cpu").double().logit()).item()

    def set_graph(self, masks: Tensor) -> None:
        """Each member's graph, (P, S + action columns, S). It decides what the heads predict."""
        data, inputs = self.data, self.mask.shape[2]
        column = torch.arange(inputs, device=masks.device).clamp(max=masks.shape[1] - 1)  # one-hot
        self.mask.fill_(True)[:, : self.states] = masks[:, column].mT.to(self.mask.device)
        self.skips[:, : self.states] = masks.diagonal(0, 1, 2)
        r, s, next_s = (x[: data.train] for x in (data.r[:, None], data.s, data.next_s))
        absolute, change = (
            torch.stack(torch.std_mean(torch.cat([x, r], 1), 0, correction=0))[:, None]
            for x in (next_s, next_s - s)
        )
        scale, centre = torch.where(self.skips, change, absolute)
        self.scale.copy_(scale)
        self.centre.copy_(centre)

    def _origin(self, s: Tensor) -> Tensor:
        """What a head's output is added to. (P, E, B, S) → (P, E, B, H)."""
        return (
            torch.where(self.skips[:, None, None], F.pad(s, (0, 1)), 0) + self.centre[:, None, None]
        )

    def targets(self, s: Tensor, r: Tensor, next_s: Tensor) -> Tensor:
        """What the heads learn, standardised, (P, E, B, H)."""
        scale = self.scale[:, None, None]
        change = torch.cat([next_s, r[..., None]], -1) - self._origin(s)
        return torch.where(scale > 0, change / scale, 0)

    def outputs(self, s: Tensor, a: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Means and log variances of `targets` by the first `count` networks of each head.

        (P, E or 1, B, ...) → (P, E, B, H).
        """
        x = torch.cat([s.mT, a.mT], 2).expand(-1, count, -1, -1)
        x = torch.where(self.mask[:, None, :, :, None], x[:, :, None], 0).flatten(1, 2).mT
        y = self.networks(x, self.networks.weights[:, : count * self.heads])
        mean, raw = y.unflatten(1, (count, self.heads)).transpose(2, 3).unbind(-1)
        low, high = LOG_VARIANCE
        return mean, low + F.softplus(high - F.softplus(high - raw) - low)

    def forward(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """Each elite's mean and deviation of (s′, r). (P, B, ...) → (P, E, B, H)."""
        mean, log_variance = self.outputs(s[:, None], a[:, None], self.elites)
        scale = self.scale[:, None, None]
        return self._origin(s[:, None]) + scale * mean, scale * (log_variance / 2).exp()

    def error(self, s: Tensor, a: Tensor, r: Tensor, next_s: Tensor) -> Tensor:
        """The mean squared error of the elites' mean on rows (B, ...). (P, H)."""
        miss = self(s[None], a[None])[0].mean(1) - torch.cat([next_s, r[:, None]], 1)
        return miss.square().mean(1)

    def usual_uncertainty(self) -> Tensor:
        """The mean on the held-out rows, (P,)."""
        s, a = (x[None, self.data.train :] for x in (self.data.s, self.data.a))
        return _uncertainty(self(s, a)[1]).mean(1)

    def ending_logit(self, s: Tensor, a: Tensor, next_s: Tensor) -> Tensor:
        """As if half of all steps terminated, (P, B). The true share adds `log_odds`."""
        return self.ending(torch.cat([s, a, next_s], -1)[:, None])[:, 0, :, 0]

    def step(self, s: Tensor, a: Tensor, uniform: Tensor) -> Step:
        """Sample from one elite for each row, with uniform numbers (P, B, S + 2)."""
        mean, std = self(s, a)
        chosen = one_hot((uniform[..., 0] * self.elites).long(), self.elites).mT[..., None]
        centre, spread = ((x * chosen).sum(1) for x in (mean, std))
        normal = math.sqrt(2) * torch.erfinv(2 * uniform[..., 2:] - 1)
        next_s = (centre[..., :-1] + spread[..., :-1] * normal).clamp(*self.limits)
        terminated = uniform[..., 1] < (self.ending_logit(s, a, next_s) + self.log_odds).sigmoid()
        means = mean[..., :-1].transpose(1, 2)
        return Step(
            next_s, centre[..., -1].clamp(*self.rewards), terminated, _uncertainty(std), means
        )


def _activation(sines: float, x: Tensor) -> Tensor:
    """A share of the units are sines, which carry an angle's effect past the logged range."""
    waves, others = x.tensor_split([round(sines * x.shape[1])], 1)
    return torch.cat([waves.sin(), F.silu(others)], 1)


def _uncertainty(std: Tensor) -> Tensor:
    return std[..., :-1].square().sum(-1).amax(1).sqrt()
