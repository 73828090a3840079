import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from rltrace.core.population import Population
from rltrace.envs import MountainCar
from rltrace.nn import MLP, Conv, Encoder, RunningMoments, Tiles, sparsify

PAIR = Population([0, 1], dtype=torch.float64)


def test_tiles_group_states_as_the_textbook_protocol_does():
    space = MountainCar().spec().observations
    obs = np.random.default_rng(0).uniform(space.low, space.high, (2, 3000, 2))
    obs[0, :2] = [-1.2, 0], [0.5, 0.0699]
    ours = Tiles(PAIR, space, 1).active(torch.tensor(obs)).flatten(0, 1).T.tolist()
    x, v = np.floor(64 * obs / [1.7, 0.14]).reshape(-1, 2).T
    for k, tiles in enumerate(ours):
        theirs = list(zip((x + k) // 8, (v + 3 * k) // 8, strict=True))
        assert len(set(zip(tiles, theirs, strict=True))) == len(set(tiles)) == len(set(theirs))


def test_the_lookup_has_the_gradient_of_indexing():
    tiles = Tiles(PAIR, MountainCar().spec().observations, 2, tilings=2, tiles=2)
    obs = PAIR.uniform("obs", 3, 2) - 0.5
    weight = PAIR.uniform("weight", 2, 2, 9).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda w: torch.func.functional_call(tiles, {"weight": w}, obs), weight
    )


def test_a_batch_of_samples_gives_each_samples_output():
    mlp, x = MLP(PAIR, [3, 5, 2], "mlp"), PAIR.uniform("x", 4, 3)
    torch.testing.assert_close(mlp(x), torch.stack([mlp(x[:, i]) for i in range(4)], 1))


def test_sparsity_is_shared_out_and_silences_no_unit():
    model = nn.ModuleList(MLP(PAIR, [4, 128, 128, n], str(n)) for n in (1, 2))
    sparsify(PAIR, model, 0.95)
    kept = [w[0] != 0 for w in model.parameters() if w.dim() == 3]
    assert 0.04 < sum(k.sum() for k in kept) / sum(k.numel() for k in kept) < 0.06
    assert all(k.any(1).all() for k in kept)
    assert kept[0].float().mean() > 5 * kept[1].float().mean()


def test_sparsity_by_unit_rounds_up_but_silences_no_unit():
    model = MLP(PAIR, [4, 128, 3], "mlp")
    sparsify(PAIR, model, 0.9, per_unit=True)
    assert [(layer.weight != 0).sum(-1).unique().tolist() for layer in model.layers] == [[1], [12]]


@pytest.mark.parametrize(("shape", "side", "stride"), [((10, 9, 4), 3, 1), ((40, 30, 3), 7, 3)])
def test_the_convolution_is_pytorchs(shape, side, stride):
    conv, x = Conv(PAIR, shape, 5, "conv"), PAIR.uniform("x", *shape)
    for image, weight, ours in zip(x, conv.weight, conv(x.flatten(1)), strict=True):
        filters = weight.unflatten(1, (shape[2], side, side))
        theirs = nn.functional.conv2d(image.movedim(-1, 0), filters, stride=stride)
        torch.testing.assert_close(ours, theirs.movedim(0, -1).reshape(conv.size))


def test_running_moments_count_only_the_masked_samples():
    moments, x = RunningMoments(PAIR, 3), PAIR.uniform("x", 20, 3) + 1e6
    for t in range(20):
        moments.update(x[:, t], torch.tensor([True, t % 2 == 1]))
    torch.testing.assert_close(moments.mean, torch.stack([x[0].mean(0), x[1, 1::2].mean(0)]))
    torch.testing.assert_close(
        moments.std(), torch.stack([x[0].std(0), x[1, 1::2].std(0)]), rtol=1e-6, atol=0
    )


def test_an_action_comes_back_in_its_units_and_a_constant_one_keeps_its_value():
    space = Box(np.array([2.0, 7.0]), np.array([6.0, 7.0]), dtype=np.float64)
    actions = Encoder(PAIR, space).undo(torch.tensor([[-1, -1], [0.5, 0.5]], dtype=torch.float64))
    assert actions.tolist() == [[2, 7], [5, 7]]
