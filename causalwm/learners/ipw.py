"""Inverse propensity weighting, as GALILEO's authors use it for a baseline.

A row's likelihood has the weight

    mean_i clip(1/(μ̂(a_i|s) + 0.001), floor, ceiling)

over the action's columns i, each measured in 1.2 times its logged range. The weights are then
divided by their mean, so that they leave the strength of weight decay as it is.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from causalwm.learners.base import Context
from causalwm.learners.cloning import Cloning
from causalwm.learners.supervised import Fitting, Supervised
from causalwm.models import ridge
from rltrace.core.settings import Rate
from rltrace.core.updates import Updates


class IPW(Supervised):
    floor: Rate = 0.05
    ceiling: Rate = 1.0

    def stages(self, context: Context) -> Sequence[Updates]:
        cloning = Cloning(self, context)
        return [cloning, Weighting(self, context, cloning)]


class Weighting(Fitting):
    watched = ("loss", "weight_spread", "termination_loss")

    def __init__(self, keys: IPW, context: Context, cloning: Cloning) -> None:
        super().__init__(keys, context, keys.model(context))
        self.density = cloning.density
        self.floor, self.ceiling = context.numbers(keys, "floor", "ceiling")
        self.weights = nn.Buffer(context.population.zeros(self.data.train_size))

    def begin_round(self, done: int) -> None:
        super().begin_round(done)
        if done:
            return
        a = self.data.typical.a
        unit, limits = 1.2 * (a.amax(0) - a.amin(0)), (self.floor, self.ceiling)
        for index in ridge.chunks(self.data.train_size, 64 * len(self.count), self.data.device):
            rows = self.data.take(index[None, None])
            inverse = 1 / (self.density(rows.s, rows.a, unit)[:, 0] + 0.001)
            self.weights[:, index] = inverse.clamp(*(x[:, None, None] for x in limits)).mean(-1)
        self.weights.div_(self.weights.mean(1, keepdim=True))

    def loss(self, bits: Tensor) -> list[Tensor]:
        index = self.resampled(bits, self.data.train_size)
        plain, weighted = self.terms(self.data.take(index))
        weight = torch.gather(self.weights, 1, index.flatten(1)).view_as(index)
        loss = (weight[..., None] * weighted).mean(2).sum((1, 2))
        return [loss, plain.mean((1, 2, 3)), (weight - 1).abs().mean((1, 2))]

    def chunk(self, index: Tensor) -> Tensor:
        return self.moments(self.data.take(index[None, None]), self.weights[:, None, index])
