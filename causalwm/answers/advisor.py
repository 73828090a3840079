"""What-ifs in the user's units: one step, or several."""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from causalwm.answers.responses import CHUNK, Fit, Responses
from causalwm.answers.support import Support
from causalwm.data import Dataset
from causalwm.models import MaskedDynamics

PAIRS = 32  # of noisy rollouts with opposite noise, whose mean is the answer past one step
MARGIN = 0.01  # of a variable's logged range, by which a supported value may lie outside it
FAR = 1e6  # deviations, at which a rollout is held


class Answer(NamedTuple):
    """(N, S + 1): each column of the next state, and the reward. A label's is its probability."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    supported: np.ndarray  # (N,)


class Advisor:
    """Of one member. States and actions are `Variables` values."""

    @torch.no_grad()
    def __init__(
        self, log: Dataset, model: MaskedDynamics, support: Support, member: int, fit: Fit | None
    ) -> None:
        self.log, self.support, self.member = log, support, member
        self.data, one = model.data.alone(member), slice(member, member + 1)
        self.states, self.actions = self.data.variables
        self.responses = Responses(
            model.member(member), self.data, lambda s: support.usual(s[None], one)[0]
        )
        self.responses.fit = fit or self.responses.solve()
        self.columns = model.columns
        self.units = torch.cat(
            [self.data.spread, self.data.spread.new_tensor([self.data.reward_scale])]
        )
        s, a, after = log.values()
        self.low = np.r_[np.minimum(s.min(0), after.min(0)), a.min(0)].astype(float)
        self.high = np.r_[np.maximum(s.max(0), after.max(0)), a.max(0)].astype(float)

    def scaled(self, states: np.ndarray, actions: np.ndarray) -> tuple[Tensor, Tensor]:
        coded = isinstance(self.data.action_space, Discrete)
        a = self.data.actions(actions if coded else self.actions.columns(actions))
        return self.data.states(self.states.columns(states)), a

    @torch.no_grad()
    def answer(self, states: np.ndarray, actions: np.ndarray) -> list[Answer]:
        """From states (N, V), after each of the actions (T, N, V)."""
        size = 16 * CHUNK if len(actions) == 1 else CHUNK // 4
        parts = [
            self._rollout(states[i : i + size], actions[:, i : i + size])
            for i in range(0, len(states), size)
        ]
        return [
            Answer(*map(np.concatenate, zip(*step, strict=True)))
            for step in zip(*parts, strict=True)
        ]

    def _rollout(self, states: np.ndarray, actions: np.ndarray) -> list[Answer]:
        """Past the first step, there is a noise-free path under w and under each w + d, for the
        standard error, and there are noisy paths under w, for the mean. Each is (paths, N, S)."""
        responses, weights = self.responses, self.responses.fit.weights
        models = _applied(weights).split(1, 2)
        chance, answers = np.random.default_rng(0), list[Answer]()
        supported, unknown = np.ones(len(states), bool), np.zeros(len(states), bool)
        for t, action in enumerate(actions):
            s, a = self.scaled(states, action)
            x, margin = np.hstack([states, action]), MARGIN * (self.high - self.low)
            outside = (x < self.low - margin) | (x > self.high + margin)
            unknown = unknown | (outside & (margin == 0)).any(1)  # it never varied
            covered = self.support.covers(s, a, self.member).cpu().numpy()
            supported = supported & covered & ~outside.any(1)
            if t == 0:
                y = responses.predict(s, a, weights)
                mean, error = self._moved(s, y[..., 0].T), responses.error(y[..., 1:])
                if len(actions) > 1:
                    plain = self._moved(s, _applied(y).permute(2, 1, 0))
                    noisy = mean.expand(2 * PAIRS, -1, -1)
            else:
                plain = torch.stack(
                    [self._step(x[:, :-1], a, w) for x, w in zip(plain, models, strict=True)]
                )
                drawn = self._disturbed(noisy[..., :-1], chance).flatten(0, 1)
                noisy = self._step(drawn, a.repeat(2 * PAIRS, 1), models[0]).view_as(noisy)
                sampling, mean = torch.std_mean(noisy.unflatten(0, (2, -1)).mean(0), 0)
                changed = torch.cat([plain[1:] - plain[0], sampling[None] / PAIRS**0.5])
                error = responses.error(changed[..., self.columns].permute(2, 1, 0))
            half = torch.zeros_like(mean).index_copy(1, self.columns, error.T * responses.width())
            answers.append(self._restored(states, mean, half, unknown, supported))
            states = self.states.values(answers[-1].mean[:, :-1])
        return answers

    def _moved(self, s: Tensor, y: Tensor) -> Tensor:
        """(s′, r) from s and the heads' outcomes, (..., N, H)."""
        start = torch.nn.functional.pad(s.double(), (0, 1)).expand(*y.shape[:-1], -1)
        return start.index_add(-1, self.columns, y).clamp(-FAR, FAR)

    def _step(self, s: Tensor, a: Tensor, weights: Tensor) -> Tensor:
        return self._moved(s, self.responses.predict(s, a, weights)[..., 0].T)

    def _disturbed(self, s: Tensor, chance: np.random.Generator) -> Tensor:
        """Every row has the same draws, so that an answer does not depend on the other rows."""
        uniform = s.new_tensor(chance.uniform(1e-9, 1, (PAIRS, 1, s.shape[2])))
        uniform = torch.cat([uniform, 1 - uniform])
        noise = self._moved(s.new_zeros(s.shape[2]), self.responses.fit.noise)[:-1]
        noise = noise.masked_fill(self.responses.model.labelled, 0) * torch.special.ndtri(uniform)
        return self.data.with_labels(s + noise, uniform)

    def _restored(
        self,
        states: np.ndarray,
        mean: Tensor,
        half: Tensor,
        unknown: np.ndarray,
        supported: np.ndarray,
    ) -> Answer:
        y, width = self.data.restored(mean).cpu().numpy(), (half * self.units).cpu().numpy()
        y[:, :-1][:, ~self.data.changes] = self.states.columns(states)[:, ~self.data.changes]
        width[np.ix_(unknown, self.columns.tolist())] = np.inf
        labelled = np.append(self.states.labelled, False)
        low, high = np.where(labelled, 0, -np.inf), np.where(labelled, 1, np.inf)
        y, least, most = (x.clip(low, high) for x in (y, y - width, y + width))
        return Answer(y, least, most, supported)

    def outcomes(self) -> dict[int, str]:
        """The titles of the heads that have something to say, by head."""
        titles = [*self.states.titles(), self.log.reward_name]
        heads = enumerate(zip(self.columns.tolist(), self.responses.scale.tolist(), strict=True))
        return {
            head: titles[column] or ""
            for head, (column, scale) in heads
            if scale > 0 or column < len(titles) - 1
        }


def _applied(x: Tensor) -> Tensor:
    """From w and each change d, in the last axis, to w and each w + d."""
    return torch.cat([x[..., :1], x[..., :1] + x[..., 1:]], -1)
