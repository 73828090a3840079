"""A report's figures: a panel for each task."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rltrace.core.tables import without_outliers
from rltrace.report.scores import ABSENT, Scores, shown
from rltrace.report.statistics import IQM, estimate

TASKS, LINES, BARS, ACROSS = 12, 6, 20, 3  # that are drawn, at most; and panels in a row
POINTS = 200  # of a curve
STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def learning_curves(scores: Scores) -> Figure:
    """The best settings, among them each algorithm's."""
    figure, panels = _panels(scores, scores.settings, scores.task, 4.4)
    members, colours = scores.members.groupby("setting"), _colours()
    for axes, table in panels:
        first = table.index.isin(scores.best.index)
        for setting, row in pd.concat([table[first], table[~first]])[:LINES].iterrows():
            name, unit, by_position = _curves(scores, members.get_group(setting), row["metric"])
            if by_position.empty:
                continue
            middle, low, high = estimate(by_position.to_numpy(float), IQM).T
            x, title = by_position.index, scores.label(row, scores.method)
            axes.plot(x, middle, ".-" if len(x) <= 12 else "-", color=colours[title], label=title)
            axes.fill_between(x, low, high, color=colours[title], alpha=0.15, lw=0)
            axes.set(xlabel=unit, ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        _legend(axes)
    return figure


def sensitivity(scores: Scores, key: str) -> Figure:
    """Every setting as a dot, and a line through each algorithm's best at each value."""
    having = scores.settings[scores.settings[key] != ABSENT]
    figure, panels = _panels(scores, having, [name for name in scores.task if name != key])
    numeric = all(isinstance(x, int | float) for x in having[key])
    by_algo = key != "algo" and "algo" in scores.method
    colours = _colours()
    for axes, table in panels:
        table = table.assign(x=table[key].astype(float) if numeric else table[key].map(shown))
        for name, part in table.groupby("algo", sort=False) if by_algo else [("", table)]:
            best, colour = part.drop_duplicates("x").sort_values("x"), colours[name]
            joined = numeric and (len(best) < len(part) or len(best) <= BARS // 2)
            style = "o-" if joined else "o"
            axes.plot(best["x"], best["iqm"], style, ms=4, color=colour, label=shown(name))
            axes.vlines(best["x"], best["iqm_low"], best["iqm_high"], color=colour, lw=1)
            axes.plot(part["x"], part["iqm"], ".", color=colour, alpha=0.25)
        if numeric and 0 < 30 * table["x"].min() <= table["x"].max():
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
        elif not numeric:
            axes.margins(x=0.2)
            axes.tick_params("x", labelrotation=30 * (table["x"].nunique() > 3))
        if limits := without_outliers(table["iqm"].to_numpy(), table["metric"].iat[0]):
            axes.set_ylim(limits)
        axes.set(xlabel=key, ylabel=table["metric"].iat[0])
        _legend(axes)
    return figure


def across_tasks(scores: Scores, table: pd.DataFrame) -> Figure:
    table = table[:BARS]
    figure = Figure((8, 1 + 0.3 * len(table)), layout="constrained")
    axes, places = figure.subplots(), range(0, -len(table), -1)
    axes.hlines(places, table["iqm_low"], table["iqm_high"], lw=8, alpha=0.4)
    axes.plot(table["iqm"], places, "k|", ms=12)
    axes.set_yticks(places, [scores.label(row, scores.method) for _, row in table.iterrows()])
    axes.set(xlabel="normalised score", ylim=(0.4 - len(table), 0.6))
    return figure


def _panels(
    scores: Scores, settings: pd.DataFrame, by: list[str], height: float = 3.8
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    tasks = [table for _, table in settings.groupby(by, sort=False)][:TASKS]
    across = 2 if len(tasks) == 4 else min(ACROSS, len(tasks))
    down = math.ceil(len(tasks) / across)
    figure = Figure((max(6.4, 4.6 * across), height * down), layout="constrained")
    row = [figure.add_subplot(down, across, i + 1) for i in range(len(tasks))]
    for axes, table in zip(row, tasks, strict=True):
        axes.set_title(scores.label(table.iloc[0], by), fontsize="medium", wrap=True)
    return figure, zip(row, tasks, strict=True)


def _curves(scores: Scores, members: pd.DataFrame, metric: str) -> tuple[str, str, pd.DataFrame]:
    """The metric's curve, or else the run's first; its unit; and its values, a column a seed."""
    parts, name, unit = [], metric, ""
    for run, part in members.groupby("run"):
        with np.load(scores.records[run].folder.arrays) as saved:
            names = [key.removeprefix("curve/") for key in saved if key.startswith("curve/")]
            name, unit = metric if metric in names else "".join(names[:1]), str(saved["unit"])
            if name:
                parts.append(
                    pd.DataFrame(saved[f"curve/{name}"][part["row"]].T, saved["positions"])
                )
    table = pd.concat(parts, axis=1).sort_index().dropna() if parts else pd.DataFrame()
    return name, unit, table[:: -1 - len(table) // POINTS]


def _colours() -> defaultdict[str, Any]:
    """A name keeps its colour from panel to panel."""
    shades = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    return defaultdict(partial(next, itertools.cycle(shades)))


def _legend(axes: Axes) -> None:
    if names := axes.get_legend_handles_labels()[1]:
        columns = max(1, 55 // (8 + max(map(len, names))))
        place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18), "ncols": columns}
        axes.legend(frameon=False, fontsize="small", **place)
