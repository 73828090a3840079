"""Where the log has something to say: near its states, and among the actions that it tried there.

With e(s) the logging policy's usual action, (s, a) is supported if

- each number of a − e(s) is within the central 99% of the logged ones;
- each label has, given s, at least a fifth of its overall share;
- and some logged row is as near to (s, (a − e(s))/its deviation) as 99% of rows are to another.
  An action that the log rarely moved counts by its own value, in fiftieths of its range.

Shapes: P members, B rows, A action columns, in `Scaled` units.
"""

import torch
from torch import Tensor, nn

from causalwm.discovery.doubts import rarely_moved
from causalwm.learners.base import Context, Learner
from causalwm.learners.cloning import Cloning
from rltrace.core.job import Metrics

SAMPLE, REFERENCES = 20_000, 2000  # rows for the bands, and to measure nearness to
FEW = 30  # rows, below which their gaps say nothing of what is near
TAIL, RARE = 0.005, 0.2
SLACK = 2e-3  # a thousandth of an action's range
NEAR, APART = 0.5, 100.0  # in deviations: always near enough; the gap between two labels
STRICT = 25.0  # so that `NEAR` is a hundredth of the range


class Support(Cloning):
    """The stage that clones the logging policy, and then notes how far the log strayed from it."""

    name = "support"

    def __init__(self, keys: Learner, context: Context) -> None:
        super().__init__(keys, context)
        population, (s, a, *_) = context.population, self.data.typical
        self.labelled = torch.as_tensor(self.data.variables[1].labelled, device=a.device)
        logged = self.data.actions(context.log.actions)
        self.rare = self.labelled.new_tensor(list(map(rarely_moved, logged.T)))
        self.absent = 0 if self.discrete else -1  # a label's column, where another was chosen
        self.threshold = self.absent + RARE * (a.mean(0) - self.absent)
        self.band = nn.Buffer(population.zeros(2, 1, a.shape[1]))
        shape = min(REFERENCES, self.data.size), s.shape[1] + a.shape[1]
        self.references = nn.Buffer(population.zeros(*shape))
        self.radius = nn.Buffer(population.zeros())

    def finish(self) -> Metrics:
        rows = self.data.take(evenly(self.data.size, SAMPLE, self.band.device)[None])
        tails = self.band.new_tensor([TAIL, 1 - TAIL])
        low, high = (rows.a - self.usual(rows.s)).quantile(tails, 1, keepdim=True)
        self.band.copy_(torch.stack([low - SLACK, high + SLACK], 1))
        rows = self.data.take(evenly(self.data.size, REFERENCES, self.band.device)[None])
        self.references.copy_(self._points(rows.s, rows.a, slice(None)))
        for radius, points in zip(self.radius, self.references, strict=True):
            other = _distances(points, points).topk(2, largest=False).values[:, 1]
            usual = other.where(other < APART / 2, 0).quantile(1 - 2 * TAIL)
            radius.copy_((usual * (len(points) >= FEW)).clamp(min=NEAR))
        return {}

    def usual(self, s: Tensor, members: slice = slice(None)) -> Tensor:
        """e(s). (P, B, S) → (P, B, A)."""
        return self.mean(s[:, None], members)[:, 0]

    def outside(
        self, s: Tensor, a: Tensor, members: slice = slice(None), share: float = 1.0
    ) -> Tensor:
        """How far the actions are from that `share` of the band, in half-widths up to 3. (P, B)."""
        usual, (low, high) = self.usual(s, members), (share * self.band[members]).unbind(1)
        a = self.data.decided(a)
        beyond = torch.maximum(low - (a - usual), (a - usual) - high).relu()
        beyond = beyond / ((high - low) / 2 + 0.1)
        untried = (a > 0.5) & (usual < self.threshold)
        return torch.where(self.labelled, untried, beyond).sum(-1).clamp(max=3)

    def covers(self, s: Tensor, a: Tensor, member: int) -> Tensor:
        """(B, ...) → (B,), boolean."""
        one, s, a = slice(member, member + 1), s[None], a[None]
        points = self._points(s, a, one)[0].split(256)
        nearest = torch.cat([_distances(x, self.references[member]).amin(1) for x in points])
        return (self.outside(s, a, one)[0] == 0) & (nearest <= self.radius[member])

    def _points(self, s: Tensor, a: Tensor, members: slice) -> Tensor:
        own = (a - self.usual(s, members)) / self.std[members, 0].clamp(min=SLACK)
        own = torch.where(self.rare, STRICT * a, own)
        return torch.cat([s, torch.where(self.labelled, APART * (a > 0.5), own)], -1)


def evenly(rows: int, most: int, device: torch.device) -> Tensor:
    """Up to `most` row numbers, from first to last."""
    return torch.arange(min(rows, most), device=device) * rows // min(rows, most)


def _distances(x: Tensor, y: Tensor) -> Tensor:
    return torch.cdist(x, y, compute_mode="use_mm_for_euclid_dist")
