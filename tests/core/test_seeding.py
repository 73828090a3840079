import torch

from rltrace.core.population import Population


def test_streams_are_uniform_and_unrelated_across_seeds_lanes_purposes_and_time():
    population, count = Population(range(4)), 4000
    noises = [population.noise(purpose, 2) for purpose in "ab"]
    counters = torch.arange(count + 1)[:, None].expand(-1, 4)
    draws = torch.stack([torch.cat([n.uniform(c).flatten() for n in noises]) for c in counters])
    correlations = torch.corrcoef(torch.cat([draws[1:], draws[:-1]], 1).T) - torch.eye(32)
    assert correlations.abs().max() < 4.5 / count**0.5
    assert (draws.sort(0).values - torch.linspace(0, 1, count + 1)[:, None]).abs().max() < 0.035


def test_normal_draws():
    x = Population([7]).noise("a", 100_000).normal(torch.tensor([2**40]))
    assert abs(x.mean()) < 0.012
    assert abs(x.std() - 1) < 0.01


def test_draws_depend_on_the_seed_and_not_on_the_setting():
    draws = Population([3, 4], {"algo.lr": [0.1, 0.2]}).uniform("a", 5)
    assert torch.equal(draws[:2], draws[2:])
    assert torch.equal(draws[1:2], Population([4]).uniform("a", 5))
    assert not torch.equal(draws[0], draws[1])
