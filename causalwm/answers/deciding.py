"""The policy's stage on a user's log: it keeps to tried actions, and is valued beside the log's."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from causalwm.answers.support import REFERENCES, Support, evenly
from causalwm.data import Dataset, splits
from causalwm.models.dynamics import Step
from causalwm.policies.export import export
from causalwm.policies.mopo import Planning
from rltrace.core.job import Metrics

log = logging.getLogger(__name__)

RESULTS = ("model_return", "logged_model_return", "logged_return", "policy_supported")
HORIZON = 200  # steps, at which a longer episode is cut
STEPS, LANES = 50_000, (64, 2000)  # imagined for one estimate; episodes at least and at most
INNER = 0.7  # of the supported band: a policy settles just past the place where a penalty starts


class Deciding(Planning):
    """An imagined action also pays λ times its distance from those that the log tried there.

    It and the cloned policy play in the model, from the same starts and for the same times.
    `logged_return` is what the log earned, so its gap to `logged_model_return` shows their error.
    `best` gives the member that is exported.
    """

    def __init__(
        self, log: Dataset, support: Support, best: Callable[[], int], *parts: Any
    ) -> None:
        super().__init__(*parts)
        self.outside, self.best, data, population = (support,), best, self.data, parts[2]
        piece = splits.pieces(log, HORIZON)
        lengths = np.bincount(piece)
        self.logged = log.rewards.sum(dtype=float) / len(lengths)
        lanes = int(np.clip(STEPS // lengths.max(), *LANES))
        chosen = np.arange(lanes) * len(lengths) // lanes
        ends = lengths.cumsum()[chosen]
        self.starts = data.states(log.states[ends - lengths[chosen]]).expand(
            population.size, -1, -1
        )
        limits = np.where(log.terminated[ends - 1], lengths.max(), lengths[chosen])
        self.limits = torch.as_tensor(limits, device=data.device)
        self.draws = (
            population.noise("value.model", lanes * (self.starts.shape[2] + 2)),
            population.noise("value.actions", lanes * data.typical.a.shape[1]),
        )

    def doubt(self, s: Tensor, a: Tensor, step: Step) -> Tensor:
        return super().doubt(s, a, step) + self.outside[0].outside(s, a, share=INNER)

    def estimates(self) -> Metrics:
        (support,), data, imagination = self.outside, self.data, self.imagination

        def as_logged(s: Tensor, step: Tensor) -> Tensor:
            uniform = self.draws[1].uniform(step).view(len(s), 1, s.shape[1], -1)
            return support.sample(s[:, None], uniform)[:, 0]

        (new, s, alive), (old, *_) = (
            imagination.play(policy, self.starts, self.limits, self.draws[0])
            for policy in (imagination.greedy, as_logged)
        )
        a, covered = data.decided(imagination.actor.sample(s, None)[0]), []
        for i, met in enumerate(alive):
            rows = met.nonzero()[evenly(int(met.sum()), REFERENCES, data.device), 0]
            covered.append(support.covers(s[i, rows], a[i, rows], i).double().mean())
        values = new, old, torch.full_like(old, self.logged), torch.stack(covered)
        return dict(zip(RESULTS, values, strict=True))

    def report(self, folder: Path) -> dict[str, Figure]:
        if self.diverged()[member := self.best()]:
            return {}
        export(self.sac.actor, self.data, member, folder / "policy.pt2")
        new, old, logged, covered = (self.final[k][member].item() for k in RESULTS)
        log.info(
            f"\nEstimated return over up to {self.limits.max()} steps: {new:.4g} for the new "
            f"policy, and {old:.4g} for the logged one, which really earned {logged:.4g}.\n"
            f"The log supports {covered:.0%} of the steps that the new policy takes"
            + (", so that estimate is a guess" if covered < 0.8 else "")
            + f". The policy: {folder / 'policy.pt2'}"
        )
        return {}
