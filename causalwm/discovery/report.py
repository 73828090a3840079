"""Graphs as files, as text and as a picture."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor

from causalwm.discovery.graph import Graph, Tie
from rltrace.core.figures import literal
from rltrace.core.folder import replacing
from rltrace.core.tables import inert

EDGES = {  # by (found, true)
    (True, True): {"label": "found", "color": "tab:blue"},
    (True, False): {"label": "found, but absent", "color": "tab:red"},
    (False, True): {"label": "missed", "color": "tab:orange", "linestyle": "--"},
}
ASSUMED = {"label": "not ruled out", "color": "grey", "linestyle": ":"}
SMALLEST_P = 1e-10


def write(graph: Graph, names: Sequence[str], folder: Path) -> None:
    """graph.csv, and the other files where they have something to say. `names` are the inputs'."""
    header = ["input", *names[: graph.mask.shape[1]]]
    assumed = graph.assumed.int() if graph.assumed is not None and graph.assumed.any() else None
    for file, cells in {
        "graph": graph.mask.int(),
        "p_values": graph.p_values,
        "assumed": assumed,
    }.items():
        if cells is not None:
            rows = ([name, *row] for name, row in zip(names, cells.tolist(), strict=True))
            _save(folder / f"{file}.csv", [header, *rows])
    if graph.ties:
        ties = (_sets(graph, tie, names) for tie in graph.ties)
        _save(folder / "ties.csv", [["target", "parents", "other_parents"], *ties])


def describe(graph: Graph, tie: Tie, names: Sequence[str]) -> str:
    return "Tie: next {} is fitted as well by ({}) as by ({}).".format(*_sets(graph, tie, names))


def _sets(graph: Graph, tie: Tie, names: Sequence[str]) -> list[str]:
    found = graph.mask if graph.assumed is None else graph.mask & ~graph.assumed
    sets = found[:, tie.target].nonzero()[:, 0].tolist(), tie.parents
    return [names[tie.target], *(", ".join(names[i] for i in inputs) for inputs in sets)]


def _save(path: Path, rows: list[list]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([map(inert, row) for row in rows])


def picture(graph: Graph, names: Sequence[str], truth: Tensor | None) -> Figure:
    """Arrows from this step to the next, beside the same graph as a matrix over its p-values."""
    inputs, targets = graph.mask.shape
    longest = min(40, max(map(len, names)))
    figure = Figure((6 + 0.4 * targets + 0.2 * longest, 2.2 + 0.35 * inputs), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[4, 1.5 + 0.4 * targets])
    figure.get_layout_engine().set(w_pad=0.15)  # type: ignore[call-arg, union-attr]
    labels = list(map(literal, names))
    assumed = torch.zeros_like(graph.mask) if graph.assumed is None else graph.assumed
    _arrows(left, graph.mask, graph.mask if truth is None else truth, assumed, labels)
    p = np.ones(graph.mask.shape) if graph.p_values is None else graph.p_values.numpy()
    image = right.imshow(-np.log10(p.clip(SMALLEST_P)), cmap="Blues", vmin=0, vmax=14)
    if graph.p_values is not None:
        figure.colorbar(image, label="−log₁₀ p", boundaries=range(11), shrink=0.7)
    for dots, face in ((graph.mask & ~assumed, "black"), (assumed, "none")):
        right.scatter(*dots.T.nonzero().T.numpy(), edgecolor="black", facecolor=face)
    right.set_xticks(range(targets), labels[:targets], rotation=45, ha="right")
    right.set_yticks(range(inputs), labels)
    right.set(xlabel="next state", title="Dots are the edges kept")
    return figure


def _arrows(
    axes: Axes, mask: Tensor, truth: Tensor, assumed: Tensor, labels: Sequence[str]
) -> None:
    shown = {}
    for i, j in (mask | truth).nonzero().tolist():
        style = ASSUMED if assumed[i, j] else EDGES[bool(mask[i, j]), bool(truth[i, j])]
        shown[style["label"]] = style
        axes.annotate("", (1, j), (0, i), arrowprops={"arrowstyle": "->", **style})
    for i, label in enumerate(labels):
        axes.text(-0.03, i, label, ha="right", va="center")
        if i < mask.shape[1]:
            axes.text(1.03, i, label, va="center")
    axes.set(xlim=(-0.3, 1.3), ylim=(len(labels) - 0.5, -0.5), title="This step → the next")
    axes.axis("off")
    if set(shown) - {"found"}:
        handles = [Line2D([], [], **style) for style in shown.values()]  # type: ignore[arg-type]
        axes.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
