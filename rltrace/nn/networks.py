"""Many small networks that learn from minibatches, as one batched product."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from rltrace.core.population import Population


class Networks(nn.Module):
    """K perceptrons for each member. Weights and biases start from U(±1/√fan_in).

    Each network's weights are one row of `weights`, (P, K, n). So an optimizer step, a target
    update or a choice among networks is one operation.
    """

    def __init__(
        self,
        population: Population,
        count: int,
        sizes: Sequence[int],
        name: str,
        activation: Callable[[Tensor], Tensor] = torch.relu,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.shapes = [(wide, n) for narrow, wide in pairwise(sizes) for n in (narrow, 1)]
        limits = [population.zeros(b * (a + 1)) + a**-0.5 for a, b in pairwise(sizes)]
        limit = torch.cat(limits, 1)[:, None]
        self.weights = nn.Parameter(
            limit * (2 * population.uniform(name, count, limit.shape[2]) - 1)
        )

    def forward(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """(P, K or 1, B, inputs) → (P, K, B, outputs), with other `weights` if given."""
        weights = self.weights if weights is None else weights
        pieces = weights.flatten(0, 1).split([a * b for a, b in self.shapes], 1)
        parts = [x.unflatten(1, shape) for x, shape in zip(pieces, self.shapes, strict=True)]
        # The batch is last in memory, so that narrow layers vectorise too.
        x = x.mT.expand(*weights.shape[:2], -1, -1).flatten(0, 1)
        for i, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            x = weight @ (self.activation(x) if i else x) + bias
        return x.unflatten(0, weights.shape[:2]).mT
