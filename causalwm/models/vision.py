"""The encoder and the two decoders of pictures.

Pictures are (P, N, height, width·colours). The outermost convolution has kernel and stride p, so it
is a plain product over p×p patches, which a CPU does several times faster than a convolution.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional as F

from causalwm.models.coders import Coder, Vectors
from rltrace.core.accelerate import stored
from rltrace.core.population import Population
from rltrace.nn import Networks, normed_silu

NOISE, PULL = 0.05, 0.2  # on a code: the noise added, and the weight of ½‖code‖²
EVERY = 4  # steps of a window, of which the autoencoder learns from one


class Layout(NamedTuple):
    shape: tuple[int, ...]  # height, width and colours
    patch: int
    channels: tuple[int, ...]  # after the patches, then after each convolution of stride 2

    @property
    def smallest(self) -> tuple[int, int, int]:
        """The last feature map. Pictures are padded until every stride divides them."""
        unit = self.patch << len(self.channels) - 1
        return math.ceil(self.shape[0] / unit), math.ceil(self.shape[1] / unit), self.channels[-1]

    @property
    def padded(self) -> tuple[int, int]:
        rows, columns = (x * self.patch << len(self.channels) - 1 for x in self.smallest[:2])
        return rows, columns * self.shape[2]

    @property
    def depth(self) -> int:
        return self.patch**2 * self.shape[2]

    def cut(self, pictures: Tensor) -> Tensor:
        """Into patches, (P, N, rows, columns, depth)."""
        x = pictures.unflatten(3, (-1, self.depth // self.patch)).unflatten(2, (-1, self.patch))
        return x.transpose(3, 4).flatten(4)

    def join(self, patches: Tensor) -> Tensor:
        return patches.unflatten(4, (self.patch, -1)).transpose(3, 4).flatten(4).flatten(2, 3)


class Pictures(Coder):
    """Convolutions and two dense layers. Targets are in units of `peak`, less the mean picture."""

    def __init__(
        self,
        population: Population,
        layout: Layout,
        peak: float,
        features: int,
        hidden: int,
        blobs: int,
        embedding: int,
    ) -> None:
        super().__init__()
        self.layout, self.peak, depth = layout, peak, layout.depth
        self.mean = nn.Buffer(population.zeros(1, *layout.padded))
        self.stem = _kernel(population, "stem", depth // 16 + 1, depth, layout.channels[0])
        self.down = nn.ParameterList(
            _kernel(population, f"down{i}", 8 * a, b, a, 4, 4)
            for i, (a, b) in enumerate(pairwise(layout.channels))
        )
        sizes = [math.prod(layout.smallest), hidden, embedding]
        self.encoder = Networks(population, 1, sizes, "encoder", normed_silu)
        parts = population, layout, features, hidden
        self.decoder = Blobs(*parts, blobs) if blobs else Mirror(*parts)

    def fit(self, obs: Tensor) -> None:
        self.mean.add_(self.target(obs).mean(1, keepdim=True))

    def target(self, obs: Tensor) -> Tensor:
        x, (height, width) = obs.unflatten(2, (self.layout.shape[0], -1)), self.layout.padded
        x = F.pad(x, (0, width - x.shape[3], 0, height - x.shape[2]))
        return x.to(self.mean) * (1 / self.peak) - self.mean

    def restore(self, target: Tensor) -> Tensor:
        height, width, colours = self.layout.shape
        return ((target + self.mean) * self.peak)[:, :, :height, : width * colours].flatten(2)

    def encode(self, target: Tensor) -> Tensor:
        patches = self.layout.cut(target)
        x = (patches.flatten(1, 3) @ self.stem).relu().unflatten(1, patches.shape[1:4])
        for weight in self.down:
            x = _each_member(F.conv2d, x, weight).relu()
        return self.encoder(x.flatten(2)[:, None]).mT

    def decode(self, features: Tensor) -> Tensor:
        return self.decoder(features)


class Coded(Coder):
    """An autoencoder turns a picture into a few numbers, which are then modelled as a vector.

    Only its own `loss` trains it. So the reward cannot teach the encoder features such as |θ|,
    which predict the reward and are no use for control.
    """

    def __init__(
        self, population: Population, pictures: Pictures, size: int, features: int, hidden: int
    ) -> None:
        super().__init__()
        self.pictures = pictures
        self.vectors = Vectors(population, Box(-math.inf, math.inf, (size,)), features, hidden)

    def fit(self, obs: Tensor) -> None:
        self.pictures.fit(obs)

    def loss(self, obs: Tensor, normal: Tensor) -> Tensor:
        """Of a window's pictures, (P, T, B, D), with draws (P, size, T, B). → (P,)."""
        target = self.pictures.target(obs[:, ::EVERY].flatten(1, 2))
        code = self.pictures.encode(target)
        drawn = self.pictures.decode(code + NOISE * normal[:, None, :, ::EVERY].flatten(3))
        missed = (drawn - target).square().flatten(2).sum(2)
        return (missed + PULL * code[:, 0].square().sum(1)).mean(1) / 2

    def target(self, obs: Tensor) -> Tensor:
        return self.pictures.encode(self.pictures.target(obs)).detach()[:, 0].mT

    def restore(self, target: Tensor) -> Tensor:
        return self.pictures.restore(self.pictures.decode(target.mT[:, None]))

    def encode(self, target: Tensor) -> Tensor:
        return self.vectors.encode(target)

    def decode(self, features: Tensor) -> Tensor:
        return self.vectors.decode(features)


class Mirror(nn.Module):
    """The encoder backwards: dense layers, then transposed convolutions."""

    def __init__(self, population: Population, layout: Layout, features: int, hidden: int) -> None:
        super().__init__()
        self.layout, first = layout, layout.channels[0]
        sizes = [features, hidden, hidden, math.prod(layout.smallest)]
        self.dense = Networks(population, 1, sizes, "decoder", normed_silu)
        self.up = nn.ParameterList(
            _kernel(population, f"up{i}", 2 * b, b, a, 4, 4)
            for i, (a, b) in enumerate(pairwise(layout.channels))
        )
        self.paint = _kernel(population, "paint", 100 * first, first, layout.depth)

    def forward(self, features: Tensor) -> Tensor:
        x = F.leaky_relu(self.dense(features.mT)[:, 0], 0.2).unflatten(2, self.layout.smallest)
        for weight in reversed(self.up):
            x = F.leaky_relu(_each_member(F.conv_transpose2d, x, weight), 0.2)
        return self.layout.join((x.flatten(1, 3) @ self.paint).unflatten(1, x.shape[1:4]))


class Blobs(nn.Module):
    """A fixed background plus Gaussian blobs, whose places, widths and colours a network gives.

    To move a thing is then to add to an output, which convolutions must learn place by place. So
    the latent variables come out nearly linear in positions, within a few hundred updates.
    """

    def __init__(
        self, population: Population, layout: Layout, features: int, hidden: int, count: int
    ) -> None:
        super().__init__()
        self.count, colours = count, layout.shape[2]
        sizes = [features, hidden, (4 + colours) * count]
        self.dense = Networks(population, 1, sizes, "decoder", normed_silu, linear=True)
        index = torch.arange(count, device=population.device, dtype=population.dtype)
        spiral = torch.stack([(index + 0.5) / count, (index + 0.5) * 0.618034 % 1])  # even cover
        self.home = nn.Parameter(population.zeros(1, 2, count) + 2 * spiral - 1)
        self.background = nn.Parameter(population.zeros(1, *layout.padded))
        height, width = layout.padded
        self.y, x = (torch.linspace(-1, 1, n).to(index) for n in (height, width // colours))
        self.x = x.repeat_interleave(colours)
        self.shows = torch.eye(colours).to(index).repeat(1, len(x))  # each colour's places in a row

    def forward(self, features: Tensor) -> Tensor:
        outputs = stored(self.dense(features.mT)[:, 0].contiguous()).unflatten(2, (-1, self.count))
        place, narrow = self.home + 0.1 * outputs[:, :, :2], (2 + 0.3 * outputs[:, :, 2:4]).exp()
        down, across = (
            (
                -((grid - place[:, :, i, :, None]) * narrow[:, :, i, :, None])
                .square()
                .clamp(max=30)
            ).exp()
            for i, grid in enumerate((self.y, self.x))
        )
        colour = sum(0.3 * outputs[:, :, 4 + c, :, None] * at for c, at in enumerate(self.shows))
        return down.mT @ (across * colour) + self.background


def _kernel(population: Population, name: str, fan_in: int, *shape: int) -> nn.Parameter:
    return nn.Parameter((2 * population.uniform(name, *shape) - 1) * (3 / fan_in) ** 0.5)


def _each_member(convolve: Callable[..., Tensor], x: Tensor, weight: Tensor) -> Tensor:
    """Members are the groups of one convolution. (P, N, height, width, channels) → the like."""
    joined = x.movedim(0, 3).flatten(3).movedim(3, 1)
    y = convolve(joined, weight.flatten(0, 1), stride=2, padding=1, groups=len(x))
    return y.movedim(1, 3).unflatten(3, (len(x), -1)).movedim(3, 0)
