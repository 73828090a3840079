import numpy as np
import pytest
import torch
from helpers import randn

from causalwm.data import Dataset
from causalwm.models import MaskedDynamics, Scaled
from rltrace.core.population import Population

POPULATION = Population([0, 1], dtype=torch.float64)


def untrained(masks):
    s, a, r = randn(0, 50, 3), randn(1, 50, 1), randn(2, 50)
    data = Scaled(Dataset(s, a, r, s + a, *np.zeros((2, 50))), POPULATION)
    model = MaskedDynamics(POPULATION, data, 3, 2, [8])
    model.set_graph(masks)
    return model


@pytest.mark.parametrize("seed", range(3))
def test_a_masked_input_has_exactly_no_influence(seed):
    masks = randn(seed, 2, 4, 3) > 0
    masks[:, 0, 0] = torch.tensor([False, True])  # without the skip connection, and with it
    model, x = untrained(masks), randn(3, 2, 6, 4)

    def predict(x):
        return torch.cat(model(*x.split([3, 1], -1)), 1)[..., :-1]  # means and deviations

    for i in range(4):
        for value in (5, 1e30, torch.nan):
            changed = predict(x.index_fill(2, torch.tensor(i), value)) != predict(x)
            assert changed.any(1).any(1).equal(masks[:, i])


def test_a_step_samples_the_elites_gaussians():
    model = untrained(torch.ones(2, 4, 3, dtype=torch.bool))
    s, a = torch.zeros(2, 1, 4).double().split([3, 1], -1)
    mean, std = (x[:, :, 0, :-1].detach() for x in model(s, a))
    uniform = torch.special.ndtr(randn(0, 2, 20_000, 5))
    step = model.step(s.expand(-1, 20_000, -1), a.expand(-1, 20_000, -1), uniform)
    variance = std.square().mean(1) + mean.var(1, correction=0)
    torch.testing.assert_close(step.next_s.mean(1), mean.mean(1), atol=0.02, rtol=0)
    torch.testing.assert_close(step.next_s.var(1), variance, atol=0, rtol=0.04)
    torch.testing.assert_close(step.uncertainty[:, 0], std.norm(dim=-1).amax(1))
    assert not step.terminated.any()  # since no logged row did
