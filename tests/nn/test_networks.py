import torch
from helpers import EXACT, randn
from torch import nn

from rltrace.core.population import Population
from rltrace.nn import Adam, Networks


def test_batched_networks_are_separate_perceptrons():
    networks = Networks(Population([0, 1], dtype=torch.float64), 3, [4, 5, 2], "n", torch.tanh)
    x = randn(0, 2, 3, 7, 4)
    for member, k in [(0, 0), (1, 2)]:
        plain = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2))
        nn.utils.vector_to_parameters(networks.weights[member, k], plain.parameters())
        torch.testing.assert_close(networks(x)[member, k], plain(x[member, k]), **EXACT)
    assert len(networks.weights[..., 0].unique()) == 6


def test_adam_is_torchs_for_each_member_and_skips_the_inactive():
    start, rates = randn(0, 2, 3), torch.tensor([0.1, 0.03]).double()
    weights = nn.Parameter(start.clone())
    adam = Adam(weights)
    for step in range(10):
        adam.descend(weights.sin().sum(1), [rates], torch.tensor([True, step % 2 == 1]))
    for member, steps in enumerate([10, 5]):
        theirs = torch.optim.Adam([w := nn.Parameter(start[member].clone())], rates[member].item())
        for _ in range(steps):
            theirs.zero_grad()
            w.sin().sum().backward()
            theirs.step()
        torch.testing.assert_close(weights[member], w, **EXACT)
