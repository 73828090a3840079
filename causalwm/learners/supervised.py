"""Maximum likelihood, as in MOPO (Yu et al. 2020, arXiv:2005.13239).

Each network of the ensemble has its own bootstrap sample, and minimises

    ⌊σ²⌋^β·((μ − y)²/σ² + log σ²) + weight_decay·‖w‖²/2

where ⌊·⌋ passes no gradient (Seitzer et al. 2022, arXiv:2203.09168). At β = 0, the plain
likelihood, a network explains rare rewards away as noise.

Each ends with the weights that had its lowest held-out error. With `solve`, it also has a linear
path, and its mean's last layer is then solved exactly on all the rows. The classifier of
termination sees equally many rows of each kind, since terminal ones may be rare.
"""

import math
from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.data import Random, Replay
from causalwm.learners.base import Context, Learner, Learning, cosine, gaussian_loss
from causalwm.models import MaskedDynamics, ridge
from causalwm.policies.sac import Rows
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics
from rltrace.core.settings import Count
from rltrace.core.updates import Updates
from rltrace.nn import Adam

POINTS = 20  # looks at the held-out rows


class Supervised(Learner):
    """By default it solves, except on our own agents' data, which explore widely."""

    elites: Count = 3
    solve: bool | None = None
    scaling: Literal["standard", "minmax"] = "standard"

    @model_validator(mode="after")
    def _enough_networks(self) -> Self:
        if self.elites > self.ensemble:
            raise UserError(f"algo.model.elites={self.elites}: the ensemble has {self.ensemble}.")
        return self

    def resolve(self, job: Job, rows: int) -> "Supervised":
        usual = not isinstance(job.dataset, Random | Replay)
        return self.model_copy(update={"solve": usual}) if self.solve is None else self

    def model(self, context: Context) -> MaskedDynamics:
        sizes = self.ensemble, self.elites, self.hidden, self.sines
        options = bool(self.solve), self.scaling == "minmax"
        return MaskedDynamics(context.population, context.data, *sizes, *options)

    def stages(self, context: Context) -> Sequence[Updates]:
        return [Fitting(self, context, self.model(context))]


class Fitting(Learning):
    """The stage. Other learners change its `loss`, and the `moments` of its exact solution."""

    name = "model"
    watched: tuple[str, ...] = ("loss", "termination_loss")

    def __init__(self, keys: Learner, context: Context, model: MaskedDynamics) -> None:
        population = context.population
        seconds = 3e-3 + 2e-10 * keys.batch * model.networks.weights[0].numel()
        every = math.ceil(keys.steps / POINTS)
        super().__init__(context.job, population, keys.steps, every, seconds)
        self.keys, self.model, self.data, self.masks = keys, model, model.data, context.masks
        self.adam = Adam(model.networks.weights, model.ending.weights)
        numbers = context.numbers(keys, "lr", "beta", "weight_decay")
        self.lr, self.beta, self.weight_decay = numbers
        self.length = nn.Buffer(population.zeros() + keys.steps, persistent=False)
        self.best = nn.Buffer(model.networks.weights.detach().clone())
        self.lowest = nn.Buffer(population.zeros(self.best.shape[1]) + torch.inf)
        self.noise = population.noise("model.rows", (keys.ensemble + 1) * keys.batch)
        self.bootstrap = population.noise("model.bootstrap", keys.ensemble)
        ended = self.data.typical.terminated[: self.data.train_size]
        self.by_ending = ended.int().argsort(stable=True)  # the rows that go on, then the others
        kinds = [(0, int((~ended).sum())), (int((~ended).sum()), int(ended.sum()))]
        kinds = [kind for kind in kinds if kind[1]] * keys.batch
        self.first, self.among = self.by_ending.new_tensor(kinds[: keys.batch]).T

    def begin_round(self, done: int) -> None:
        if not done:
            self.model.set_graph(self.masks())

    def update(self) -> list[Tensor]:
        model = self.model
        bits = self.noise.bits(self.count).unflatten(1, (model.ensemble + 1, -1))
        loss, *watched = self.loss(bits[:, 1:])
        size = model.networks.weights.square().sum((1, 2))

        rows = self.data.take(self.by_ending[self.first + bits[:, 0] % self.among])  # (P, B)
        logit = model.ending_logit(rows.s, rows.a, rows.next_s)
        ending = F.softplus(torch.where(rows.terminated, -logit, logit)).mean(1)

        lr = self.lr * cosine(self.count, self.length)
        self.adam.descend(loss + self.weight_decay * size / 2 + ending, [lr, lr])
        return [*watched, ending]

    def resampled(self, bits: Tensor, rows: int) -> Tensor:
        """Rows of each network's bootstrap sample, from random bits (P, E, B)."""
        return self.bootstrap.lookup(bits % rows) % rows

    def terms(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """`gaussian_loss` of rows (P, E, B, ...)."""
        mean, log_variance = self.model.outputs(rows.s, rows.a, self.model.ensemble)
        return gaussian_loss(mean - self.model.targets(rows), log_variance, self.beta)

    def loss(self, bits: Tensor) -> list[Tensor]:
        """What is minimised, and then the values to watch; each (P,)."""
        plain, weighted = self.terms(self.data.take(self.resampled(bits, self.data.train_size)))
        return [weighted.mean(2).sum((1, 2)), plain.mean((1, 2, 3))]

    def held_out_error(self) -> Tensor:
        """Of each network, (P, K)."""
        return self.error_on(self.data.held_out())

    def error_on(self, rows: Rows) -> Tensor:
        rows = Rows(*(x[:, None] for x in rows))
        mean = self.model.outputs(rows.s, rows.a, self.model.ensemble)[0]
        return (mean - self.model.targets(rows)).square().mean(2).flatten(1)

    def end_round(self, done: int) -> Metrics:
        error, weights = self.held_out_error(), self.model.networks.weights
        self.best.copy_(torch.where((error < self.lowest)[..., None], weights, self.best))
        self.lowest.copy_(self.lowest.minimum(error))  # NaN from a divergence on
        if done == self.total:
            weights.copy_(self.best)
            self.conclude()
        return self.errors()

    def conclude(self) -> None:
        """Put the elites first, and solve their last layers."""
        model, weights = self.model, self.model.networks.weights
        shape = model.ensemble, model.heads
        order = self.lowest.unflatten(1, shape).argsort(dim=1, stable=True)[..., None]
        weights.copy_(weights.unflatten(1, shape).take_along_dim(order, 1).flatten(1, 2))
        if isinstance(self.keys, Supervised) and self.keys.solve:
            self.solve()

    def solve(self) -> None:
        ridge.solve(self.model.networks, [0], self.data.train_size, self.chunk)

    def chunk(self, index: Tensor) -> Tensor:
        """The `moments` of the rows at `index`, (B,)."""
        return self.moments(self.data.take(index[None, None]))

    def moments(self, rows: Rows, weight: Tensor | None = None) -> Tensor:
        """Of the elites' features and targets, on rows (P, 1, B, ...)."""
        model, networks = self.model, self.model.networks
        x = model.inputs(rows.s, rows.a, model.elites)
        features = networks.with_features(x, networks.weights[:, : x.shape[1]])[1]
        y = model.by_network(model.targets(rows), model.elites)
        return ridge.moments(features, y[..., None], weight)

    def diverged(self) -> Tensor:
        return self.lowest.isnan().any(1) | super().diverged()
