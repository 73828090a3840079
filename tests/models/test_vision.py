import pytest
import torch
from helpers import randn
from torch.nn import functional as F

from causalwm.models.vision import Layout, Pictures
from rltrace.core.population import Population

SHAPE = (10, 14, 3)  # which no stride divides


def coder(seeds, blobs):
    population = Population(seeds, dtype=torch.float64)
    return Pictures(population, Layout(SHAPE, 2, (4, 5)), 255, 3, 8, blobs, 8)


def frames(members):
    return (randn(0, 1, 6, 420).sigmoid() * 255).byte().expand(members, -1, -1)


def test_a_target_restores_to_its_picture():
    pictures, obs = coder([0], 0), frames(1)
    pictures.fit(obs)
    target = pictures.target(obs)
    assert target.mean(1).abs().max() < 1e-12
    torch.testing.assert_close(pictures.restore(target), obs.double())


def test_the_product_over_patches_is_a_convolution():
    pictures = coder([0], 0)
    target = pictures.target(frames(1))
    kernel = pictures.stem[0].view(2, 2, 3, 4).permute(3, 2, 0, 1)
    expected = F.conv2d(target[0].unflatten(2, (-1, 3)).movedim(3, 1), kernel, stride=2)
    patches = pictures.layout.cut(target)
    torch.testing.assert_close((patches[0] @ pictures.stem[0]).movedim(3, 1), expected)
    assert torch.equal(pictures.layout.join(patches), target)


@pytest.mark.parametrize("blobs", [0, 4])
def test_members_do_not_mix(blobs):
    def through(seeds):
        pictures = coder(seeds, blobs)
        target = pictures.target(frames(len(seeds)))
        decoded = pictures.decode(pictures.encode(target)[:, :, :3])
        assert decoded.shape == target.shape
        return decoded

    together = through([0, 1])
    torch.testing.assert_close(together[1:], through([1]))
    assert not torch.allclose(*together)
