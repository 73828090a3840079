"""Discovery as a stage of a run: one graph for each seed."""

import logging
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from causalwm.data import Dataset
from causalwm.discovery import report
from causalwm.discovery.graph import Graph, Tie
from causalwm.discovery.methods import MIN_ROWS, Method, Oracle, Slot, discover
from rltrace.core.job import Metrics
from rltrace.core.population import Population

log = logging.getLogger(__name__)

TIES_SHOWN = 5


class Discovery(nn.Module):
    """`logs` holds each seed's data. `truth` is for the scores and the picture, and the oracle.

    `cautious` is for a user's own log, as in `discover`. Too few rows then keep every edge.
    """

    name, unit, compiled = "graph", "seeds", False

    def __init__(
        self,
        method: Slot,
        logs: list[Dataset],
        truth: Tensor | None,
        population: Population,
        cautious: bool = False,
    ) -> None:
        super().__init__()
        self.method, self.logs, self.truth, self.population = method, logs, truth, population
        self.names, self.total = logs[0].state_names + logs[0].action_names, len(logs)
        self.graphs: list[Graph] = []
        self.cautious = cautious

    def prepare(self) -> None:
        pass

    def advance(self) -> None:
        seed, data = self.population.seeds[len(self.graphs)], self.logs[len(self.graphs)]
        if isinstance(self.method, Method) and (~data.unseen).sum() >= MIN_ROWS:
            graph = discover(
                *data.values(~data.unseen), self.method, seed, self.population.device, self.cautious
            )
        elif isinstance(self.method, Oracle):
            assert self.truth is not None
            graph = self.method.graph(self.truth, seed)
        else:
            shape = len(self.names), len(data.state_names)
            every = torch.ones(shape, dtype=torch.bool, device="cpu")
            graph = Graph(every, assumed=every if isinstance(self.method, Method) else None)
        self.graphs.append(graph)

    def progress(self) -> int:
        return len(self.graphs)

    def masks(self) -> Tensor:
        """Each member's, (P, inputs, targets)."""
        return torch.stack([graph.mask for graph in self.graphs] * len(self.population.settings))

    def column_masks(self) -> Tensor:
        """The same, with a row and a column for each label of a variable."""
        states, actions = self.logs[0].variables()
        return self.masks()[:, (states + actions).owner.tolist()][:, :, states.owner.tolist()]

    @property
    def final(self) -> Metrics:
        if len(self.graphs) < self.total:
            return {}
        masks, graphs = self.masks(), self.graphs * len(self.population.settings)
        edges, scores = masks.sum((1, 2)), {}
        if self.truth is not None:
            right = (masks & self.truth).sum((1, 2)).double()
            scores = {
                "graph_accuracy": (masks == self.truth).double().mean((1, 2)),
                "graph_precision": torch.where(edges > 0, right / edges, 1),
                "graph_recall": right / self.truth.sum(),
                "spurious_density": (edges - right) / self.truth.numel(),
            }
        ties, rows = edges.new_tensor([(len(graph.ties), graph.rows) for graph in graphs]).T
        return scores | {"edges": edges, "ties": ties, "graph_rows": rows}

    def curves(self) -> tuple[list[int], Metrics]:
        curves = {name: x[:, None].double() for name, x in self.final.items()}
        return [self.total] if curves else [], curves

    def report(self, folder: Path) -> dict[str, Figure]:
        """The first seed's graph is the run's. With several seeds, each also has its folder."""
        first, seeds = self.graphs[0], self.population.seeds
        report.write(first, self.names, folder)
        if len(seeds) > 1:
            (folder / "graphs").mkdir(exist_ok=True)
            for seed, graph in zip(seeds, self.graphs, strict=True):
                report.write(graph, self.names, folder / "graphs" / f"seed={seed}")
        used = f", from {first.rows:,} of {len(self.logs[0]):,} rows" if first.rows else ""
        edges = f"{first.mask.sum()} of {first.mask.numel()} edges"
        log.info(f"Graph of seed {seeds[0]}: {edges}{used}: {folder / 'graph.csv'}")
        if first.assumed is not None and first.assumed.any():
            names = ", ".join(self.names[i] for i in first.assumed.any(1).nonzero()[:TIES_SHOWN, 0])
            log.info(
                f"The log cannot rule out {first.assumed.sum()} of them, such as from {names}."
            )
        ties = {report.describe(g, tie, self.names): None for g in self.graphs for tie in g.ties}
        if ties:
            note = "The data cannot tell such sets apart; ties.csv lists them."
            log.warning("\n".join([*list(ties)[:TIES_SHOWN], note]))
        return {"graph": report.picture(first, self.names, self.truth)}

    def get_extra_state(self) -> list[list[Any]]:
        return [[g.mask, g.p_values, list(map(tuple, g.ties)), *g[3:]] for g in self.graphs]

    def set_extra_state(self, state: list[list[Any]]) -> None:
        self.graphs = [
            Graph(m, p, tuple(Tie(*t) for t in ties), *rest) for m, p, ties, *rest in state
        ]
