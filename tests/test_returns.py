import torch
from hypothesis import given
from hypothesis import strategies as st

from rltrace.returns import lambda_returns, n_step_returns

EXACT = {"rtol": 0, "atol": 1e-10}


def sequences(seed, steps=7):
    generator = torch.Generator().manual_seed(seed)
    draws = torch.rand(3, 2, steps + 1, dtype=torch.float64, generator=generator)
    return draws[0, :, 1:], draws[1, :, 1:] * (draws[1, :, 1:] > 0.2), draws[2]


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_the_lambda_return_is_the_weighted_sum_of_n_step_returns(seed, lam):
    rewards, discounts, values = sequences(seed)
    returns = [n_step_returns(rewards, discounts, values[:, 1:], n) for n in range(1, 8)]
    mixed = (1 - lam) * sum(lam**i * g for i, g in enumerate(returns[:-1])) + lam**6 * returns[-1]
    torch.testing.assert_close(
        lambda_returns(rewards, discounts, values[:, 1:], lam), mixed, **EXACT
    )


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_the_lambda_return_less_the_value_is_gae(seed, lam):
    rewards, discounts, values = sequences(seed)
    returns, advantage = lambda_returns(rewards, discounts, values[:, 1:], lam), 0
    for t in reversed(range(7)):
        delta = rewards[:, t] + discounts[:, t] * values[:, t + 1] - values[:, t]
        advantage = delta + discounts[:, t] * lam * advantage
        torch.testing.assert_close(returns[:, t] - values[:, t], advantage, **EXACT)


def test_two_step_returns_by_hand_ignore_a_terminal_nan():
    rewards, discounts, values = torch.tensor([[1, 2, 4], [0.5, 0.5, 0], [10, 20, torch.nan]])
    assert n_step_returns(rewards, discounts, values, 2).tolist() == [7, 4, 4]
    assert lambda_returns(rewards, discounts, values, 1.0).tolist() == [3, 4, 4]
