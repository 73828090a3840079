"""QRC(λ): Q(λ) with regularised corrections (Elelimy et al. 2025, arXiv:2507.09087).

A second network h(s, a; θ) estimates the λ-error. With traces z of ∇q, z_θ of ∇h and z_h of h,
all cut as in Watkins' Q(λ), and δ = R + γ′max q(s′, ·) − q(s, A),

    Δw = δz − h∇q − z_h∇δ;   Δθ = δz_θ − h∇h − βθ
"""

import torch
from torch import Tensor, nn

from rltrace.core.population import Population, assign
from rltrace.core.settings import Rate
from rltrace.envs.base import Spec, Transition
from rltrace.online import Agent
from rltrace.online.exploring import Exploring, QAgent
from rltrace.online.policies import best, taken
from rltrace.online.streaming import watched
from rltrace.optim import Rule, Step, TDLambda, spread
from rltrace.returns import bootstrap


class QRC(Exploring):
    """`lr` is q's step size, `aux_lr` is h's, and `regularise` is β."""

    lr: Rate = 1e-4
    aux_lr: Rate = 1e-5
    regularise: Rate = 1.0

    def agent(self, spec: Spec, population: Population) -> Agent:
        return Corrected(self, spec, population)


def q_rule(s: Step, future: Tensor, h: Tensor, z_h: Tensor) -> None:
    """Δw, with ∇δ = ∇`future` − ∇q."""
    h, z_h = s.masked(h), s.masked(z_h)
    for e, ahead in zip(s.entries, s.gradients(future), strict=True):
        correction = spread(z_h - h, e.w) * e.g - spread(z_h, e.w) * ahead
        e.w.add_(spread(e.lr, e.w) * (spread(s.delta, e.w) * e.z + correction))


def h_rule(s: Step, h: Tensor, beta: Tensor) -> None:
    """Δθ."""
    h, beta = s.masked(h), s.masked(beta)
    for e in s.entries:
        pull = spread(h, e.w) * e.g + spread(beta, e.w) * e.w
        e.w.add_(spread(e.lr, e.w) * (spread(s.delta, e.w) * e.z - pull))


class Corrected(QAgent):
    def __init__(self, recipe: QRC, spec: Spec, population: Population) -> None:
        super().__init__(recipe, spec, population)
        self.lr, self.aux_lr, self.regularise = map(self.number, ("lr", "aux_lr", "regularise"))
        self.q, self.h = self.add_networks(q=self.actions, h=self.actions)
        self.h_trace = nn.Buffer(population.zeros())
        shared: dict = {"gamma": self.gamma, "lam": self.lam, "members": population.size}
        self.own(TDLambda(self.q.parameters(), self.lr, rule=Rule(q_rule), **shared))
        self.own(TDLambda(self.h.parameters(), self.aux_lr, rule=Rule(h_rule), **shared))

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        self.h_trace.zero_()

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        s, reward, next_s = self.observe(t, step)
        q, next_q = self.q(s), self.q(next_s)  # (P, A)
        value, h = taken(q, t.action), taken(self.h(s), t.action)
        future = bootstrap(torch.zeros_like(reward), t.discount(self.gamma), next_q.amax(-1))
        with torch.no_grad():
            delta, greedy = reward + future - value, taken(best(q), t.action)
            z_h = self.gamma * self.lam * greedy * self.h_trace + h
            assign(self.h_trace, t.active, torch.where(t.done, 0, z_h))
        self.differentiate(value + h)
        masks = {"keep": greedy, "done": t.done, "active": t.active}
        for_q, for_h = self.optimizers
        for_q.step(delta, future, h, z_h, **masks)
        for_h.step(delta, h, self.regularise, **masks)
        return watched(value, delta, z_h)
