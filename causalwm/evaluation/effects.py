"""A model's what-ifs against a task's true response f, at states that the logging policy visits.

action_slope           E (f̂(s, a + Δ) − f̂(s, a − Δ))/2Δ, where Δ is the task's reach
counterfactual_error   √E (f̂ − f)² over the actions within Δ of the logged one
mise, mmse             E ∫(f̂ − f)² da and E max_a (f̂ − f)², over the range of the logged actions
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from causalwm.envs import Task
from causalwm.models import MaskedDynamics
from rltrace.core import figures
from rltrace.core.job import Metrics
from rltrace.core.population import Population
from rltrace.core.results import over_seeds
from rltrace.core.tables import label

STATES, STRIDE = 1000, 21  # every 21st row, so that they come from many episodes
CHANGES, DOSES = 21, 65  # points around the logged action, and over the whole range


class Curves(NamedTuple):
    """Means over states, at each change of the logged action."""

    changes: np.ndarray
    true: Tensor
    predicted: Tensor  # (P, changes)
    error: Tensor  # root mean square


def predicted(model: MaskedDynamics, states: Tensor, actions: Tensor, outcome: int) -> Tensor:
    """A column of (s′, r), all in the data's units. (P or 1, B, ...) → (P, B), on the CPU."""
    data = model.data
    return data.restored(model.mean(data.states(states), data.actions(actions)))[..., outcome].cpu()


class Effects:
    """`rows` is the size of the task's own log, if that is what was learned from."""

    def __init__(self, task: Task, rows: int | None, population: Population) -> None:
        self.task, self.rows, self.population = task, rows, population
        log = task.log("test", 0, STATES * STRIDE)
        self.s, self.a = (torch.from_numpy(x[::STRIDE]).double() for x in (log.states, log.actions))
        self.changes = np.linspace(-task.reach, task.reach, CHANGES)
        self.near = [task.bounded(self.a + change) for change in self.changes]
        self.doses = np.linspace(log.actions.min(), log.actions.max(), DOSES)

    def _both(self, model: MaskedDynamics, actions: list[Tensor]) -> tuple[Tensor, Tensor]:
        """f, (actions, B), and f̂, (P, actions, B)."""
        guesses = [predicted(model, self.s[None], a[None], self.task.outcome) for a in actions]
        return torch.stack([self.task.response(self.s, a) for a in actions]), torch.stack(
            guesses, 1
        )

    def curves(self, model: MaskedDynamics) -> Curves:
        true, guess = self._both(model, self.near)
        error = (guess - true).square().mean(2).sqrt()
        return Curves(self.changes, true.mean(1), guess.mean(2), error)

    def scores(self, model: MaskedDynamics) -> Metrics:
        curves, width = self.curves(model), (self.near[-1] - self.near[0]).mean()
        slope, truth = ((x[..., -1] - x[..., 0]) / width for x in (curves.predicted, curves.true))
        true, guess = self._both(model, [torch.full_like(self.a, dose) for dose in self.doses])
        squares = (guess - true).square()
        area = scipy.integrate.romb(squares.mean(2).numpy(), self.doses[1] - self.doses[0])
        scores = {"action_slope": slope, "true_slope": truth.expand_as(slope)}
        if self.rows and (limit := self.task.slope_limit(self.rows)):
            scores["slope_limit"] = torch.full_like(slope, limit)
        return scores | {
            "counterfactual_error": curves.error.square().mean(1).sqrt(),
            "mise": torch.from_numpy(area),
            "mmse": squares.amax(1).mean(1),
        }

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        group = names(self.population), self.population, self.curves(model)
        return {"response": self.draw([group])}

    def draw(self, groups: list[tuple[list[str], Population, Curves]]) -> Figure:
        """The response, and the error against the distance from the logging policy."""
        figure, (left, right) = figures.panels(2, 5.0, shared=False)
        left.plot(self.changes, groups[0][2].true, "k--", label="truth", zorder=3)
        for labels, population, curves in groups:
            for axes, values in ((left, curves.predicted), (right, curves.error)):
                spread(axes, self.changes, values, population, labels)
        spec = self.task.spec()
        assert spec.state_names
        assert spec.action_names
        outcome = (*(f"next {name}" for name in spec.state_names), "reward")[self.task.outcome]
        change = f"change of {spec.action_names[0]} from the logged one"
        left.set(xlabel=change, ylabel=f"mean {outcome}")
        right.set(xlabel=change, ylabel="root mean square error", yscale="log")
        for axes in (left, right):
            axes.set_xticks(self.changes[::5])
        return titled(figure, left, groups[0][1])


def names(population: Population, alone: str = "model") -> list[str]:
    return [label(setting) or alone for setting in population.settings]


def spread(axes: Axes, x: np.ndarray, y: Tensor, population: Population, labels: list[str]) -> None:
    """For each setting, the mean over seeds of (P, points), with its standard error."""
    mean, std, count = over_seeds(y, population)
    for i, name in enumerate(labels[: figures.MAX_LINES]):
        figures.band(axes, x.tolist(), mean[i], std[i] / count[i].clip(1) ** 0.5, name)


def titled(figure: Figure, axes: Axes, population: Population) -> Figure:
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.suptitle(figures.spread_note(population), fontsize="medium")
    return figure
