import torch
from helpers import randn

from causalwm.models import ridge


def fit(x, y, groups, weight=None):
    return ridge.ridge(ridge.moments(x, y[:, None], weight), torch.tensor(groups))[0][0]


def test_free_columns_get_weighted_least_squares():
    x, y, weight = randn(0, 200, 3), randn(1, 200), randn(2, 200).exp()
    rows = weight.sqrt()[:, None] * torch.cat([torch.ones(200, 1), x, y[:, None]], 1)
    exact = torch.linalg.lstsq(rows[:, :-1], rows[:, -1]).solution
    torch.testing.assert_close(fit(x, y, [0, 0, 0], weight), exact, atol=1e-5, rtol=0)


def test_the_evidence_keeps_a_useful_group_and_shrinks_a_useless_one():
    x = randn(0, 300, 40)
    y = x[:, :20].sum(1) + randn(1, 300)
    chosen, free = fit(x, y, [1] * 20 + [2] * 20), fit(x, y, [0] * 40)
    assert (chosen[1:21] - 1).abs().max() < 0.25
    assert chosen[21:].norm() < 0.4 * free[21:].norm()
