"""Adversarial weighted risk minimisation with an oracle (Chen et al. 2023, arXiv:2206.04890).

    min_M max_β E_{ρ^β}[−log M(s′|s, a)]

The oracle simulates a data set for each candidate policy β: the task's logging policy plus a
constant. Each update is on the data set whose recent error is the largest. The exact solution
weights each by the share of updates that it had.
"""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from causalwm.envs import Task
from causalwm.learners.base import Context
from causalwm.learners.supervised import Fitting, Supervised
from causalwm.models import Scaled, ridge
from causalwm.policies.sac import Rows
from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.settings import Count
from rltrace.core.updates import Updates
from rltrace.nn import one_hot

MEMORY = 0.05  # the step of each candidate's running error


class AWRMOracle(Supervised):
    """`size` rows for each of `offsets`, which are in units of the task's reach."""

    offsets: Annotated[tuple[float, ...], Field(min_length=1)] = (-1.0, -0.5, 0.0, 0.5, 1.0)
    size: Annotated[Count, Field(ge=2)] = 10_000

    def resolve(self, job: Job, rows: int) -> Supervised:
        if not isinstance(job.env, Task):
            raise UserError(
                "algo.model=awrm_oracle: it needs an env with a logging policy to vary, "
                "such as env=ball."
            )
        return super().resolve(job, rows)

    def stages(self, context: Context) -> Sequence[Updates]:
        return [Worst(self, context)]


class Worst(Fitting):
    watched = ("loss", "worst_offset", "termination_loss")

    def __init__(self, keys: AWRMOracle, context: Context) -> None:
        super().__init__(keys, context, keys.model(context))
        task, population = context.job.env, context.population
        assert isinstance(task, Task)
        self.candidates = nn.ModuleList()
        for offset in keys.offsets:
            own = [task.log(f"oracle {offset}", s, keys.size, offset) for s in population.seeds]
            self.candidates.append(Scaled(context.log, population, own))
        self.sources = [x for x in self.candidates if isinstance(x, Scaled)]
        self.offsets = self.lr.new_tensor(keys.offsets)
        self.recent, self.chosen = (nn.Buffer(population.zeros(len(keys.offsets))) for _ in "ab")

    def loss(self, bits: Tensor) -> list[Tensor]:
        """Half a batch from each candidate, to keep every one's error up to date."""
        index = self.resampled(bits, self.sources[0].train_size)
        index = index[..., : max(1, index.shape[2] // 2)]
        parts = zip(*(source.take(index) for source in self.sources), strict=True)
        plain, weighted = (
            x.unflatten(2, (len(self.sources), -1)).mean(3).sum((1, 3))  # (P, candidates)
            for x in self.terms(Rows(*(torch.cat(x, 2) for x in parts)))
        )
        self.recent.lerp_(plain.detach(), MEMORY)
        worst = one_hot(self.recent.argmax(1), len(self.sources))
        self.chosen.add_(worst)
        networks = self.model.ensemble * self.model.heads
        return [(worst * x).sum(1) for x in (weighted, plain / networks, self.offsets)]

    def held_out_error(self) -> Tensor:
        return torch.stack([self.error_on(x.held_out()) for x in self.sources]).amax(0)

    def solve(self) -> None:
        ridge.solve(self.model.networks, [0], self.sources[0].train_size, self.chunk)

    def chunk(self, index: Tensor) -> Tensor:
        shares = self.chosen / self.chosen.amax(1, keepdim=True)
        sums = torch.stack([self.moments(x.take(index[None, None])) for x in self.sources], -1)
        return (sums * shares[:, None, None, None]).sum(-1)
