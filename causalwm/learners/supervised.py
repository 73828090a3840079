"""Maximum likelihood, as in MOPO (Yu et al. 2020, arXiv:2005.13239).

Each network of the ensemble has its own bootstrap sample, and minimises

    ⌊σ²⌋^β·((μ − y)²/σ² + log σ²) + weight_decay·‖w‖²/2

where ⌊·⌋ passes no gradient (Seitzer et al. 2022, arXiv:2203.09168). At β = 0, the plain
likelihood, a network explains rare rewards away as noise.

Each ends with the weights that had its lowest held-out error. The classifier of termination
sees equally many rows of each kind, since terminal ones may be rare.
"""

import math
from collections.abc import Callable
from typing import Annotated, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.models import MaskedDynamics
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population
from rltrace.core.settings import Count, Fraction, Rate, Settings
from rltrace.core.updates import Updates
from rltrace.nn import Adam

POINTS = 20  # looks at the held-out rows


class Supervised(Settings):
    """`steps` updates, with a rate that falls from `lr` to 0 along a cosine."""

    steps: Count = 4000
    hidden: tuple[Count, ...] = (32, 32)
    sines: Annotated[float, Field(ge=0, le=1)] = 0.5
    ensemble: Count = 5
    elites: Count = 3
    batch: Count = 128
    lr: Rate = 0.03
    beta: Fraction = 1.0
    weight_decay: Rate = 5e-5

    @model_validator(mode="after")
    def _enough_networks(self) -> Self:
        if self.elites > self.ensemble:
            raise UserError(f"algo.model.elites={self.elites}: the ensemble has {self.ensemble}.")
        return self


class Fitting(Updates):
    """The stage. It asks for each member's graph when it begins, and for `score` when it ends."""

    name, watched = "model", ("loss", "termination_loss")

    def __init__(
        self,
        keys: Supervised,
        job: Job,
        population: Population,
        model: MaskedDynamics,
        masks: Callable[[], Tensor],
        score: Callable[[], Metrics],
    ) -> None:
        seconds = 3e-3 + 2e-10 * keys.batch * model.networks.weights[0].numel()
        super().__init__(job, population, keys.steps, math.ceil(keys.steps / POINTS), seconds)
        self.model, self.data, self.masks, self.score = model, model.data, masks, score
        self.adam = Adam(model.networks.weights, model.ending.weights)
        self.lr, self.beta, self.weight_decay = (
            nn.Buffer(population.number(f"algo.model.{key}", getattr(keys, key)), persistent=False)
            for key in ("lr", "beta", "weight_decay")
        )
        self.length = nn.Buffer(population.zeros() + keys.steps, persistent=False)
        self.best = nn.Buffer(model.networks.weights.detach().clone())
        self.lowest = nn.Buffer(population.zeros(self.best.shape[1]) + torch.inf)
        self.noise = population.noise("model.rows", (keys.ensemble + 1) * keys.batch)
        self.bootstrap = population.noise("model.bootstrap", keys.ensemble)
        ended = self.data.terminated[: self.data.train]
        self.by_ending = ended.int().argsort(stable=True)  # the rows that go on, then the others
        kinds = [(0, int((~ended).sum())), (int((~ended).sum()), int(ended.sum()))]
        kinds = [kind for kind in kinds if kind[1]] * keys.batch
        self.first, self.among = self.by_ending.new_tensor(kinds[: keys.batch]).T

    def begin_round(self, done: int) -> None:
        if not done:
            self.model.set_graph(self.masks())

    def update(self) -> list[Tensor]:
        model, data = self.model, self.data
        bits = self.noise.bits(self.count).unflatten(1, (model.ensemble + 1, -1))
        rows = self.bootstrap.lookup(bits[:, 1:] % data.train) % data.train  # (P, E, B)
        mean, log_variance = model.outputs(data.s[rows], data.a[rows], model.ensemble)
        miss = mean - model.targets(data.s[rows], data.r[rows], data.next_s[rows])
        terms = miss.square() * (-log_variance).exp() + log_variance  # (P, E, B, H)
        weight = (self.beta[:, None, None, None] * log_variance.detach()).exp()
        loss = (weight * terms).mean(2).sum((1, 2))
        size = model.networks.weights.square().sum((1, 2))

        rows = self.by_ending[self.first + bits[:, 0] % self.among]  # (P, B)
        logit = model.ending_logit(data.s[rows], data.a[rows], data.next_s[rows])
        ending = F.softplus(torch.where(data.terminated[rows], -logit, logit)).mean(1)

        lr = self.lr * (1 + torch.cos(math.pi * self.count.to(loss) / self.length)) / 2
        self.adam.descend(loss + self.weight_decay * size / 2 + ending, [lr, lr])
        return [terms.mean((1, 2, 3)), ending]

    def end_round(self, done: int) -> Metrics:
        model, data, weights = self.model, self.data, self.model.networks.weights
        s, a, r, next_s = (x[data.train :] for x in (data.s, data.a, data.r, data.next_s))
        mean = model.outputs(s[None, None], a[None, None], model.ensemble)[0]
        error = (mean - model.targets(s, r, next_s)).square().mean(2).flatten(1)  # (P, E·H)
        self.best.copy_(torch.where((error < self.lowest)[..., None], weights, self.best))
        self.lowest.copy_(self.lowest.minimum(error))  # NaN from a divergence on
        if done == self.total:
            shape = model.ensemble, model.heads
            order = self.lowest.unflatten(1, shape).argsort(dim=1, stable=True)[..., None]
            weights.copy_(self.best.unflatten(1, shape).take_along_dim(order, 1).flatten(1, 2))
        error = model.error(s, a, r, next_s)
        return {"prediction_error": error[:, :-1].mean(1), "reward_error": error[:, -1]}

    def finish(self) -> Metrics:
        last = self.points[self.total]
        return {name: x for name, x in last.items() if name not in self.watched} | self.score()

    def diverged(self) -> Tensor:
        return self.lowest.isnan().any(1) | super().diverged()
