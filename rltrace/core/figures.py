"""The figures that every run draws."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rltrace.core.folder import replacing
from rltrace.core.job import Stage
from rltrace.core.population import Population
from rltrace.core.results import Results, over_seeds
from rltrace.core.tables import label, without_outliers

MAX_LINES = 10


def save(figure: Figure, path: Path) -> Path:
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=110)
    return path


def literal(text: str) -> str:
    """A user's text, so that it is drawn as it is and never as a formula."""
    return text.replace("$", r"\$")


def panels(
    count: int, width: float = 6.5, height: float = 4.2, shared: bool = True
) -> tuple[Figure, list[Axes]]:
    """A row of axes, by default with one y axis, drawn without a display."""
    figure = Figure((width * count, height), layout="constrained")
    row = list(figure.subplots(1, count, sharey=shared, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=colormaps["tab10"](range(10)))
    return figure, row


def learning_curves(results: Results, stage: Stage) -> Figure:
    """The headline metric along a stage, for the best settings."""
    figure, (axes,) = panels(1)
    plot_curves(axes, results, stage, MAX_LINES)
    if results.population.grids:
        cut = len(results.population.settings) > MAX_LINES
        figure.legend(
            loc="outside right center", title="best settings" if cut else None, frameon=False
        )
    return figure


def plot_curves(axes: Axes, results: Results, stage: Stage, lines: int, algo: str = "") -> None:
    population, (positions, curves) = results.population, stage.curves()
    name = next(x for x in (results.headline, results.ranked_by, *curves) if x and x in curves)
    mean, std, count = over_seeds(curves[name], population)
    error, measured = std / count.clip(1) ** 0.5, count.any(0)
    for i in sorted(results.ranking()[:lines]):
        x, title = np.array(positions)[measured].tolist(), label(population.settings[i])
        band(axes, x, mean[i, measured], error[i, measured], f"{algo} {title}".strip())
    axes.set(xlabel=stage.unit, ylabel=name, title=spread_note(results.population))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def sensitivity(results: Results) -> Figure:
    """The headline metric against the swept key that has the most values."""
    figure, (axes,) = panels(1)
    grids = results.population.grids
    key = max(reversed(list(grids)), key=lambda key: len(grids[key]))
    plot_sweep(axes, results, key)
    axes.set(xlabel=key, ylabel=results.headline, title=spread_note(results.population))
    if min(grids[key]) > 0 and max(grids[key]) >= 100 * min(grids[key]):
        axes.set_xscale("log")
    if limits := without_outliers(results.summary(results.headline)[0], results.headline):
        axes.set_ylim(limits)
    if len(grids) > 1:
        figure.legend(loc="outside right center", frameon=False)
    return figure


def plot_sweep(axes: Axes, results: Results, key: str, name: str = "") -> None:
    """A line against `key` for each value of the other keys; settings that diverged are gaps."""
    settings, (mean, error) = results.population.settings, results.summary(results.headline)
    lines = defaultdict(list)
    for i in results.ranking():
        lines[tuple((k, x) for k, x in settings[i].items() if k != key)].append(i)
    for others in sorted(list(lines)[:MAX_LINES]):
        cells = sorted(lines[others], key=lambda i: settings[i].get(key, 0))
        x = [settings[i].get(key, np.nan) for i in cells]
        band(axes, x, mean[cells], error[cells], f"{name} {label(dict(others))}".strip())


def band(axes: Axes, x: list, mean: np.ndarray, error: np.ndarray, name: str) -> None:
    (line,) = axes.plot(x, mean, marker="." if len(x) <= 12 else None, label=name)
    axes.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)


def spread_note(population: Population) -> str:
    seeds = len(population.seeds)
    return f"mean ± standard error over {seeds} seeds" if seeds > 1 else "one seed"
