"""A stage of gradient updates on stored data."""

from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from rltrace.core.accelerate import no_denormals, quickened, state_of
from rltrace.core.blocks import Blocks
from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population
from rltrace.core.tape import Step

SMOOTHING = 0.05  # of the averages that the curves show
Point = dict[str, list[float]]  # a number for each member


class Updates(nn.Module):
    """Rounds of `every` updates, each followed by a point on the curves.

    Parameters and buffers have the population first and change in place, as an `Agent`'s do.
    `seconds` is a rough time for one eager update of one member, to judge whether compiling pays.
    """

    name: str
    unit = "updates"
    watched: tuple[str, ...]  # the names of what `update` returns
    scored: tuple[str, ...] = ()  # and of the results that also end a curve

    def __init__(
        self, job: Job, population: Population, total: int, every: int, seconds: float = 0
    ) -> None:
        super().__init__()
        self.total, self.every = total, every
        self.mode = job.decided(total * seconds * (1 + population.size) / 2)
        self.compiled = self.mode is True
        self.count = nn.Buffer(population.zeros(dtype=torch.long))
        self.averages = nn.Buffer(population.zeros(len(self.watched)))
        # Plain numbers: small tensors that stay would pin the holes left by large ones that go.
        self.points: dict[int, Point] = {}
        self.final: Metrics = {}  # what `finish` returned

    def update(self) -> list[Tensor]:
        """One update, with fixed shapes and no branch on values. `count` keys its draws."""
        raise NotImplementedError

    def begin_round(self, done: int) -> None:
        """Work on the whole population, such as making new data."""

    def end_round(self, done: int) -> Metrics:
        """Further values for the curves."""
        return {}

    def finish(self) -> Metrics:
        """The stage's results."""
        return {}

    def prepare(self) -> None:
        alone = self.compiled and not self.count.is_cuda  # one member's work stays in the cache
        self.blocks = Blocks(self.state(), 1 if alone else len(self.count))
        with self.blocks.narrowed():
            self.parts = self.engine()

    def state(self) -> list[Tensor]:
        return state_of(self)

    def engine(self) -> list[Step]:
        """The calls that make one update."""
        return [self.fast(self.step, self.state())]

    def fast(self, step: Step, state: list[Tensor]) -> Step:
        return quickened(step, state, self.mode)

    @torch.enable_grad()
    def step(self) -> None:
        values = torch.stack(self.update(), 1).detach()
        self.count.add_(1)
        self.averages.lerp_(values, (1 / self.count[:, None].to(values)).clamp(min=SMOOTHING))

    @torch.no_grad()
    def advance(self) -> None:
        done = self.progress()
        self.points, self.final = self._settled(), {}
        if done % self.every == 0:
            self.begin_round(done)
        end = min(done - done % self.every + self.every, self.total)
        with no_denormals():
            self.work(end - done)
        point = dict(zip(self.watched, self.averages.T.clone(), strict=True)) | self.end_round(end)
        self.points[end] = _plain(point)
        if end == self.total:
            self.final = {name: x.cpu() for name, x in self.finish().items()}

    def work(self, units: int) -> None:
        members = torch.arange(len(self.count), device=self.count.device)
        with self.blocks.narrowed():
            for _ in self.blocks.visit(members):
                for part in self.parts * units:
                    part()

    def progress(self) -> int:
        return int(self.count[0])

    def diverged(self) -> Tensor:
        """Whose update has ever given a number that is not finite, (P,)."""
        return ~self.averages.isfinite().all(1)

    def _settled(self) -> dict[int, Point]:
        """Without the last point of a shorter run that this one extends."""
        return {at: x for at, x in self.points.items() if at % self.every == 0 or at == self.total}

    def curves(self) -> tuple[list[int], Metrics]:
        points = self._settled()
        if self.total in points:
            last = {name: x for name, x in self.final.items() if name in self.scored}
            points[self.total] = points[self.total] | _plain(last)
        names = {name: None for point in points.values() for name in point}
        gap, kind = [torch.nan] * len(self.count), self.averages.dtype
        rows = {name: [point.get(name, gap) for point in points.values()] for name in names}
        return list(points), {
            k: torch.tensor(row, dtype=kind, device="cpu").T for k, row in rows.items()
        }

    def report(self, folder: Path) -> dict[str, Figure]:
        return {}

    def get_extra_state(self) -> dict[str, Any]:
        return {"points": self.points, "final": self.final}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.points, self.final = state["points"], state["final"]


def _plain(metrics: Metrics) -> Point:
    return {name: x.tolist() for name, x in metrics.items()}
