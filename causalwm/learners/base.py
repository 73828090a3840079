"""What the model learners share: their settings, and a stage that ends with the scores."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple, Protocol

import torch
from matplotlib.figure import Figure
from pydantic import Field
from torch import Tensor, nn

from causalwm.models import MaskedDynamics, Scaled
from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population
from rltrace.core.settings import Count, Fraction, Rate, Settings
from rltrace.core.updates import Updates
from rltrace.envs.logged import Log


class Context(NamedTuple):
    """What a learner is given. `masks` can be called once the graph's stage is over."""

    job: Job
    population: Population
    log: Log
    data: Scaled
    masks: Callable[[], Tensor]

    def numbers(self, keys: Settings, *names: str) -> list[Tensor]:
        """Each member's values of sweepable keys, as buffers."""
        values = (self.population.number(f"algo.model.{k}", getattr(keys, k)) for k in names)
        return [nn.Buffer(x, persistent=False) for x in values]


class Judge(Protocol):
    """Scores a model. Nothing is learned from it."""

    def scores(self, model: MaskedDynamics) -> Metrics: ...

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        """Write any files of its own, and draw any figures."""


class Learner(Settings):
    """`steps` updates, with a rate that falls from `lr` to 0 along a cosine."""

    steps: Count = 4000
    hidden: tuple[Count, ...] = (32, 32)
    sines: Annotated[float, Field(ge=0, le=1)] = 0.5
    ensemble: Count = 5
    batch: Count = 128
    lr: Rate = 0.03
    beta: Fraction = 1.0
    weight_decay: Rate = 5e-5

    def resolve(self, job: Job, rows: int) -> "Learner":
        """The learner that will run; a `UserError` if it cannot."""
        return self

    def extends(self) -> int | None:
        """The usual length of its last stage, if that can go on for any number of updates."""
        return None

    @abstractmethod
    def stages(self, context: Context) -> Sequence[Updates]:
        """In order. The last is a `Learning`."""


class Learning(Updates):
    """A stage that changes the model. The last one has `judges`, and gives the results."""

    model: MaskedDynamics
    judges: Sequence[Judge] | None = None

    def errors(self) -> Metrics:
        """On the held-out rows."""
        error = self.model.error(self.model.data.held_out())[:, self.model.columns]
        states = {"prediction_error": error[:, :-1].mean(1)} if self.model.heads > 1 else {}
        return states | ({"reward_error": error[:, -1]} if self.model.data.rewarded else {})

    def finish(self) -> Metrics:
        if self.judges is None:
            return {}
        return {k: x for j in self.judges for k, x in j.scores(self.model).items()} | self.errors()

    @torch.no_grad()
    def report(self, folder: Path) -> dict[str, Figure]:
        return {k: x for j in self.judges or () for k, x in j.report(self.model, folder).items()}


def cosine(count: Tensor, length: Tensor) -> Tensor:
    """From 1 to 0."""
    return (1 + torch.cos(math.pi * count.to(length) / length)) / 2


def gaussian_loss(miss: Tensor, log_variance: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    """−2·log M up to a constant, and the same times ⌊σ²⌋^β. (P, E, B, H)."""
    terms = miss.square() * (-log_variance).exp() + log_variance
    return terms, (beta[:, None, None, None] * log_variance.detach()).exp() * terms
