"""The two stages: restarts of the model alone, then the chosen model together with a policy."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from causalwm.algorithms.ifactor.keys import Keys
from causalwm.learners.latent import Fitting
from causalwm.models.rssm import State
from causalwm.policies.latent import Behaviour
from causalwm.policies.pilot import Explorer
from rltrace.core.accelerate import quickened, state_of
from rltrace.core.job import Job, Metrics
from rltrace.core.tape import Step
from rltrace.core.updates import Updates
from rltrace.online.loop import Loop

log = logging.getLogger(__name__)

ROUND = 50  # updates between points of the curves
SCORED_EVERY = 10  # rounds


def _model_parts(stage: Updates, fitting: Fitting) -> list[Step]:
    """The model's step is compiled by itself, so that both stages use the same code."""
    return [
        quickened(fitting.read, [], stage.mode and "tape"),
        stage.fast(fitting.step, state_of(fitting)),
    ]


class Restarts(Updates):
    """`restarts` models for each member learn from the first data, at a rate that falls over the
    second half. The curves are their means; `best` has the lowest held-out loss.
    """

    name = "model"

    def __init__(self, keys: Keys, job: Job, fitting: Fitting) -> None:
        self.watched, self.population = fitting.watched, job.population().copies(keys.restarts)
        super().__init__(job, self.population, keys.pretrain, ROUND)
        self.fitting, self.restarts = fitting, keys.restarts
        self.gather: Callable[[], None] = lambda: None  # makes the first data

    def begin_round(self, done: int) -> None:
        if not done:
            self.gather()
            self.fitting.fit_scales()

    def update(self) -> list[Tensor]:
        fallen = (2 * self.count.to(self.averages) / self.total - 1).clamp(min=0)
        self.fitting.pace.copy_(1 + fallen * (self.fitting.numbers["lr_decay"] - 1))
        return list(self.fitting.values.unbind(1))

    def engine(self) -> list[Step]:
        return [*_model_parts(self, self.fitting), self.step]

    def end_round(self, done: int) -> Metrics:
        if done % (SCORED_EVERY * ROUND) and done < self.total:
            return {}
        return {"held_out_loss": self.fitting.held_out_loss(self.population)}

    def _losses(self) -> Tensor:
        losses = super().curves()[1]["held_out_loss"][:, -1].nan_to_num(math.inf, math.inf)
        return losses.reshape(-1, self.restarts)

    def finish(self) -> Metrics:
        return {"held_out_loss": self._losses().amin(1)}

    def best(self) -> Tensor:
        losses = self._losses()
        return self.restarts * torch.arange(len(losses), device="cpu") + losses.argmin(1)

    def curves(self) -> tuple[list[int], Metrics]:
        positions, curves = super().curves()
        return positions, {
            k: x.unflatten(0, (-1, self.restarts)).nanmean(1) for k, x in curves.items()
        }


class Judge(Protocol):
    def scores(self) -> Metrics: ...

    def report(self, folder: Path) -> dict[str, Figure]: ...


class Offline(Updates):
    """The model goes on from its best restart, and the policy learns inside it."""

    name = "agent"

    def __init__(
        self,
        job: Job,
        updates: int,
        restarts: Restarts,
        fitting: Fitting,
        behaviour: Behaviour,
        judge: Judge,
    ) -> None:
        self.watched = fitting.watched + behaviour.watched
        super().__init__(job, job.population(), updates, ROUND)
        self.fitting, self.behaviour, self.outside = fitting, behaviour, (restarts, judge)

    def advance(self) -> None:
        if not self.count[0]:
            rows, state = self.outside[0].best(), self.outside[0].fitting.state_dict()
            self.fitting.load_state_dict({name: x[rows] for name, x in state.items()})
        super().advance()

    def update(self) -> list[Tensor]:
        fitting = self.fitting
        learned = self.behaviour.update(State(fitting.h, fitting.z), fitting.terminated, self.count)
        fitting.pace.copy_(self.behaviour.pace(self.count) * fitting.numbers["lr_decay"])
        return [*fitting.values.unbind(1), *learned]

    def state(self) -> list[Tensor]:
        return [self.count, self.averages, *state_of(self.fitting), *state_of(self.behaviour)]

    def engine(self) -> list[Step]:
        return [*_model_parts(self, self.fitting), *super().engine()]

    def finish(self) -> Metrics:
        return self.outside[1].scores()

    def report(self, folder: Path) -> dict[str, Figure]:
        return self.outside[1].report(folder)


class Online(Offline):
    """In a tick, each member takes `updates` updates while its `envs` copies take a step each."""

    unit = "steps"

    def __init__(self, job: Job, keys: Keys, explorer: Explorer, loop: Loop, *parts: Any) -> None:
        self.envs, self.updates = keys.envs, keys.updates
        self.warmup = math.ceil(keys.warmup / keys.envs)  # in ticks
        ticks = max(1, math.ceil((job.steps or 0) / keys.envs) - self.warmup)
        super().__init__(job, ticks * keys.updates, *parts)
        self.total = (self.warmup + ticks) * keys.envs
        self.every = math.ceil(ROUND / keys.updates) * keys.envs
        self.loop, self.explorer = loop, (explorer,)
        self.shown = nn.Buffer(self._sums())  # as of the last point of the curves

    def warm_up(self) -> None:
        log.info(f"Taking {self.warmup * self.envs:,} random steps")
        with self.explorer[0].at_random():
            self._ticks(self.warmup, 0, self._acting())
        self.shown.copy_(self._sums())

    def prepare(self) -> None:
        super().prepare()
        self.acting = self._acting()

    def _acting(self) -> list[Step]:
        return [quickened(step, [], self.loop.mode) for step in (self.loop.act, self.loop.learn)]

    def work(self, units: int) -> None:
        self._ticks(units // self.envs, self.updates, self.acting)

    def _ticks(self, count: int, updates: int, acting: list[Step]) -> None:
        (act, learn), env = acting, self.loop.env
        for _ in range(count):
            act()
            env.launch()
            if updates:
                super().work(updates)
            if env.simulate:
                env.simulate()
            learn()

    def progress(self) -> int:
        return (self.warmup + int(self.count[0]) // self.updates) * self.envs

    def _sums(self) -> Tensor:
        """Each member's count of episodes, and the sum of their returns."""
        return self.loop.scores.sums[:, :, :2].reshape(len(self.count), -1, 2).sum(1)

    def end_round(self, done: int) -> Metrics:
        episodes, returns = (self._sums() - self.shown).unbind(1)
        if done % self.every == 0:
            self.shown.copy_(self._sums())
        return {"return": returns / episodes}

    def diverged(self) -> Tensor:
        return super().diverged() | self.loop.diverged.view(len(self.count), -1).any(1)
