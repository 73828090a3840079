"""Response curves: what each action would do in three logged states."""

import re

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalwm.answers.advisor import Advisor
from causalwm.answers.checks import Rows
from causalwm.answers.support import REFERENCES, evenly
from rltrace.core.figures import literal

POINTS, PANELS, ACROSS = 41, 6, 3
LEVELS = {"low": 0.15, "middle": 0.5, "high": 0.85}  # quantiles of the logged action


def response_curves(advisor: Advisor, effects: Rows) -> dict[str, Figure]:
    """A figure for each action, with the outcomes that it most clearly moves."""
    log, outcomes, figures = advisor.log, advisor.outcomes(), dict[str, Figure]()
    sample = evenly(len(log), REFERENCES, torch.device("cpu")).numpy()
    s, a, _ = (x.astype(float) for x in log.values(sample))
    oddness = advisor.scaled(s, a)[0].square().sum(1).cpu().numpy()
    bands = [slice(int((q - 0.05) * len(a)), int((q + 0.05) * len(a)) + 1) for q in LEVELS.values()]
    for i, name in enumerate(advisor.actions.names if outcomes else ()):
        order = a[:, i].argsort(kind="stable")
        rows = [order[band][oddness[order[band]].argmin()] for band in bands]
        strength = {
            x["outcome"]: abs(x["effect"]) / (x["high"] - x["low"])
            for x in effects
            if x["clear"] and (x["input"] + "=").startswith(name + "=")
        }
        heads = sorted(sorted(outcomes, key=lambda h: -strength.get(outcomes[h], 0))[:PANELS])
        slug = re.sub(r"\W+", "_", name).strip("_")[:40].lower()
        slug = slug if slug and f"response_{slug}" not in figures else f"{i}_{slug}"
        shown = {head: outcomes[head] for head in heads}
        figures[f"response_{slug}"] = _figure(advisor, i, s[rows], a[rows], shown)
    return figures


def _figure(
    advisor: Advisor, i: int, s: np.ndarray, a: np.ndarray, outcomes: dict[int, str]
) -> Figure:
    name, at, states = advisor.actions.names[i], s.shape[1] + i, advisor.states
    labels, limits = advisor.actions.labels.get(name), (advisor.low[at], advisor.high[at])
    grid = np.arange(len(labels)) if labels else np.union1d(np.linspace(*limits, POINTS), a[:, i])
    tried = np.repeat(a, len(grid), 0)
    tried[:, i] = np.tile(grid, len(a))
    answer = advisor.answer(np.repeat(s, len(grid), 0), tried[None])[0]
    mean, low, high, supported = (x.reshape(len(a), len(grid), -1) for x in answer)
    start = np.pad(np.where(states.labelled, 0, states.columns(s)), ((0, 0), (0, 1)))[:, None]
    kinds = [*np.where(states.labelled, "chance of ", "change in "), ""]

    across, down = min(ACROSS, len(outcomes)), -(-len(outcomes) // ACROSS)
    figure = Figure((width := max(8, 4 * across), height := 1 + 3 * down))
    figure.subplots_adjust(0.95 / width, 0.6 / height, 0.98, 1 - 0.8 / height, 0.35, 0.35)
    for place, (head, title) in enumerate(outcomes.items()):
        axes, column = figure.add_subplot(down, across, place + 1), int(advisor.columns[head])
        y = np.stack([(x - start)[..., column] for x in (mean, low, high)], 1)
        for k, level in enumerate(LEVELS):
            label = f"logged state {k + 1}" if labels else f"a state where it was {level}"
            draw, shift = (_points, 0.12 * (k - 1)) if labels else (_curve, 0)
            draw(axes, grid + shift, y[k], supported[k, :, 0], {"color": f"C{k}", "label": label})
            axes.plot(a[k, i] + shift, np.interp(a[k, i], grid, y[k, 0]), "k+", zorder=3)
        axes.set(xlabel=literal(name), ylabel=literal(kinds[column] + title))
        axes.ticklabel_format(axis="y", scilimits=(-2, 4))
        axes.spines[["top", "right"]].set_visible(False)
        if labels:
            axes.set_xticks(grid, list(map(literal, labels)), rotation=30 * (len(labels) > 4))
    key = "Means and 95% intervals; pale where the log cannot tell; + is as logged"
    lines = axes.get_legend_handles_labels()
    figure.legend(*lines, loc="upper center", ncols=3, frameon=False, title=key)
    return figure


def _curve(axes: Axes, x: np.ndarray, y: np.ndarray, supported: np.ndarray, style: dict) -> None:
    colour = style["color"]
    axes.plot(x, y[0], ":", color=colour, alpha=0.6)
    axes.plot(x, np.where(supported, y[0], np.nan), **style)
    axes.fill_between(x, y[1], y[2], color=colour, alpha=0.07, lw=0)
    axes.fill_between(x, y[1], y[2], where=supported, color=colour, alpha=0.25, lw=0)


def _points(axes: Axes, x: np.ndarray, y: np.ndarray, supported: np.ndarray, style: dict) -> None:
    for chosen, more in (
        (supported, style),
        (~supported, {"color": style["color"], "alpha": 0.25}),
    ):
        axes.errorbar(x[chosen], y[0, chosen], np.abs(y[1:] - y[0])[:, chosen], fmt="o", **more)
