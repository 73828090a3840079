"""The figures and tables of experiments that run several methods on several tasks."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import product

import numpy as np
import scipy  # its parts load on first use
from matplotlib.figure import Figure

from rltrace.core.errors import UserError
from rltrace.core.experiment import Drawing
from rltrace.core.job import Job
from rltrace.core.runner import Run
from rltrace.core.tables import aligned, parts


def interval(run: Run, metric: str) -> tuple[float, float]:
    """The mean over seeds, and the half-width of its 95% interval by Student's t."""
    if metric not in run.results.metrics:
        return np.nan, np.nan
    (mean,), (error,) = run.results.summary(metric)
    error = 0.0 if error < 1e-12 * abs(mean) else error  # rounding
    return mean, error * scipy.special.stdtrit(run.job.seeds - 1, 0.975)


class Table(Drawing):
    """A panel of bars for each of `metrics` and each task that has it."""

    metrics: tuple[str, ...]

    def check(self, jobs: Mapping[str, Job]) -> None:
        if swept := [key for job in jobs.values() for key in job.algo.grids("algo.")]:
            raise UserError(f"{swept[0]}: this experiment takes one value. Use -m for several.")

    def cells(self, run: Run) -> dict[str, str]:
        def cell(mean: float, half: float) -> str:
            if mean != mean:
                return "-"
            digits = ".0f" if abs(mean) >= 100 else ".3g"
            return f"{mean:{digits}}" + (f" ± {float(f'{half:.2g}'):g}" if half == half else "")

        return {metric: cell(*interval(run, metric)) for metric in self.metrics}

    def table(self, runs: Mapping[str, Run]) -> str:
        rows = [parts(name) | self.cells(run) for name, run in runs.items()]
        lines = aligned([list(rows[0]), *(list(row.values()) for row in rows)])
        return "\n".join([*lines, _note(runs) + "."])

    def draw(self, runs: Mapping[str, Run]) -> Figure:
        algos, panels = distinct(runs, "algo"), defaultdict(list)
        for metric, (name, run) in product(self.metrics, runs.items()):
            if metric in run.results.metrics:
                panels[metric, parts(name)["task"]].append((algos.index(parts(name)["algo"]), run))
        columns = max(Counter(metric for metric, _ in panels).values())
        rows = math.ceil(len(panels) / columns)
        size = 1.2 + 2.2 * columns, rows * (1 + 0.25 * len(algos)) + 0.6
        figure = Figure(size, layout="constrained")
        for place, ((metric, task), bars) in enumerate(panels.items()):
            axes = figure.add_subplot(rows, columns, place + 1)
            for i, run in bars:
                mean, half = interval(run, metric)
                axes.barh(i, mean, xerr=half, color=f"C{i}", alpha=0.6)
                axes.plot(run.results.metrics[metric], [i] * run.job.seeds, "k.", ms=4)
            axes.set_yticks(range(len(algos)), algos)
            axes.tick_params(labelleft=place % columns == 0)
            axes.set(ylim=(len(algos) - 0.5, -0.5), xlabel=metric)
            axes.set_title(task, fontsize="medium")
            axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(_note(runs) + "; dots are seeds", fontsize="medium")
        return figure


class Trends(Table):
    """A panel for each of `metrics` and each series of tasks, given as {task: its label}."""

    series: dict[str, dict[str, float]]

    def draw(self, runs: Mapping[str, Run]) -> Figure:
        figure = Figure((3.8 * len(self.series), 3 * len(self.metrics)), layout="constrained")
        grid = figure.subplots(len(self.metrics), len(self.series), sharey="row", squeeze=False)
        cells, lines = product(self.metrics, self.series.items()), {}
        for axes, (metric, (title, tasks)) in zip(grid.flat, cells, strict=True):
            for i, algo in enumerate(distinct(runs, "algo")):
                found = {x: runs.get(f"{task}/{algo}") for x, task in enumerate(tasks)}
                if points := [(x, *interval(run, metric)) for x, run in found.items() if run]:
                    lines[algo] = axes.errorbar(*np.transpose(points), marker="o", color=f"C{i}")
            axes.set_xticks(range(len(tasks)), [f"{x:g}" for x in tasks.values()])
            axes.set(xlabel=title, ylabel=metric, yscale="log")
            axes.label_outer()
            axes.spines[["top", "right"]].set_visible(False)
        figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
        figure.suptitle(_note(runs), fontsize="medium")
        return figure


def distinct(runs: Mapping[str, Run], key: str) -> list[str]:
    return list({parts(name)[key]: None for name in runs})


def _note(runs: Mapping[str, Run]) -> str:
    seeds = next(iter(runs.values())).job.seeds
    return f"Mean and 95% interval over {seeds} seeds" if seeds > 1 else "One seed"
