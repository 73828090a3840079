"""A model's errors once the spurious variables no longer follow the state (FOCUS, Theorem 2)."""

import numpy as np
import torch
from torch import Tensor

from causalwm.data import Dataset
from causalwm.models import MaskedDynamics
from rltrace.core.job import Metrics


def shifted_errors(model: MaskedDynamics, test: Dataset, spurious: int) -> Metrics:
    """On episodes whose last `spurious` variables are independent noise. Each is (P,).

    `shifted_error` is the one-step error on the other variables. `value_error` is the mean of
    |model's return − real return|, where each episode's actions are the fixed policy.
    """
    data, real = model.data, model.states - spurious
    s, a, next_s = (
        data.states(test.states),
        data.actions(test.actions),
        data.states(test.next_states),
    )
    ends = np.flatnonzero(test.ends())
    lengths = np.diff(ends, prepend=-1)
    first, length = (torch.as_tensor(x, device=s.device) for x in (ends - lengths + 1, lengths))

    members, rewards = len(model.mask), s.new_tensor(test.rewards)
    state: Tensor = s[first].expand(members, -1, -1)  # (P, episodes, S)
    gap = torch.zeros_like(state[..., 0])
    for t in range(lengths.max()):
        rows = first + (length - 1).clamp(max=t)
        state = torch.cat([state[..., :real], s[rows, real:].expand(members, -1, -1)], -1)
        mean = model(state, a[rows].expand(members, -1, -1))[0].mean(1)
        reward = mean[..., -1].clamp(*model.rewards) * data.reward_scale
        gap += torch.where(t < length, reward - rewards[rows], 0)
        state = mean[..., :-1].clamp(*model.limits)
    error = model.error(s, a, rewards / data.reward_scale, next_s)[:, :real].mean(1)
    return {"shifted_error": error, "value_error": gap.abs().mean(1)}
