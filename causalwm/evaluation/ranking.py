"""Off-policy evaluation, scored as in DOPE. With R the spread of the real values V:

value_gap          mean |V̂ − V|/R
rank_correlation   Spearman's, of V̂ and V
regret             (max V − V of the policy with the highest V̂)/R
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import scipy  # its parts load on first use
import torch
from matplotlib.figure import Figure
from torch import Tensor

from causalwm.data import Shifted
from causalwm.data.behaviour import EPISODES
from causalwm.data.shifted import Graded
from causalwm.evaluation.effects import names, spread, titled
from causalwm.models import Learned, MaskedDynamics
from rltrace.core import figures
from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population


def agreement(estimates: Tensor, real: Tensor) -> Metrics:
    """From (P, policies) and (policies,). Policies that tie for the top share the regret."""
    extent, top = real.max() - real.min(), estimates == estimates.amax(1, keepdim=True)
    ranks = (real.new_tensor(scipy.stats.rankdata(x.numpy(), axis=-1)) for x in (estimates, real))
    ours, theirs = (x - x.mean(-1, keepdim=True) for x in ranks)
    return {
        "value_gap": (estimates - real).abs().mean(1) / extent,
        "rank_correlation": torch.cosine_similarity(ours, theirs[None]),
        "regret": (real.max() - (top * real).sum(1) / top.sum(1)) / extent,
    }


def against_real(estimates: Tensor, real: Tensor, population: Population) -> Figure:
    figure, (axes,) = figures.panels(1)
    axes.plot(real, real, "k--", label="exact", zorder=3)
    spread(axes, real.numpy(), estimates, population, names(population, "estimate"))
    axes.set(xlabel="real value of a policy", ylabel="estimated value")
    return titled(figure, axes, population)


class Ranking:
    """A policy's estimated value is its discounted return along the model's mean."""

    def __init__(self, source: Shifted, job: Job, learned: Callable[[int, bool], Learned]) -> None:
        self.source, self.job, self.learned = source, job, learned
        self.population = job.population()
        self.estimates: Tensor | None = None

    @cached_property
    def graded(self) -> Graded:
        return self.source.graded(self.job)

    def _values(self, member: int) -> Tensor:
        job = self.job.uncompiled().model_copy(update={"env": self.learned(member, False)})
        seeds = [0] * len(self.graded.values)  # every policy has the same first states
        return self.graded.player.score(job, seeds, EPISODES, True, self.source.gamma)["value"]

    def _estimate(self) -> Tensor:
        self.estimates = torch.stack([self._values(i) for i in range(self.population.size)])
        return self.estimates

    def scores(self, model: MaskedDynamics) -> Metrics:
        return agreement(self._estimate(), self.graded.values)

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        estimates = self._estimate() if self.estimates is None else self.estimates
        return {"values": against_real(estimates, self.graded.values, self.population)}
