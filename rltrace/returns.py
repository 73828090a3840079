"""n-step and λ-returns. Time is the last axis.

Entry t holds R_{t+1}, v(S_{t+1}) and the discount γ_{t+1}, which is 0 on termination. The last
entry bootstraps, so a sequence may end at a time limit, but must not run on across one.
"""

import torch
from torch import Tensor


def bootstrap(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """R + γ′v′. A terminal value is dropped by selection, since 0·NaN is NaN."""
    return reward + torch.where(discount == 0, 0, discount * next_value)


def lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, lam: float | Tensor
) -> Tensor:
    """G_t = R + γ′[(1−λ)v′ + λG_{t+1}] from G_T = v(S_T). `lam` broadcasts against (..., T)."""
    lam = torch.as_tensor(lam, dtype=next_values.dtype, device=rewards.device).expand_as(rewards)
    returns = [next_values[..., -1]]
    for t in reversed(range(rewards.shape[-1])):
        future = torch.lerp(next_values[..., t], returns[-1], lam[..., t])
        returns.append(bootstrap(rewards[..., t], discounts[..., t], future))
    return torch.stack(returns[:0:-1], -1)


def n_step_returns(rewards: Tensor, discounts: Tensor, next_values: Tensor, n: int) -> Tensor:
    """G_{t:t+n} = R + γ′G_{t+1:t+n}, cut short at the sequence's end."""
    if n < 1:
        raise ValueError(f"n={n}: expected 1 or more")
    returns = bootstrap(rewards, discounts, next_values)
    for _ in range(min(n, rewards.shape[-1]) - 1):
        future = torch.cat([returns[..., 1:], next_values[..., -1:]], -1)
        returns = bootstrap(rewards, discounts, future)
    return returns
