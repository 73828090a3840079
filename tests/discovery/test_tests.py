"""The independence tests and their thresholds."""

import numpy as np
import pytest
import torch
from helpers import DEVICES, randn

from causalwm.discovery import kci, kci_matrix
from causalwm.discovery.independence import fisher_z, p_matrix, threshold
from rltrace.core.errors import UserError


def related(rows, inputs, seed=0):
    """Correlated inputs. The targets follow the first strongly, the last weakly, and none."""
    x, noise = randn(seed, rows, inputs), randn(seed + 1, rows, 3)
    x = x + x.roll(1, 1) / 2
    return x, torch.stack([3 * x[:, 0].cos(), 0.2 * x[:, -1], 0 * x[:, 0]], 1) + noise


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("rows", "inputs"), [(150, 4), (260, 2), (220, 1)])
def test_kci_agrees_with_causal_learn(rows, inputs, device):
    pytest.importorskip("causallearn")
    x, y = related(rows, inputs)
    theirs = p_matrix(x, y, "cl_kci", False)
    ours = kci_matrix(x.to(device), y.to(device))
    assert ours.device.type == device
    torch.testing.assert_close(ours.cpu(), theirs, rtol=0, atol=1e-3)
    assert theirs.min() < 0.01 < 0.1 < theirs.max()


def test_fisher_z_agrees_with_causal_learn_and_misses_an_even_function():
    pytest.importorskip("causallearn")
    x, y = related(300, 3)
    torch.testing.assert_close(fisher_z(x, y), p_matrix(x, y, "cl_fisherz", False))
    assert kci_matrix(x, y)[0, 0] < 1e-6 < 1e-3 < fisher_z(x, y)[0, 0]


def test_the_low_rank_factor_is_the_centred_kernel():
    y = 3 * randn(0, 80).exp()
    centring = torch.eye(80).double() - 1 / 80
    expected = centring @ (-(y[:, None] - y).square() / 2).exp() @ centring
    f = kci._factor(y)
    torch.testing.assert_close(f @ f.T, expected, rtol=0, atol=1e-10)


def test_kci_ignores_units_and_constants():
    x, y = related(120, 3)
    ones = torch.ones(120, 1)
    p = kci_matrix(np.hstack([x * 1e6 + 5, 7 * ones]), np.hstack([y * 1e-6, ones]))
    torch.testing.assert_close(p[:3, :3], kci_matrix(x, y))
    assert p[3].eq(1).all()
    assert p[:, 3].eq(1).all()


def test_conditioning_on_a_collider_invents_an_edge():
    x, noise = randn(0, 400, 2), randn(1, 400, 2)
    y = torch.stack([noise[:, 0], x[:, 0] + noise[:, 0] + noise[:, 1] / 4], 1)
    assert p_matrix(x, y, "kci", True)[0, 0] < 1e-6 < 0.01 < p_matrix(x, y, "kci", False)[0, 0]


def test_the_thresholds():
    p = torch.tensor([[0.9, 0.001, 0.7], [0.003, 0.6, 0.002]])
    assert threshold(p, "gap", 0.05) == pytest.approx(0.003)
    assert threshold(p, "bonferroni", 0.06) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("inputs", "targets", "words"),
    [
        (np.zeros((10_001, 2)), np.zeros(10_001), "at most 10,000 rows"),
        (np.zeros((30, 2)), np.zeros(29), "targets has shape"),
        ([[0, np.nan]] * 30, np.zeros(30), r"inputs\[0, 1\] is not finite"),
    ],
)
def test_bad_arrays_are_named(inputs, targets, words):
    with pytest.raises(UserError, match=words):
        kci_matrix(inputs, targets)
