"""Random nonlinear systems with proxy variables, on which to score discovery."""

from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from pydantic import Field
from torch import Tensor

from rltrace.core.settings import Count, Whole
from rltrace.envs.base import Spec
from rltrace.envs.tensor import TensorEnvironment

CURVES = (
    lambda u: u / 2,
    torch.sin,
    torch.tanh,
    lambda u: 1 - 2 * (-u.square() / 2).exp(),
    lambda u: u.tanh().abs() * 2 - 1,
)


class Term(NamedTuple):
    """weight · CURVES[curve](gain · x[parent] + shift)."""

    parent: int
    curve: int
    weight: float
    gain: float
    shift: float


class RandomSystem(TensorEnvironment):
    """A state variable is a sum of curves of one to four parents, plus the product of the first
    two curves, plus noise. `seed` draws the parents and the curves.

    A proxy is 2·tanh(s/2) of a state variable s, plus noise: it has that variable's parents, and
    causes nothing. A step pays −s0².
    """

    states: Count = 6
    actions: Count = 2
    proxies: Whole = 3
    noise: Annotated[float, Field(ge=0, le=1)] = 0.05
    seed: Whole = 0
    max_steps: Count = 5

    @property
    def draws(self) -> int:
        return self.shocks

    @property
    def shocks(self) -> int:
        return self.states + self.proxies

    def spec(self) -> Spec:
        states = [f"s{j}" for j in range(self.states)]
        actions = [f"a{i}" for i in range(self.actions)]
        names = (*states, *(f"z{k}" for k in range(self.proxies)))
        causes = [[(states + actions)[term.parent] for term in terms] for terms in self._terms()]
        parents = {name: causes[j % self.states] for j, name in enumerate(names)}
        spaces = Box(-np.inf, np.inf, (len(names),)), Box(-2, 2, (self.actions,))
        spec = Spec(*spaces, self.max_steps, episode_steps=self.max_steps, parents=parents)
        return spec._replace(state_names=names, action_names=tuple(actions))

    def start(self, uniform: Tensor) -> Tensor:
        return self._observe(4 * uniform[..., : self.states] - 2, torch.special.ndtri(uniform))

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = torch.cat([state[..., : self.states], action.clamp(-2, 2)], -1)
        after = []
        for terms in self._terms():
            parts = [t.weight * CURVES[t.curve](t.gain * x[..., t.parent] + t.shift) for t in terms]
            after.append(torch.stack(parts).sum(0) + (parts[0] * parts[1] / 2 if parts[1:] else 0))
        state = torch.cat([torch.stack(after, -1), state[..., self.states :]], -1)
        return state, -after[0].square(), torch.zeros_like(after[0], dtype=torch.bool)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        return self._observe((state + self.noise * normal)[..., : self.states], normal)

    def _observe(self, s: Tensor, normal: Tensor) -> Tensor:
        z = [
            2 * (s[..., j % self.states, None] / 2).tanh() + self.noise * normal[..., j, None]
            for j in range(self.states, self.shocks)
        ]
        return torch.cat([s, *z], -1)

    def _terms(self) -> list[list[Term]]:
        return _draw(self.seed, self.states, self.actions)


@cache
def _draw(seed: int, states: int, actions: int) -> list[list[Term]]:
    chance = np.random.default_rng(seed)

    def term(parent: int) -> Term:
        weight, gain, shift = chance.uniform([0.5, 0.8, -0.5], [1, 1.6, 0.5]).tolist()
        sign = 1 if chance.random() < 0.5 else -1
        return Term(parent, int(chance.integers(len(CURVES))), sign * weight, gain, shift)

    orders = (chance.permutation(states + actions).tolist() for _ in range(states))
    return [[term(i) for i in order[: chance.integers(1, 5)]] for order in orders]
