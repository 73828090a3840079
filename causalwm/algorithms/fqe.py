"""Fitted Q evaluation (Le et al. 2019): the model-free baseline for a policy's value.

For each policy π of `dataset=shifted`, a network regresses on logged rows, with a slow copy Q̄:

    Q(s, a) ← r + γ(1 − terminated)·Q̄(s′, π(s′))

Q̄ is kept to the values that logged rewards allow. The estimate is Q(s, π(s)) at logged first
states. Shapes: P members, K policies, B rows.
"""

from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from causalwm.data import Shifted
from causalwm.evaluation.ranking import against_real, agreement
from causalwm.learners.base import cosine
from causalwm.models import Scaled
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics, Recipe
from rltrace.core.population import per_member
from rltrace.core.settings import Count, Fraction, Rate
from rltrace.core.updates import Updates
from rltrace.nn import Adam, Networks


class FQE(Recipe):
    """`steps` updates, with a rate that falls from `lr` to 0. `tau` is the slow copy's."""

    steps: Count = 20_000
    hidden: tuple[Count, ...] = (64, 64)
    batch: Count = 128
    lr: Rate = 2e-3
    tau: Fraction = 0.25

    def resolve(self, job: Job) -> Job:
        if not isinstance(job.dataset, Shifted):
            raise UserError("dataset: fitted Q evaluation needs the policies of dataset=shifted.")
        return job.model_copy(update={"dataset": job.dataset.resolve(job)})

    def build(self, job: Job) -> "Evaluating":
        return Evaluating(self, job)


class Evaluating(Updates):
    """The algorithm, and its one stage. Q is in units of the reward's scale over 1 − γ."""

    name, watched = "fqe", ("loss",)
    ranked_by: str | None = "bellman_error"

    def __init__(self, keys: FQE, job: Job) -> None:
        assert isinstance(job.dataset, Shifted)
        population, log = job.population(), job.dataset.read(job)
        super().__init__(job, population, keys.steps, 500, 4e-3)
        self.population, self.gamma = population, job.dataset.gamma
        self.graded = job.dataset.graded(job)
        self.data = data = Scaled(log, population)
        self.rows, first = data.rows(log), np.roll(log.ends(), 1)
        self.next_a, self.first_a = self._acted(log.next_states), self._acted(log.states[first])
        low, high = self.rows.r.aminmax()
        self.bounds = low.clamp(max=0), high.clamp(min=0)
        sizes = [self.rows.s.shape[1] + self.rows.a.shape[1], *keys.hidden, 1]
        self.networks = Networks(population, len(self.next_a), sizes, "fqe")
        self.slow = nn.Buffer(self.networks.weights.detach().clone())
        self.adam = Adam(self.networks.weights)
        self.lr, self.tau, self.length = (
            nn.Buffer(population.number(f"algo.{key}", getattr(keys, key)), persistent=False)
            for key in ("lr", "tau", "steps")
        )
        self.noise = population.noise("fqe.rows", keys.batch)

    @torch.no_grad()
    def _acted(self, states: np.ndarray) -> Tensor:
        """Each policy's actions, (K, N, A)."""
        player = self.graded.player
        s = player.encode(torch.from_numpy(states).to(player.actor.weights)[None])
        return player.actor.sample(s, None)[0].to(self.rows.a)

    def q(self, s: Tensor, a: Tensor, weights: Tensor) -> Tensor:
        """(P or 1, B, S) and (P or 1, K or 1, B, A) → (P, K, B)."""
        x = torch.cat([s[:, None].expand(*a.shape[:3], -1).mT, a.mT], 2).mT
        return self.networks(x, weights)[..., 0]

    def update(self) -> list[Tensor]:
        index, weights = self.noise.bits(self.count) % self.data.size, self.networks.weights
        s, a, r, next_s, terminated = (x[index] for x in self.rows)
        future = self.q(next_s, self.next_a[:, index].transpose(0, 1), self.slow).clamp(
            *self.bounds
        )
        target = (1 - self.gamma) * r[:, None] + self.gamma * future * ~terminated[:, None]
        loss = (self.q(s, a[:, None], weights) - target).square().mean((1, 2))
        self.adam.descend(loss, [self.lr * cosine(self.count, self.length)])
        self.slow.lerp_(weights.detach(), per_member(self.tau, weights))
        return [loss]

    @torch.no_grad()
    def estimates(self) -> Tensor:
        """(P, K), on the CPU."""
        q = self.q(self.data.starts[None], self.first_a[None], self.networks.weights)
        return (
            q.clamp(*self.bounds).mean(2).double().cpu() * self.data.reward_scale / (1 - self.gamma)
        )

    @property
    def stages(self) -> list[Updates]:
        return [self]

    def results(self) -> Metrics:
        own = {"bellman_error": self.averages[:, 0].cpu(), "diverged": self.diverged().long().cpu()}
        return agreement(self.estimates(), self.graded.values) | own

    def report(self, folder: Path) -> dict[str, Figure]:
        return {"values": against_real(self.estimates(), self.graded.values, self.population)}

    def evaluate(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("run: it estimated other policies' values, so it has none to play.")

    record = collect = evaluate
