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
    log, names, outcomes = advisor.log, advisor.actions.names, advisor.outcomes()
    s, a, _ = (
        x.astype(float)
        for x in log.values(evenly(len(log), REFERENCES, torch.device("cpu")).numpy())
    )
    oddness = advisor.scaled(s, a)[0].square().sum(1).cpu().numpy()
    figures = {}
    for i, name in enumerate(names if outcomes else ()):
        order = a[:, i].argsort(kind="stable")
        near = (
            order[int((q - 0.05) * len(a)) : int((q + 0.05) * len(a)) + 1] for q in LEVELS.values()
        )
        rows = [int(some[oddness[some].argmin()]) for some in near]
        own = [
            x
            for x in effects
            if x["role"] == "action" and (x["input"] + "=").startswith(name + "=")
        ]
        strength = {
            x["outcome"]: abs(x["effect"]) / (x["high"] - x["low"]) for x in own if x["clear"]
        }
        heads = sorted(sorted(outcomes, key=lambda h: -strength.get(outcomes[h], 0))[:PANELS])
        slug = re.sub(r"\W+", "_", name).strip("_")[:40].lower()
        key = (
            f"response_{slug}"
            if slug and f"response_{slug}" not in figures
            else f"response_{i}_{slug}"
        )
        figures[key] = _figure(advisor, i, s[rows], a[rows], {h: outcomes[h] for h in heads})
    return figures


def _figure(
    advisor: Advisor, i: int, s: np.ndarray, a: np.ndarray, outcomes: dict[int, str]
) -> Figure:
    name, at = advisor.actions.names[i], s.shape[1] + i
    labels, limits = advisor.actions.labels.get(name), (advisor.low[at], advisor.high[at])
    grid = np.arange(len(labels)) if labels else np.union1d(np.linspace(*limits, POINTS), a[:, i])
    tried = np.repeat(a, len(grid), 0)
    tried[:, i] = np.tile(grid, len(a))
    answer = advisor.answer(np.repeat(s, len(grid), 0), tried[None])[0]
    mean, low, high, supported = (x.reshape(len(a), len(grid), -1) for x in answer)
    states = advisor.states
    start = np.pad(np.where(states.labelled, 0, states.columns(s)), ((0, 0), (0, 1)))[:, None]

    across, down = min(ACROSS, len(outcomes)), -(-len(outcomes) // ACROSS)
    figure = Figure((max(7, 4 * across), 1 + 3 * down))
    figure.subplots_adjust(
        0.12 if across == 1 else 0.24 / across,
        0.55 / (1 + 3 * down) + 0.01,
        0.98,
        1 - 0.8 / (1 + 3 * down),
        0.35,
        0.3,
    )
    for place, (head, title) in enumerate(outcomes.items()):
        axes, column = figure.add_subplot(down, across, place + 1), int(advisor.columns[head])
        y = np.stack([(x - start)[..., column] for x in (mean, low, high)], 1)
        for k, level in enumerate(LEVELS):
            style = {
                "color": f"C{k}",
                "label": f"a state where it was {level}" if not labels else f"logged state {k + 1}",
            }
            (_points if labels else _curve)(
                axes, grid + 0.12 * (k - 1) * bool(labels), y[k], supported[k, :, 0], style
            )
            axes.plot(
                a[k, i] + 0.12 * (k - 1) * bool(labels), np.interp(a[k, i], grid, y[k, 0]), "k+"
            )
        kind = (
            ""
            if column == len(states.owner)
            else "chance of "
            if states.labelled[column]
            else "change in "
        )
        axes.set(xlabel=literal(name), ylabel=literal(kind + title))
        axes.spines[["top", "right"]].set_visible(False)
        if labels:
            axes.set_xticks(grid, list(map(literal, labels)), rotation=30 * (len(labels) > 4))
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="upper center",
        ncols=3,
        frameon=False,
        title="Means and 95% intervals; pale where the log cannot tell; + is as logged",
    )
    return figure


def _curve(axes: Axes, x: np.ndarray, y: np.ndarray, supported: np.ndarray, style: dict) -> None:
    colour = style["color"]
    axes.plot(x, y[0], ":", color=colour, alpha=0.6)
    axes.plot(x, np.where(supported, y[0], np.nan), **style)
    axes.fill_between(x, *y[1:], color=colour, alpha=0.07, lw=0)
    axes.fill_between(x, *y[1:], where=supported, color=colour, alpha=0.25, lw=0)


def _points(axes: Axes, x: np.ndarray, y: np.ndarray, supported: np.ndarray, style: dict) -> None:
    for chosen, more in (
        (supported, style),
        (~supported, {"color": style["color"], "alpha": 0.25}),
    ):
        axes.errorbar(x[chosen], y[0, chosen], np.abs(y[1:] - y[0])[:, chosen], fmt="o", **more)
