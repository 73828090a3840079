"""The figures and tables that compare model learners' what-ifs."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from causalwm.envs import Task
from causalwm.evaluation.effects import Effects
from causalwm.evaluation.experiments import Table, distinct
from rltrace.core import figures
from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.runner import Run
from rltrace.core.tables import aligned, parts


class Responses(Table):
    """Each learner's response on one task, beside the truth, under its name in `labels`."""

    labels: dict[str, str]

    def check(self, jobs: Mapping[str, Job]) -> None:
        super().check(jobs)
        if not all(isinstance(job.env, Task) for job in jobs.values()):
            raise UserError("env: this experiment needs a true response, such as env=ball has.")

    @torch.no_grad()
    def draw(self, runs: Mapping[str, Run]) -> Figure:
        groups = []
        for name, run in runs.items():
            pipeline: Any = run.algorithm
            (effects,) = (judge for judge in pipeline.judges if isinstance(judge, Effects))
            label = self.labels.get(name, name)
            groups.append(([label], pipeline.population, effects.curves(pipeline.model)))
        return effects.draw(groups)


class Slopes(Table):
    """Each seed's slope, and its error in units of the statistical limit."""

    def check(self, jobs: Mapping[str, Job]) -> None:
        super().check(jobs)
        if not all(isinstance(j.env, Task) and j.env.slope_limit(1) for j in jobs.values()):
            raise UserError("env: this experiment needs ball, flip or gnfc.")

    def cells(self, run: Run) -> dict[str, str]:
        slope, true, limit = _slopes(run)
        own = {"limit": f"{limit[0]:.2g}", "sign_right": f"{(slope * true > 0).sum()}/{len(slope)}"}
        return super().cells(run) | own | {"rmse/limit": f"{_rms((slope - true) / limit):.2f}"}

    def table(self, runs: Mapping[str, Run]) -> str:
        errors = defaultdict(list)
        for name, run in runs.items():
            slope, true, limit = _slopes(run)
            errors[parts(name)["algo"]].append((slope - true) / limit)
        pooled = [[algo, f"{_rms(np.array(z)):.2f}"] for algo, z in errors.items()]
        return "\n".join([super().table(runs), "", *aligned([["pooled", "rmse/limit"], *pooled])])

    def draw(self, runs: Mapping[str, Run]) -> Figure:
        figure, (axes,) = figures.panels(1, 10)
        tasks, algos, dots = distinct(runs, "task"), distinct(runs, "algo"), {}
        for name, run in runs.items():
            (slope, true, limit), (task, algo) = _slopes(run), parts(name).values()
            x = tasks.index(task) + 0.7 * ((algos.index(algo) + 0.5) / len(algos) - 0.5)
            color = f"C{algos.index(algo)}"
            (dots[algo],) = axes.plot([x] * len(slope), (slope - true) / limit, ".", color=color)
        axes.axhspan(-1.96, 1.96, color="0.92", zorder=0)
        axes.set_xticks(range(len(tasks)), tasks, rotation=30, ha="right")
        axes.set(ylabel="error of the slope ÷ its limit")
        axes.set_title("Dots are seeds; 95% of an efficient estimator's fall in the band")
        figure.legend(dots.values(), dots, loc="outside right center", frameon=False)
        return figure


def _slopes(run: Run) -> list[np.ndarray]:
    metrics = run.results.metrics
    return [metrics[name].numpy() for name in ("action_slope", "true_slope", "slope_limit")]


def _rms(x: np.ndarray) -> float:
    return float(np.sqrt(np.square(x).mean()))
