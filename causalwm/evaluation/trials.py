"""A model against a randomised trial that it never saw."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from causalwm.data import Thornton
from causalwm.envs import Task
from causalwm.evaluation.effects import names, predicted, spread, titled
from causalwm.models import MaskedDynamics
from rltrace.core import figures
from rltrace.core.job import Metrics
from rltrace.core.population import Population
from rltrace.nn import one_hot

UNITS, PARTS = 40_000, 4
INCENTIVES = (0.01, 0.5, 1.0, 1.5, 2.25)  # the edges between bins, in dollars


def cost_curve(
    uplift: Tensor, treated: Tensor, outcome: Tensor, cost: Tensor
) -> tuple[Tensor, Tensor]:
    """Spending and gain from treating the best 0, 1, … quarters by `uplift`, (P, B), as shares of
    those from treating all. Each is a mean in that part of the trial, times its size."""
    order = uplift.argsort(dim=1, descending=True, stable=True)
    ends = torch.arange(1, PARTS + 1, device=order.device) * len(treated) // PARTS

    def total(x: Tensor, group: Tensor) -> Tensor:
        return ends * ((x * group)[order].cumsum(1) / group[order].cumsum(1))[:, ends - 1]

    curves = total(cost, treated), total(outcome, treated) - total(outcome, ~treated)
    spent, gained = (torch.nn.functional.pad(x / x[:, -1:], (1, 0)) for x in curves)
    return spent, gained


class Uplift:
    """Half of the trial's units get the task's reach on top of their logged action.

    `aucc` is the area under the cost curve: 0.5 for a random order. `aucc_limit` is the truth's.
    """

    def __init__(self, task: Task, population: Population) -> None:
        self.task, self.population, log = task, population, task.log("trial", 0, UNITS)
        self.s, self.a = (torch.from_numpy(x).double() for x in (log.states, log.actions))
        self.more = task.bounded(self.a + task.reach)
        self.treated = Population([0]).uniform("trial.arms", UNITS)[0] < 0.5
        self.true = task.response(self.s, self.more) - task.response(self.s, self.a)
        self.outcome = torch.from_numpy(log.next_states[:, task.outcome]) + self.treated * self.true

    def _curves(self, model: MaskedDynamics) -> tuple[Tensor, Tensor]:
        """Each member's, and last the truth's."""
        more, same = (
            predicted(model, self.s[None], a[None], self.task.outcome) for a in (self.more, self.a)
        )
        uplift = torch.cat([more - same, self.true[None]])
        return cost_curve(uplift, self.treated, self.outcome, (self.more - self.a)[:, 0])

    def scores(self, model: MaskedDynamics) -> Metrics:
        spent, gained = self._curves(model)
        area = torch.trapezoid(gained, spent)
        return {"aucc": area[:-1], "aucc_limit": area[-1].expand(len(area) - 1)}

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        (spent, gained), (figure, (axes,)) = self._curves(model), figures.panels(1)
        axes.plot(spent[-1], gained[-1], "k--", label="by the true uplift", zorder=3)
        axes.plot([0, 1], [0, 1], "k:", label="at random")
        spread(axes, spent.mean(0).numpy(), gained[:-1], self.population, names(self.population))
        axes.set(xlabel="share of the spending", ylabel="share of the gain in the trial")
        return {"cost_curve": titled(figure, axes, self.population)}


class Incentives:
    """Thornton's trial. `curve_error` is the root mean square gap between the predicted and the
    real uptake in bins of the incentive, and `curve_noise` what the trial's own sampling gives."""

    def __init__(self, source: Thornton, population: Population) -> None:
        self.population = population
        trials = [source.trial(seed) for seed in population.seeds] * len(population.settings)
        self.s, self.a, self.got = (
            torch.from_numpy(np.stack([getattr(trial, name) for trial in trials]))
            for name in ("states", "actions", "rewards")
        )
        bins = torch.bucketize(self.a[..., 0], self.a.new_tensor(INCENTIVES))
        self.inside = one_hot(bins, len(INCENTIVES) + 1).double()  # (P, B, bins)
        self.sizes = self.inside.sum(1)

    def _binned(self, x: Tensor) -> Tensor:
        return (x[..., None] * self.inside).sum(1) / self.sizes

    def scores(self, model: MaskedDynamics) -> Metrics:
        miss, real = predicted(model, self.s, self.a, -1) - self.got, self._binned(self.got)
        squares = self._binned(miss).square(), real * (1 - real) / self.sizes
        error, noise = (((x * self.sizes).sum(1) / self.sizes.sum(1)).sqrt() for x in squares)
        return {"curve_error": error, "curve_noise": noise, "trial_error": miss.square().mean(1)}

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        figure, (axes,) = figures.panels(1)
        x, guess = self._binned(self.a[..., 0]).mean(0), predicted(model, self.s, self.a, -1)
        axes.plot(x, self._binned(self.got).mean(0), "ko--", label="the trial", zorder=3)
        spread(axes, x.numpy(), self._binned(guess), self.population, names(self.population))
        axes.set(xlabel="incentive, in dollars", ylabel="share who collected their result")
        return {"response": titled(figure, axes, self.population)}
