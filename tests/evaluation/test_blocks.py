import pytest
import torch
from helpers import randn
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

from causalwm.evaluation import blocks


def test_a_block_is_found_through_any_invertible_map_and_not_in_another():
    first, second = randn(0, 2000, 2), randn(1, 2000, 2)
    bent = (first @ randn(2, 2, 2).svd()[0]).asinh()
    found = blocks.matrix([bent, torch.cat([bent[:, :1], second[:, :1]], 1)], [first, second])
    torch.testing.assert_close(found, found.new_tensor([[1, 0], [0.5, 0.5]]), atol=0.05, rtol=0)


def test_the_approximate_kernel_scores_as_the_exact_one():
    x = randn(0, 1600, 3)
    y = torch.stack([(2 * x[:, 0]).sin() * x[:, 1], x[:, 2].abs()], 1) + 0.3 * randn(1, 1600, 2)
    xs, ys = (((a - a[:800].mean(0)) / a[:800].std(0)).numpy() for a in (x, y))
    grid = {"alpha": blocks.PENALTIES, "gamma": blocks.WIDTHS}
    exact = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3).fit(xs[:800], ys[:800])
    assert blocks.r2(x, [y]).item() == pytest.approx(exact.score(xs[800:], ys[800:]), abs=0.02)
