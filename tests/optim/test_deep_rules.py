"""The step rules for deep networks, against their equations written out over whole histories."""

import numpy as np
import pytest
import torch
from helpers import EXACT, randn, seeds
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rltrace.optim import AdaptiveObGD, BoundedTDLambda, IntentionalTDLambda, ObGD

scales = st.floats(1e-3, 1e6)


def history(make, seed, deltas):
    """Each step's δ, g, z and change of the weights, which are split over two groups."""
    parts = [nn.Parameter(torch.zeros(n, dtype=torch.float64)) for n in (2, 3)]
    optimizer, z = make([{"params": [w]} for w in parts], gamma=0.9, lam=0.8), np.zeros(5)
    for t, delta in enumerate(deltas):
        g, before = randn(seed + 1 + t, 5), torch.cat(parts)
        parts[0].grad, parts[1].grad = g[:2], g[2:]
        optimizer.step(delta, done=t == 4)  # no rule's own state is cleared
        z = 0.72 * z * (t != 5) + g.numpy()
        yield delta.item(), g.numpy(), z, (torch.cat(parts) - before).detach().numpy()


def average(samples, beta):
    return np.average(samples, 0, beta ** np.arange(len(samples))[::-1])


@given(seeds, scales)
def test_the_bounded_step_moves_no_weight_by_more_than_lr(seed, scale):
    peak = 0

    def make(groups, **keys):
        return BoundedTDLambda(groups, 0.01, beta=0.9, **keys)

    for delta, _, z, change in history(make, seed, scale * randn(seed, 10)):
        peak = np.maximum(0.9 * peak, abs(delta * z))
        np.testing.assert_allclose(change, 0.01 * delta * z / (peak + 1e-8), **EXACT)
        assert abs(change).max() <= 0.01 + 1e-10


@pytest.mark.parametrize("adaptive", [False, True])
@given(seeds, scales, st.sampled_from([1e-4, 1.0]))
def test_obgd_moves_the_weights_by_at_most_one_over_kappa(adaptive, seed, scale, lr):
    squares = []

    def make(groups, **keys):
        return (AdaptiveObGD if adaptive else ObGD)(groups, lr, kappa=3, **keys)

    for delta, _, z, change in history(make, seed, scale * randn(seed, 10)):
        squares.append((delta * z) ** 2)
        z = z / np.sqrt(average(squares, 0.999) + 1e-8) if adaptive else z
        shrink = max(1, lr * 3 * max(abs(delta), 1) * abs(z).sum())
        np.testing.assert_allclose(change, lr * delta * z / shrink, **EXACT)
        assert abs(change).sum() <= 1 / 3 + 1e-10


@pytest.mark.parametrize("normalise", [False, True])
def test_intentional_updates_follow_their_rule_through_an_outlier(normalise):
    deltas, squares, reaches, clipped = randn(0, 600), [], [], []
    deltas[-5] = 1e4

    def make(groups, **keys):
        return IntentionalTDLambda(groups, 0.3, normalise=normalise, **keys)

    accumulator = 1
    for t, (delta, g, z, change) in enumerate(history(make, 0, deltas), 1):
        accumulator += 0.0002 * (delta**2 - accumulator)
        limit = 20 * np.sqrt(accumulator / (1 - 0.9998**t))
        clipped.append(np.clip(delta, -limit, limit))
        size = clipped[-1] / (average(np.abs(clipped), 0.9998) if normalise else 1)
        squares.append(g**2)
        d = 1 / (np.sqrt(average(squares, 0.999)) + 1e-8)
        reaches.append(g @ (d * g))
        expected = 0.3 * size * d * z / np.sqrt(average(reaches, 0.72) * z @ (d * z))
        np.testing.assert_allclose(change, expected, rtol=1e-8)
    assert max(clipped) < 9000


def test_without_a_trace_an_intentional_update_moves_a_linear_value_by_its_share_of_delta():
    w, x = nn.Parameter(torch.zeros(5, dtype=torch.float64)), 100 * randn(0, 5)
    w.grad = x
    IntentionalTDLambda([w], 0.5, lam=0).step(3.0)
    assert (w @ x).item() == pytest.approx(1.5)
