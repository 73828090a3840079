"""Soft actor-critic on short rollouts of a learned model, with a penalty where it is unsure.

    MOPO (Yu et al. 2020, arXiv:2005.13239)     r − λ·(u − ū)₊,   u = max_e ‖σ_e(s, a)‖
    MOBILE (Sun et al. 2023)                    r − λ·γ·std_e min Q̄(s′_e, a′),   a′ ~ π

e runs over the ensemble. ū is u's mean on the data: without it, noise that no data could remove
would make ending an episode pay. Logged rows have no penalty.
"""

from collections.abc import Callable
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from causalwm.models import MaskedDynamics
from causalwm.models.dynamics import Step
from causalwm.policies.imagination import Imagination
from causalwm.policies.sac import WATCHED, Rows, SACKeys, SoftActorCritic
from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population
from rltrace.core.settings import Count, Rate
from rltrace.core.updates import Updates

EPISODES, CURVE_EPISODES = 50, 2  # in the real environment: at the end, and along the way


class MOPO(SACKeys):
    """Every `every` updates, `rollouts` rollouts of `horizon` steps; `rounds` such rounds are kept.

    A share `real` of each batch is logged rows. Returns are measured every `eval_rounds` rounds.
    """

    uncertainty: Literal["mopo", "mobile"] = "mopo"
    critic_lr: Rate = 3e-3
    penalty: Rate = 3.0
    horizon: Count = 25
    rollouts: Count = 200
    every: Count = 250
    rounds: Count = 5
    real: Annotated[float, Field(ge=0, le=1)] = 0.05
    eval_rounds: Count = 16


class Planning(Updates):
    """The stage. `play(episodes)` gives real scores, which are reported and never used."""

    name, watched, scored = "policy", WATCHED, ("return", "model_return")

    def __init__(
        self,
        keys: MOPO,
        job: Job,
        population: Population,
        model: MaskedDynamics,
        episode_length: int,
        play: Callable[[int], Metrics],
    ) -> None:
        assert job.steps
        super().__init__(job, population, job.steps, keys.every, 3e-3)
        self.keys, self.data, self.length, self.play = keys, model.data, episode_length, play
        states, space = model.states, self.data.action_space
        self.sac = SoftActorCritic(keys, "algo.policy.", population, states, space)
        self.imagination = Imagination(population, model, self.sac.actor, keys.rollouts)
        penalty = population.number("algo.policy.penalty", keys.penalty)
        self.penalty = nn.Buffer(penalty, persistent=False)
        self.mobile = keys.uncertainty == "mobile"
        # A row is s, a, r, s′, terminated and, for MOBILE, each elite's s′.
        others = self.mobile * model.elites * states
        self.widths = [states, self.sac.actor.size, 1, states, 1, others]
        self.size = keys.rollouts * keys.horizon
        self.imagined = nn.Buffer(population.zeros(keys.rounds * self.size, sum(self.widths)))
        self.summary = nn.Buffer(population.zeros(2))  # of the last round, for the curves
        self.noise = population.noise("policy.rows", keys.batch)

    def begin_round(self, done: int) -> None:
        keys, index = self.keys, done // self.every
        s, a, step = self.imagination.rollout(index * keys.horizon, keys.horizon)
        r = step.r - self.penalty[:, None] * self.doubt(s, a, step)
        row = [s, a, r[..., None], step.next_s, step.terminated[..., None]]
        rows = torch.cat([*row, step.means.flatten(2)] if self.mobile else row, 2)
        self.imagined.unflatten(1, (keys.rounds, -1))[:, index % keys.rounds] = rows
        self.summary.copy_(torch.stack([step.uncertainty, step.terminated.to(r)], 1).mean(2))

    def doubt(self, s: Tensor, a: Tensor, step: Step) -> Tensor:
        """What λ multiplies in an imagined row's reward, (P, B)."""
        usual = self.imagination.model.usual_uncertainty()[:, None]
        return (step.uncertainty - usual).relu() * (not self.mobile)

    def update(self) -> list[Tensor]:
        keys, data, real = self.keys, self.data, round(self.keys.real * self.keys.batch)
        bits = self.noise.bits(self.count)
        members = torch.arange(len(self.count), device=data.device)
        held = (self.count // keys.every + 1).clamp(max=keys.rounds) * self.size
        picked = self.imagined[members[:, None], bits[:, real:] % held[:, None]]
        s, a, r, next_s, terminated, others = picked.split(self.widths, 2)
        r, terminated = r[..., 0], terminated[..., 0] != 0
        if self.mobile:
            r = r - self.penalty[:, None] * torch.where(terminated, 0, self._disagreement(others))
        logged = data.take(bits[:, :real] % data.size)
        pairs = zip(logged, (s, a, r, next_s, terminated), strict=True)
        rows = Rows(*(torch.cat(pair, 1) for pair in pairs))
        return self.sac.update(rows, self.count, self.count >= 0)

    @torch.no_grad()
    def _disagreement(self, others: Tensor) -> Tensor:
        """γ·std_e min Q̄(s′_e, a′), with the same draws for each e. (P, B, E·S) → (P, B)."""
        states, count = others.unflatten(2, (-1, self.widths[0])), others.shape[1]
        draws = self.sac.draws(self.count)[0][:, :count].repeat_interleave(states.shape[2], 1)
        q = self.sac.under_policy(states.flatten(1, 2), draws, self.sac.slow)[0]
        return self.sac.gamma[:, None] * q.unflatten(1, states.shape[1:3]).std(2, correction=0)

    def end_round(self, done: int) -> Metrics:
        point = dict(zip(("uncertainty", "terminated"), self.summary.T.clone(), strict=True))
        due = done % (self.every * self.keys.eval_rounds) == 0
        return point | (self._returns(CURVE_EPISODES) if due else {})

    def finish(self) -> Metrics:
        return self._returns(EPISODES)

    def _returns(self, episodes: int) -> Metrics:
        real = {name: x for name, x in self.play(episodes).items() if name == "return"}
        return real | self.estimates()

    def estimates(self) -> Metrics:
        return {"model_return": self.imagination.mean_return(self.length)}
