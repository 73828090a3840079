"""Forward views: n-step TD and Sarsa, the truncated and the off-line λ-return.

Sutton and Barto 2018, sections 7.1, 7.2, 12.1 and 12.3. They are one rule. Once n steps have
followed S_t, or its episode has ended, w ← w + α(G − v)∇v(S_t), where for h = min(t + n, T)

    G = Σ_{k=t}^{h−1} (γλ)^{k−t} [R_{k+1} + γ(1 − λ)v(S_{k+1})]  +  (γλ)^{h−t} v(S_h)

with v(S_h) = 0 on termination, and every v from the current weights. λ = 1 gives the n-step
return, and n = ∞ the off-line λ-return.
"""

import torch
from torch import Tensor, nn

from rltrace.core.population import Population, assign
from rltrace.core.settings import Fraction, Numbers, Steps
from rltrace.envs.base import Spec, Transition, zeros_in
from rltrace.online import Agent, Control, ValueAgent, ValueRecipe
from rltrace.online.values import episode_limit
from rltrace.returns import bootstrap

SLAB = 64  # terms of G summed in one tick, so that a tick's cost does not grow with n


class NStepTD(ValueRecipe):
    """n-step TD."""

    n: Steps = 4

    def agent(self, spec: Spec, population: Population) -> Agent:
        return ForwardView(self, spec, population, self.n, None)


class NStepSarsa(Control, NStepTD):
    """n-step Sarsa."""


class TruncatedLambdaReturn(ValueRecipe):
    """The λ-return cut off after n steps."""

    lam: Fraction = 0.8
    n: Steps = 10

    def agent(self, spec: Spec, population: Population) -> Agent:
        return ForwardView(self, spec, population, self.n, self.lam)


class OfflineLambdaReturn(ValueRecipe):
    """The λ-return, applied for t = 0…T−1 once the episode is over."""

    lam: Fraction = 0.8

    def agent(self, spec: Spec, population: Population) -> Agent:
        return ForwardView(self, spec, population, episode_limit(spec), self.lam)


class ForwardView(ValueAgent):
    """Holds steps `oldest`…`horizon` of the episode in a ring. `lam=None` is the n-step return."""

    def __init__(
        self,
        recipe: ValueRecipe,
        spec: Spec,
        population: Population,
        n: Numbers,
        lam: Numbers | None,
    ) -> None:
        super().__init__(recipe, spec, population)
        self.n = nn.Buffer(population.number("algo.n", n).clamp(max=spec.max_steps or 2**30).int())
        longest = int(self.n.max())
        self.ring, self.slab = 1 << longest.bit_length(), min(longest, SLAB)
        self.ticks_per_step = 1 + min(longest, spec.episode_steps) / SLAB
        self.n_step = lam is None
        self.lam = nn.Buffer(population.number("algo.lam", 1.0 if lam is None else lam))
        self.offsets = torch.arange(self.slab + 1, device=population.device, dtype=torch.int32)
        self.powers = nn.Buffer((self.gamma * self.lam)[:, None] ** self.offsets, persistent=False)

        # The slot after the ring takes the writes of members that did not move.
        self.observations = nn.Buffer(zeros_in(spec.observations, population, self.ring + 1))
        self.rewards = nn.Buffer(population.zeros(self.ring + 1))  # R_k, on arriving at S_k
        if not self.predicts:
            self.choices = nn.Buffer(zeros_in(spec.actions, population, self.ring + 1))
        self.oldest = nn.Buffer(population.zeros(dtype=torch.int32))  # t
        self.horizon = nn.Buffer(population.zeros(dtype=torch.int32))  # h
        self.ended = nn.Buffer(population.zeros(dtype=torch.bool))
        self.terminal = nn.Buffer(population.zeros(dtype=torch.bool))
        self.summed = nn.Buffer(population.zeros(dtype=torch.int32))  # terms of G so far,
        self.target = nn.Buffer(population.zeros())  # their sum,
        self.weight = nn.Buffer(population.zeros())  # and (γλ)^summed

    def begin(self, obs: Tensor) -> None:
        super().begin(obs)
        for tensor in (self.oldest, self.horizon, self.ended, self.summed):
            tensor.zero_()

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        with torch.no_grad():
            self._store(t, self.look_ahead(t, step))
            ready = self._sum_terms()
        obs, action = self._recall(self.oldest[:, None])
        error = self.move_towards(self.target, obs[:, 0], action[:, 0], ready)
        self.oldest.add_(ready)
        flushed = self.ended & (self.oldest == self.horizon)
        for tensor in (self.oldest, self.horizon, self.ended):
            assign(tensor, flushed, False)
        self.busy.copy_(self._due())
        return error

    def _due(self) -> Tensor:
        return self.ended | (self.horizon - self.oldest >= self.n)

    def _store(self, t: Transition, next_action: Tensor) -> None:
        times = self.horizon[:, None] + self.offsets[:2]
        members, slots = _rows(times), torch.where(t.active[:, None], self._slot(times), self.ring)
        self.observations[members, slots] = torch.stack([t.obs, t.next_obs], 1)
        self.rewards[members, slots[:, 1:]] = t.reward[:, None]
        if not self.predicts:
            self.choices[members, slots] = torch.stack([t.action, next_action], 1)
        self.horizon.add_(t.active)
        self.ended.logical_or_(t.done)
        assign(self.terminal, t.active, t.terminated)

    def _slot(self, times: Tensor) -> Tensor:
        return times & (self.ring - 1)  # modulo a power of two, without a division

    def _recall(self, times: Tensor) -> tuple[Tensor, Tensor]:
        place = _rows(times), self._slot(times)
        return self.observations[place], times if self.predicts else self.choices[place]

    def _sum_terms(self) -> Tensor:
        """Add the next slab of terms to G, where it is due. Returns where G is complete."""
        horizon, gamma = self.horizon[:, None], self.gamma[:, None]
        start = self.oldest + self.summed
        times = start[:, None] + self.offsets[1:]  # k + 1
        at_horizon = torch.where(self.terminal[:, None], 0, gamma)
        on_the_way = gamma * (1 - self.lam[:, None])
        discounts = torch.where(times == horizon, at_horizon, on_the_way)
        values = self.q(*self._recall(horizon if self.n_step else times))  # λ = 1 needs only S_h
        terms = bootstrap(self.rewards[_rows(times), self._slot(times)], discounts, values)
        slab = torch.where(times <= horizon, self.powers[:, :-1] * terms, 0).sum(1)

        first, due = self.summed == 0, self._due()
        weight = torch.where(first, 1, self.weight)
        self.target.copy_(torch.where(first, 0, self.target) + weight * slab)
        self.weight.copy_(weight * self.powers[:, -1])
        complete = start + self.slab >= self.horizon
        self.summed.copy_(torch.where(due & ~complete, self.summed + self.slab, 0))
        return due & complete


def _rows(x: Tensor) -> Tensor:
    return torch.arange(len(x), device=x.device)[:, None]
