import tracemalloc

import numpy as np
import pytest
import torch
from helpers import DEVICES, randn
from scipy.optimize import approx_fprime

from causalwm.data import Random
from causalwm.discovery import LNCM, Independence, Oracle, Refined, Tie, discover, refine
from causalwm.discovery.graph import true_mask
from causalwm.discovery.regression import WAVES, Regression
from causalwm.envs import Car
from rltrace.algorithms import TD
from rltrace.core.errors import UserError
from rltrace.core.job import Job

QUICK = Refined(rows=800, test_rows=200)
TRUTH = torch.tensor([[1, 0], [1, 0], [0, 1]]).bool()


def system(rows=800, seed=0):
    """s0′ follows s0 and s1, and s1′ a discrete action."""
    chance = np.random.default_rng(seed)
    s, a = chance.normal(size=(rows, 2)), chance.integers(3, size=rows)
    after = np.stack([s[:, 0] + np.sin(2 * s[:, 1]), a == 1], 1)
    return s, a, after + 0.1 * chance.normal(size=(rows, 2))


@pytest.mark.parametrize("device", DEVICES)
def test_the_default_finds_the_cars_graph_where_kci_alone_keeps_proxies(device):
    data, truth = Random(size=3000).read(Job(algo=TD(), env=Car())), true_mask(Car().spec())
    graph = discover(data.states, data.actions, data.next_states, device=device)
    assert graph.mask.equal(truth)
    assert (graph.ties, graph.rows) == ((), 3000)
    assert (~truth & (graph.p_values < 0.05 / 42)).any()


@pytest.mark.parametrize("method", [QUICK, Independence(rows=400)], ids=type)
def test_constants_copies_scales_and_discrete_actions_add_no_edge(method):
    s, a, after = system()
    s, after = (
        np.stack([x[:, 0] * 1e6, x[:, 1], 0 * a + 3, 1 - 2 * x[:, 1]], 1) for x in (s, after)
    )
    graph = discover(s, a, after, method)
    expected = torch.zeros(5, 4, dtype=torch.bool)
    expected[[0, 1, 4, 4], [0, 0, 1, 3]] = True
    assert graph.mask.equal(expected)
    assert graph.ties == (Tie(0, (0, 3)),)
    assert graph.p_values.isfinite().all()


def test_a_wide_log_takes_the_additive_test_which_sees_curves_and_products():
    x, noise = randn(0, 2000, 40), randn(1, 2000, 3) / 10
    after = torch.stack([x[:, 0].square() - x[:, 39], x[:, 1] * x[:, 2], 0 * x[:, 0]], 1) + noise
    graph = discover(x[:, :3], x[:, 3:], after, cautious=False)
    assert graph.mask.nonzero().tolist() == [[0, 0], [1, 1], [2, 1], [39, 0]]
    assert discover(x[:99, :3], x[:99, 3:], after[:99]).mask.all()  # too few rows to tell


@pytest.mark.parametrize("moved", [0, 3, 400])
def test_an_action_loses_its_edges_only_if_the_log_varied_it(moved):
    s, _, after = system()
    a = randn(2, 800) * (torch.arange(800) < moved)  # with no effect
    graph = discover(s, a, after, QUICK)
    assert graph.mask[2].tolist() == graph.assumed[2].tolist() == [moved < 400] * 2


def test_lncm_learns_the_edges():
    assert discover(*system(3000), LNCM(steps=1500)).mask.equal(TRUTH)


def test_parents_that_fit_equally_well_are_a_tie():
    s, a, after = system()
    s = np.column_stack([s, s.sum(1)])
    graph = discover(s, a, np.column_stack([after, randn(0, 800)]), QUICK)
    found = tuple(graph.mask[:, 0].nonzero()[:, 0].tolist())
    assert graph.ties
    assert {found, *(tie.parents for tie in graph.ties)} <= {(0, 1), (0, 2), (1, 2)}
    assert {tie.target for tie in graph.ties} == {0}


def test_a_weak_parent_is_found_among_collisions(monkeypatch):
    x, weak, noise, blow = randn(0, 4, 1000).numpy()
    after = x + 0.01 * weak + 0.001 * noise + 5 * (np.arange(1000) % 40 == 0) * blow
    assert discover(x, weak, after).mask.all()
    monkeypatch.setattr(refine, "TRIMS", 0)
    assert not discover(x, weak, after).mask[1]


def test_shuffled_successors_have_no_parents():
    s, a, after = system()
    assert discover(torch.tensor(s), torch.tensor(a), after, QUICK).mask.equal(TRUTH)
    assert not discover(s, a, np.roll(after, 1, 0), QUICK).mask.any()
    assert not discover(0 * s, 0 * a, after, QUICK, cautious=False).mask.any()


def test_a_million_rows_are_sampled_and_never_copied():
    s, a, after = system(1_000_000)
    tracemalloc.start()
    graph = discover(s, a, after, QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert graph.rows == 800
    assert graph.mask.equal(TRUTH)
    assert peak < s.nbytes


def test_too_few_rows_are_refused():
    with pytest.raises(UserError, match="20 rows or more, and there are 19"):
        discover(*system(19))


def test_the_evidences_gradient_is_its_slope():
    x, chance = randn(0, 200, 2), np.random.default_rng(0)
    regression = Regression(x, x[:, 0].sin() + randn(1, 200) / 10, 200, chance)
    theta = chance.normal(size=3 + 2 * WAVES) / 3
    slope = approx_fprime(theta, lambda t: regression._evidence(t, x, regression.base)[0], 1e-6)
    np.testing.assert_allclose(regression._evidence(theta, x, regression.base)[1], slope, atol=1e-5)


def test_the_oracle_adds_its_share_of_false_edges():
    truth = true_mask(Car().spec())
    masks = [Oracle(extra=extra).graph(truth, 0).mask for extra in (0, 0.31, 1)]
    assert [int(mask.sum()) for mask in masks] == [13, 22, 42]
    assert masks[1][truth].all()


@pytest.mark.parametrize(("exploration", "kept"), [(0.05, True), (3, False)])
def test_an_action_that_the_state_steers_keeps_its_edges(exploration, kept):
    s, noise = randn(0, 800, 3), randn(1, 800, 3)
    a = (2 * s[:, 1]).sin() + exploration * noise[:, 2]  # with no effect
    after = torch.cat([s[:, :2] + 0.3 * noise[:, :2], s[:, 2:]], 1)
    expected = [[1, 0, 0], [kept, 1, 0], [0, 0, 1], [kept, kept, 0]]
    assert discover(s, a, after, QUICK).mask.tolist() == expected
