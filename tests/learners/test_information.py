import math

import torch
from helpers import randn

from causalwm.learners.information import Information
from rltrace.core.population import Population


def information():
    return Information(Population([0], dtype=torch.float64), (1, 1, 1, 1), 1)


def test_the_bounds_find_which_blocks_know_the_return_and_the_action():
    critics, weight, bounds = information(), torch.ones(1, 4, 64), []
    for i in range(400):
        z, action, noise = (
            randn(i, 1, 4, 5, 64),
            randn(-i - 1, 1, 1, 6, 64),
            randn(i + 999, 1, 4, 64),
        )
        z[:, 2] = 0.6 * action[:, 0, :5] + 0.8 * z[:, 2]
        pairs = critics.pairs(z, action, 0.8 * z[:, 1, 1:] + 0.6 * noise)
        bounds.append(critics.learn(*pairs, weight, torch.tensor([0.005]))[0][0])
    expected = torch.tensor([-math.log(0.6), 0, -math.log(0.8), 0], dtype=torch.float64)
    torch.testing.assert_close(torch.stack(bounds[-50:]).mean(0), expected, atol=0.06, rtol=0)


def test_the_model_gets_each_positive_bounds_gradient_and_none_for_the_past():
    z, action, weight = (
        randn(0, 1, 4, 2, 32).requires_grad_(),
        randn(1, 1, 1, 3, 32),
        torch.ones(1, 1, 32),
    )
    critics, still = information(), torch.zeros(1)
    pairs = critics.pairs(z, action, randn(2, 1, 1, 32))
    for _ in range(8):
        critics.learn(*pairs, weight, still + 0.01)
    critics.critics.last_layer()[0][:, 0].neg_()  # so that one bound is below zero
    plain = critics.estimates(*pairs, weight)
    assert 0 < (plain > 0).sum() < 4
    (expected,) = torch.autograd.grad(plain.clamp(min=0).sum(), z, retain_graph=True)
    seen = critics.learn(*pairs, weight, still)[1].sum()
    found, of_critics = torch.autograd.grad(seen, [z, critics.critics.weights], allow_unused=True)
    torch.testing.assert_close(found, expected)
    assert of_critics is None
    assert found[:, :, 1].any()
    assert not found[:, :, 0].any()
