"""Final metrics: a row for each member, and their summary over seeds."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from rltrace.core.folder import replacing
from rltrace.core.job import Metrics
from rltrace.core.population import Population

LOWER_IS_BETTER = (
    "rms_error",
    "return_error",
    "steps_per_episode",
    "prediction_error",
    "reward_error",
    "bellman_error",
    "held_out_loss",
    "error_vs_no_change",
)
COUNTS = ("diverged", "share_diverged", "steps", "frames", "episodes", "graph_rows")
FORMULA = tuple("=+-@\t\r")
WIDE = 6  # metrics, past which a single setting gets a line for each


def over_seeds(values: Tensor, population: Population) -> tuple[np.ndarray, ...]:
    """Mean, standard deviation and count of the seeds that are not NaN. (P, ...) → (S, ...)."""
    x = values.cpu().double().unflatten(0, (len(population.settings), -1))
    count, mean = (~x.isnan()).sum(1), x.nanmean(1)
    variance = (x - mean[:, None]).square().nansum(1) / (count - 1).clamp(min=1)
    return mean.numpy(), variance.sqrt().numpy(), count.numpy()


def label(setting: Mapping[str, float], separator: str = ", ") -> str:
    """Such as "lam=0.8, lr=0.1"."""
    return separator.join(f"{key.removeprefix('algo.')}={x:.12g}" for key, x in setting.items())


def aligned(rows: list[list[str]]) -> list[str]:
    """Cells as lines of text, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA) else cell


def write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    rows = list(rows)
    columns = list({key: None for row in rows for key in row})
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: inert(x) for key, x in row.items()} for row in rows)


@dataclass(frozen=True)
class Results:
    """`metrics[name]` is (P,). The first is the headline, which ranks settings by default."""

    population: Population
    metrics: Metrics
    ranked_by: str | None = None

    @property
    def headline(self) -> str:
        return next(iter(self.metrics))

    def rows(self) -> list[dict[str, Any]]:
        """The rows of results.csv."""
        columns = {name: values.tolist() for name, values in self.metrics.items()}
        return [
            member | {name: values[i] for name, values in columns.items()}
            for i, member in enumerate(self.population.members())
        ]

    def summary(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each setting's mean and standard error; NaN if a seed has none, as after divergence."""
        mean, std, count = over_seeds(self.metrics[name], self.population)
        seeds = len(self.population.seeds)
        whole = np.where(count == seeds, 1, np.nan)
        return mean * whole, std / seeds**0.5 * whole

    def ranking(self) -> np.ndarray:
        """The settings' indices, best first."""
        mean, _ = self.summary(name := self.ranked_by or self.headline)
        return np.argsort(mean if name in LOWER_IS_BETTER else -mean, kind="stable")

    def best_member(self) -> int:
        """The best setting's first seed that has not diverged."""
        seeds = len(self.population.seeds)
        first = int(self.ranking()[0]) * seeds
        return first + int(self.metrics["diverged"][first : first + seeds].argmin())

    def table(self, limit: int = 10) -> str:
        """The best settings, as text."""
        settings, seeds = self.population.settings, len(self.population.seeds)
        summaries = {name: self.summary(name) for name in self.metrics if name not in COUNTS}
        rows = [[*self.population.grids, *summaries, ""]]
        diverged = self.metrics["diverged"].view(len(settings), -1).sum(1).tolist()
        for i in self.ranking()[:limit]:
            cells = [_cell(mean[i], error[i], seeds) for mean, error in summaries.values()]
            note = f"{diverged[i]} diverged" if diverged[i] else ""
            rows.append([*(f"{x:g}" for x in settings[i].values()), *cells, note])
        if len(settings) == 1 and len(summaries) > WIDE:
            rows = [list(column) for column in zip(*rows, strict=True) if any(column)]
        notes = [f"Mean ± standard error over {seeds} seeds."] if seeds > 1 else []
        if len(settings) > 1 and self.ranked_by:
            notes.append(f"Ranked by {self.ranked_by}.")
        if len(settings) > limit:
            notes.append(f"The best {limit} of {len(settings):,} settings.")
        if sum(diverged):
            notes.append(f"{sum(diverged):,} of {self.population.size:,} members diverged.")
        elif any("-" in row for row in rows):
            notes.append("A dash means that some seed has not finished an episode.")
        return "\n".join([*aligned(rows), " ".join(notes)]).rstrip()


def _cell(mean: float, error: float, seeds: int) -> str:
    def digits(x: float, count: int) -> str:
        return f"{x:.0f}" if 10 ** (count - 1) <= abs(x) < 1e9 else f"{x:.{count}g}"

    if np.isnan(mean):
        return "-"
    return digits(round(mean, 10) + 0, 4) + (f" ± {digits(error, 2)}" if seeds > 1 else "")
