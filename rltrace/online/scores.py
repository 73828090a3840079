"""Episode scores, kept by each member as it goes."""

from typing import Any

import torch
from torch import Tensor, nn

from rltrace.core.job import Metrics
from rltrace.core.population import Population, assign
from rltrace.envs import Transition

POINTS = 128  # on a curve, at most
RECENT = 10  # points of the curve in the final return


class Scores(nn.Module):
    """Sums of episode scores in bins along the run, so members need not keep pace.

    The bins' width is a power of two, so those of a run merge exactly into a longer run's.
    """

    def __init__(self, population: Population, total: int, names: list[str]) -> None:
        super().__init__()
        self.total, self.names = total, ["return", "steps_per_episode", *names]
        self.width = 1 << ((total - 1) // POINTS).bit_length()
        bins, double = min(total, POINTS), torch.float64  # one shape for all long runs
        self.episodes = nn.Buffer(population.zeros(dtype=torch.long))
        self.reward = nn.Buffer(population.zeros(dtype=double))  # of the open episode
        self.length = nn.Buffer(population.zeros(dtype=double))
        self.sums = nn.Buffer(population.zeros(bins, 1 + len(self.names), dtype=double))
        self.bin_width = nn.Buffer(population.zeros(dtype=torch.long) + self.width)
        self.register_load_state_dict_pre_hook(Scores._merge_bins)

    def count(self, t: Transition) -> None:
        assign(self.reward, t.active, self.reward + t.reward)
        self.length.add_(t.active)

    def close(self, mask: Tensor, position: Tensor, others: list[Tensor]) -> None:
        """Score the episodes in `mask`, which ended at `position` (from 0) along the run."""
        members = torch.arange(len(mask), device=mask.device)
        row = [
            torch.ones_like(self.reward),
            self.reward,
            self.length,
            *(x.double() for x in others),
        ]
        place = members, (position // self.bin_width).clamp(0, self.sums.shape[1] - 1)
        self.sums[place] += torch.where(mask[:, None], torch.stack(row, 1), 0)
        self.episodes.add_(mask)
        self.forget(mask)

    def forget(self, mask: Tensor) -> None:
        assign(self.reward, mask, 0)
        assign(self.length, mask, 0)

    def means(self) -> Metrics:
        """Over all episodes, (P,)."""
        count, *sums = self.sums.sum(1).unbind(-1)
        return {name: x / count for name, x in zip(self.names, sums, strict=True)}

    def final_return(self, reached: Tensor) -> Tensor:
        """The end of the curve. The last few episodes would give short ones too much weight."""
        points = self.curves(self.total, reached)[1]["return"]
        later = (~points.isnan()).flip(1).cumsum(1).flip(1)
        return torch.where(later <= RECENT, points, torch.nan).nanmean(1)

    def curves(self, settled: int, reached: Tensor) -> tuple[list[int], Metrics]:
        """Bins that end by `settled`. An empty one repeats the last, up to where a member got."""
        bins = -(-self.total // self.width) if settled >= self.total else settled // self.width
        index = torch.arange(bins, device=reached.device)
        last = torch.where(self.sums[:, :bins, 0] > 0, index, 0).cummax(1).values
        count, *sums = self.sums.take_along_dim(last[..., None], 1).unbind(-1)
        count = torch.where(index * self.width < reached[:, None], count, torch.nan)
        ends = ((index + 1) * self.width).clamp(max=self.total).tolist()
        return ends, {name: x / count for name, x in zip(self.names, sums, strict=True)}

    def _merge_bins(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        sums, factor = state[prefix + "sums"], self.width // int(state[prefix + "bin_width"][0])
        target = torch.arange(sums.shape[1]) // factor
        merged = sums.new_zeros(self.sums.shape).index_add_(1, target.to(sums.device), sums)
        state[prefix + "sums"], state[prefix + "bin_width"] = merged, self.bin_width
