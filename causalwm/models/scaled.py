"""A data set as tensors in the networks' units, so that no result depends on the user's."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from causalwm.data import Dataset
from rltrace.core.population import Population
from rltrace.nn import one_hot
from rltrace.nn.layers import bounded

HELD_OUT = 1000  # rows at most, and at most a fifth


class Scaled:
    """States are standardised, rewards divided by their root mean square, and actions mapped to
    [−1, 1] or one-hot. A constant becomes 0. The rows are shuffled: the first `train` are for
    learning, and the rest are held out."""

    def __init__(self, data: Dataset, population: Population) -> None:
        self.device, self.dtype = population.device, population.dtype
        states = np.concatenate([data.states, data.next_states])
        spread = np.where(np.ptp(states, 0) > 0, states.std(0, dtype=float), 0)
        self.mean, self.spread = self._exact(states.mean(0, dtype=float)), self._exact(spread)
        self.reward_scale = float(np.square(data.rewards, dtype=float).mean() ** 0.5) or 1.0
        self.action_space = _limited(data.action_space, data.actions)

        order = np.random.default_rng(0).permutation(len(data))
        self.train = len(data) - min(HELD_OUT, max(1, len(data) // 5))
        self.s, self.next_s = (self.states(x[order]) for x in (data.states, data.next_states))
        self.a = self.actions(data.actions[order])
        self.r = self._exact(data.rewards[order] / self.reward_scale).to(self.dtype)
        self.terminated = self._exact(data.terminated[order]) != 0
        ends = data.ends()
        self.starts = self.states(data.states[np.roll(ends, 1)])
        self.longest = int(np.diff(np.flatnonzero(ends), prepend=-1).max())

    def states(self, x: np.ndarray | Tensor) -> Tensor:
        return _ratio(self._exact(x) - self.mean, self.spread).to(self.dtype)

    def actions(self, x: np.ndarray | Tensor) -> Tensor:
        """(..., action columns) → (..., A)."""
        if isinstance(space := self.action_space, Discrete):
            return one_hot(self._exact(x)[..., 0], int(space.n)).to(self.dtype)
        low, high = self._exact(space.low), self._exact(space.high)
        return _ratio(2 * self._exact(x) - low - high, high - low).to(self.dtype)

    def _exact(self, x: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(x, dtype=torch.float64, device=self.device)


def _ratio(x: Tensor, scale: Tensor) -> Tensor:
    return torch.where(scale > 0, x / scale, 0)


def _limited(space: Box | Discrete, actions: np.ndarray) -> Box | Discrete:
    """An action with no bounds keeps to the range that was logged."""
    if isinstance(space, Discrete):
        return space
    low, high = np.where(bounded(space), [space.low, space.high], [actions.min(0), actions.max(0)])
    return Box(low.astype(float), high.astype(float), dtype=np.float64)
