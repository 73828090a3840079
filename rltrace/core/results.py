"""Final metrics: a row for each member, and their summary over seeds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from rltrace.core.job import Metrics
from rltrace.core.population import Population
from rltrace.core.tables import COUNTS, aligned, best_first, digits

WIDE = 6  # metrics, past which a single setting gets a line for each


def over_seeds(values: Tensor, population: Population) -> tuple[np.ndarray, ...]:
    """Mean, standard deviation and count of the seeds that are not NaN. (P, ...) → (S, ...)."""
    x = values.cpu().double().unflatten(0, (len(population.settings), -1))
    count, mean = (~x.isnan()).sum(1), x.nanmean(1)
    variance = (x - mean[:, None]).square().nansum(1) / (count - 1).clamp(min=1)
    return mean.numpy(), variance.sqrt().numpy(), count.numpy()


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
        return best_first(mean, name)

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
    if np.isnan(mean):
        return "-"
    return digits(round(mean, 10) + 0) + (f" ± {digits(error, 2)}" if seeds > 1 else "")
