"""A data set as tensors in the networks' units, so that no result depends on the user's."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

from causalwm.data import Dataset, splits
from causalwm.policies.sac import Rows
from rltrace.core.population import Population, per_member
from rltrace.envs.logged import Log
from rltrace.nn import one_hot
from rltrace.nn.layers import bounded


class Scaled(nn.Module):
    """States are standardised, rewards divided by their root mean square, and actions mapped to
    [−1, 1] or one-hot. A constant becomes 0. Each member has `size` shuffled rows: the first
    `train_size` are for learning, and the rest are held out, perhaps `by_episode`.

    Members share `data`, unless each seed has a log of its `own`. Then `data` only sets the units.
    """

    def __init__(
        self, data: Log, population: Population, own: Sequence[Log] = (), by_episode: bool = False
    ) -> None:
        super().__init__()
        self.device, self.dtype = population.device, population.dtype
        states = np.concatenate([data.states, data.next_states])
        spread = np.where(np.ptp(states, 0) > 0, states.std(0, dtype=float), 0)
        self.mean, self.spread = self._exact(states.mean(0, dtype=float)), self._exact(spread)
        self.reward_scale = float(np.square(data.rewards, dtype=float).mean() ** 0.5) or 1.0
        self.action_space = _limited(data.action_space, data.actions)
        self.changes = (data.states != data.next_states).any(0)  # for each state variable
        self.starts = self.states(data.states[np.roll(data.ends(), 1)])

        self.variables = (data := Dataset.of(data)).variables()
        self.rewarded = data.reward_name is not None or not self.changes.any()

        split = splits.by_episode(data) if by_episode else splits.by_row(len(data))
        self.typical = self.rows(data, split.order)  # for ranges, means and deviations
        self.size = len(own[0] if own else data)
        self.split = splits.by_row(self.size) if own else split
        order, self.train_size, _ = self.split
        unseen = np.zeros(self.size, bool) if own else data.unseen[order]
        self.unseen = torch.as_tensor(unseen, device=self.device)
        parts = [self.rows(log, order) for log in own] or [self.typical]
        self.all = Rows(*map(torch.cat, zip(*parts, strict=True))) if own else self.typical
        self.successors = torch.cat([self._successors(log, order) for log in own or [data]])
        members = torch.arange(population.size, device=self.device)
        self.first = nn.Buffer(members % len(parts) * self.size, persistent=False)

    def alone(self, member: int) -> Self:
        """The same rows, for a population of that one member."""
        one = copy(self)
        one._buffers = {"first": self.first[member : member + 1]}
        return one

    def take(self, index: Tensor) -> Rows:
        """Each member's rows at `index`, (P or 1, ...)."""
        index = index + per_member(self.first, index)
        rows = index.flatten()  # index_select is several times quicker than x[index]
        return Rows(*(x.index_select(0, rows).unflatten(0, index.shape) for x in self.all))

    def held_out(self) -> Rows:
        """(P, B, ...)."""
        return self.take(torch.arange(self.train_size, self.size, device=self.device)[None])

    def following(self, index: Tensor) -> Tensor:
        """The rows that come next in their episodes; −1 if there is none to learn from."""
        return self.successors[index + per_member(self.first, index)]

    def rows(self, log: Log, order: np.ndarray | slice = np.s_[:]) -> Rows:
        """Any log in these units, (N, ...)."""
        s, next_s = (self.states(x[order]) for x in (log.states, log.next_states))
        r = self._exact(log.rewards[order] / self.reward_scale).to(self.dtype)
        terminated = self._exact(log.terminated[order]) != 0
        return Rows(s, self.actions(log.actions[order]), r, next_s, terminated)

    def states(self, x: np.ndarray | Tensor) -> Tensor:
        return _ratio(self._exact(x) - self.mean, self.spread).to(self.dtype)

    def actions(self, x: np.ndarray | Tensor) -> Tensor:
        """(..., action columns) → (..., A)."""
        if isinstance(space := self.action_space, Discrete):
            return one_hot(self._exact(x)[..., 0], int(space.n)).to(self.dtype)
        low, high = self._exact(space.low), self._exact(space.high)
        return _ratio(2 * self._exact(x) - low - high, high - low).to(self.dtype)

    def restored(self, y: Tensor) -> Tensor:
        """(s′, r) in the data's units, (..., S + 1)."""
        return torch.cat(
            [self.mean + self.spread * y[..., :-1], self.reward_scale * y[..., -1:]], -1
        )

    def with_labels(self, s: Tensor, uniform: Tensor) -> Tensor:
        """Predicted states, with one label drawn for each variable that has them."""
        for span in self.variables[0].groups.values():
            mean, spread = self.mean[span], self.spread[span]
            odds = (mean + spread * s[..., span]) / -uniform.expand_as(s)[..., span].log()
            s = _with(s, span, _ratio(_largest(odds) - mean, spread))
        return s

    def decided(self, a: Tensor) -> Tensor:
        """A continuous policy's actions, with the largest column of each labelled one chosen."""
        for span in self.variables[1].groups.values() if isinstance(self.action_space, Box) else ():
            a = _with(a, span, (2 * _largest(a[..., span]) - 1) * (span.stop - span.start > 1))
        return a

    def _successors(self, log: Log, order: np.ndarray) -> Tensor:
        after = np.where(log.ends(), self.size, np.roll(order.argsort(), -1))[order]
        return torch.as_tensor(np.where(after < self.train_size, after, -1), device=self.device)

    def _exact(self, x: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(x, dtype=torch.float64, device=self.device)


def _largest(x: Tensor) -> Tensor:
    return one_hot(x.argmax(-1), x.shape[-1]).to(x)


def _with(x: Tensor, span: slice, part: Tensor) -> Tensor:
    return x.slice_scatter(part.to(x), -1, span.start, span.stop)


def _ratio(x: Tensor, scale: Tensor) -> Tensor:
    return torch.where(scale > 0, x / scale, 0)


def _limited(space: Box | Discrete, actions: np.ndarray) -> Box | Discrete:
    """An action with no bounds keeps to the range that was logged."""
    if isinstance(space, Discrete):
        return space
    low, high = np.where(bounded(space), [space.low, space.high], [actions.min(0), actions.max(0)])
    return Box(low.astype(float), high.astype(float), dtype=np.float64)
