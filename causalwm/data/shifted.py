"""An agent's medium data, with what tests a model under other policies of that agent."""

from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor

from causalwm.data.behaviour import EPISODES, Teacher
from causalwm.data.cache import cached
from causalwm.data.dataset import Dataset
from causalwm.data.sources import Expert, Medium, Replay
from causalwm.policies.actor import Player
from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.core.settings import Count
from rltrace.envs import Environment
from rltrace.online import loop

POLICIES, CANDIDATES = 10, 32


class Graded(NamedTuple):
    """Policies on the CPU, from worst to best, which take their most likely actions."""

    player: Player
    values: Tensor  # in the real environment, for scoring only


class Shifted(Medium):
    """Only the medium steps are learned from. A model is scored on the replay and on `test_size`
    expert steps, up to `horizon` steps ahead, and by its values of ten policies under `gamma`."""

    size: Count = 50_000
    train_steps: Count = 300_000
    test_size: Count = 10_000
    horizon: Count = 10
    gamma: Annotated[float, Field(gt=0, lt=1)] = 0.995

    def resolve(self, job: Job) -> Self:
        limit = job.env.spec().max_steps if isinstance(job.env, Environment) else None
        if limit and self.horizon > limit:
            raise UserError(
                f"dataset.horizon={self.horizon}: an episode has {limit} steps at most."
            )
        if self.train_steps < (least := POLICIES * loop.BURST * loop.BURSTS):
            raise UserError(f"dataset.train_steps: {POLICIES} policies take {least:,} or more.")
        return super().resolve(job)

    def tests(self, job: Job) -> dict[str, Dataset]:
        replay = Replay(seed=self.seed, train_steps=self.train_steps)
        expert = Expert(seed=self.seed, train_steps=self.train_steps, size=self.test_size)
        return {"replay": replay.read(job), "expert": expert.read(job)}

    def graded(self, job: Job) -> Graded:
        teacher, recipe = (
            Teacher(job, self.seed, self.train_steps),
            {"seed", "train_steps", "gamma"},
        )
        path = cached(
            "graded.pt", job, self.model_dump(include=recipe), partial(self._grade, teacher)
        )
        saved = torch.load(path, weights_only=True)
        return Graded(_player(teacher, saved["weights"]), saved["values"])

    def _grade(self, teacher: Teacher, path: Path) -> None:
        """Of policies along the training, keep those nearest to evenly spaced values."""
        snapshots = teacher.saved["snapshots"]
        weights = snapshots[
            torch.linspace(0, len(snapshots) - 1, CANDIDATES).round().long().unique()
        ]
        seeds, chosen = [self.seed] * len(weights), list[int]()
        values = _player(teacher, weights).score(teacher.job, seeds, EPISODES, True, self.gamma)[
            "value"
        ]
        for wanted in torch.linspace(values.min(), values.max(), POLICIES):
            order = (values - wanted).abs().argsort(stable=True).tolist()
            chosen += [i for i in order if i not in chosen][:1]
        chosen.sort(key=values.tolist().__getitem__)
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save({"weights": weights[chosen], "values": values[chosen]}, file)


def _player(teacher: Teacher, weights: Tensor) -> Player:
    population = Population([0] * len(weights), dtype=weights.dtype)
    return teacher.agent.player.with_weights(population, weights)
