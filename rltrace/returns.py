"""n-step and λ-returns. Time is the last axis.

Entry t holds R_{t+1}, v(S_{t+1}), λ_{t+1} and the discount γ_{t+1}, which is 0 on termination.
The last entry bootstraps, so a sequence may end at a time limit, but must not run on across one.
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
    lam, returns = _for_each_step(lam, next_values), [next_values[..., -1]]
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


def off_policy_returns(
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    next_values: Tensor,
    lam: float | Tensor,
    rho: Tensor,
) -> Tensor:
    """For state values: G_t = ρ(R + γ′[(1−λ′)v′ + λ′G_{t+1}]) + (1−ρ)v.

    Entry t of `values` is v(S_t), and of `rho` the ratio π/b of A_t.
    """
    lam, returns = _for_each_step(lam, next_values), [next_values[..., -1]]
    for t in reversed(range(rewards.shape[-1])):
        future = torch.lerp(next_values[..., t], returns[-1], lam[..., t])
        sampled = bootstrap(rewards[..., t], discounts[..., t], future)
        returns.append(torch.lerp(values[..., t], sampled, rho[..., t]))
    return torch.stack(returns[:0:-1], -1)


def action_value_returns(
    rewards: Tensor,
    discounts: Tensor,
    next_values: Tensor,
    next_q: Tensor,
    lam: float | Tensor,
    keep: Tensor,
) -> Tensor:
    """For action values: G_t = R + γ′[v′ + λ′c′(G_{t+1} − q′)], with v′ = Σπq under the target.

    Entry t of `next_q` is q(S_{t+1}, A_{t+1}), and of `keep` that action's c: ρ for Expected
    Sarsa, π for Tree-Backup, or 1 if greedy and else 0 for Watkins. Their last entries are unused.
    """
    carry = _for_each_step(lam, next_values) * keep
    returns: list[Tensor] = []
    for t in reversed(range(rewards.shape[-1])):
        onward = carry[..., t] * (returns[-1] - next_q[..., t]) if returns else 0
        returns.append(bootstrap(rewards[..., t], discounts[..., t], next_values[..., t] + onward))
    return torch.stack(returns[::-1], -1)


def _for_each_step(lam: float | Tensor, values: Tensor) -> Tensor:
    return torch.as_tensor(lam, dtype=values.dtype, device=values.device).expand_as(values)
