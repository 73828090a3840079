"""A model's errors on rows that another policy made, or once spurious variables stop following."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from causalwm.data import Random, Shifted
from causalwm.envs import Spurious
from causalwm.models import MaskedDynamics
from causalwm.policies.sac import Rows
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics
from rltrace.envs.logged import Log

TEST_SET = Random(size=2000, seed=2**30)
STARTS = 4000  # at most, spread evenly over a log


def rollout_errors(model: MaskedDynamics, log: Log, steps: int) -> tuple[Tensor, Tensor]:
    """Root mean square errors of the state, after one of the logged actions and after `steps`.

    Each variable is in units of its deviation in the model's own data. Both are (P,).
    """
    rows, ends, index = model.data.rows(log), np.flatnonzero(log.ends()), np.arange(len(log))
    room = ends[np.searchsorted(ends, index)] - index + 1
    if steps > room.max():
        raise UserError(f"dataset.horizon={steps}: the longest episode has {room.max()} steps.")
    columns, errors = model.columns[:-1] if model.heads > 1 else model.columns, []
    for length in (1, steps):
        starts = index[room >= length]
        at = torch.as_tensor(starts[:: -(-len(starts) // STARTS)], device=rows.s.device)
        s = rows.s[None, at]
        for t in range(length):
            mean = model.mean(s, rows.a[at + t].expand(len(s), -1, -1))
            s = mean[..., :-1].clamp(*model.limits)
        last = at + length - 1
        miss = torch.cat([s - rows.next_s[last], (mean[..., -1] - rows.r[last])[..., None]], -1)
        errors.append(miss[..., columns].square().mean((1, 2)).sqrt().cpu())
    return errors[0], errors[1]


class PolicyShift:
    """`rollout_errors` on the data of the same agent before it was medium, and as an expert."""

    def __init__(self, source: Shifted, job: Job) -> None:
        self.source, self.job = source, job

    def scores(self, model: MaskedDynamics) -> Metrics:
        scores = {}
        for name, log in self.source.tests(self.job).items():
            errors = rollout_errors(model, log, self.source.horizon)
            scores[f"{name}_error"], scores[f"{name}_rollout_error"] = errors
        return scores

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        return {}


class Decorrelated:
    """Episodes in which the spurious variables are independent noise (FOCUS, Theorem 2).

    `shifted_error` is the one-step error on the other variables. `value_error` is the mean of
    |model's return − real return|, where each episode's actions are the fixed policy.
    """

    def __init__(self, env: Spurious, job: Job) -> None:
        self.count, self.job = env.count, job.model_copy(update={"env": env.decorrelated()})

    def scores(self, model: MaskedDynamics) -> Metrics:
        data, real, test = model.data, model.states - self.count, TEST_SET.read(self.job)
        s, a, *_ = logged = data.rows(test)
        ends = np.flatnonzero(test.ends())
        lengths = np.diff(ends, prepend=-1)
        first, length = (torch.as_tensor(x, device=s.device) for x in (ends - lengths + 1, lengths))

        members, rewards = len(model.mask), s.new_tensor(test.rewards)
        state: Tensor = s[first].expand(members, -1, -1)  # (P, episodes, S)
        gap = torch.zeros_like(state[..., 0])
        for t in range(lengths.max()):
            rows = first + (length - 1).clamp(max=t)
            state = torch.cat([state[..., :real], s[rows, real:].expand(members, -1, -1)], -1)
            mean = model.mean(state, a[rows].expand(members, -1, -1))
            reward = mean[..., -1].clamp(*model.rewards) * data.reward_scale
            gap += torch.where(t < length, reward - rewards[rows], 0)
            state = mean[..., :-1].clamp(*model.limits)
        error = model.error(Rows(*(x[None] for x in logged)))[:, :real].mean(1)
        return {"shifted_error": error, "value_error": gap.abs().mean(1)}

    def report(self, model: MaskedDynamics, folder: Path) -> dict[str, Figure]:
        return {}
