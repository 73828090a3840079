"""Many small networks that learn from minibatches, as one batched product."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.population import Population


def normed_silu(x: Tensor) -> Tensor:
    """An activation for `Networks` that is bounded, since it first scales a layer to unit RMS."""
    return F.silu(x * (x.square().mean(1, keepdim=True) + 1e-4).rsqrt())


class Networks(nn.Module):
    """K perceptrons for each member. Weights and biases start from U(±1/√fan_in).

    Each network's weights are one row of `weights`, (P, K, n). So an optimizer step, a target
    update or a choice among networks is one operation. With a `linear` path, the last layer reads
    the inputs too, after the hidden units.
    """

    def __init__(
        self,
        population: Population,
        count: int,
        sizes: Sequence[int],
        name: str,
        activation: Callable[[Tensor], Tensor] = torch.relu,
        linear: bool = False,
    ) -> None:
        super().__init__()
        self.activation, self.inputs = activation, sizes[0]
        self.linear = linear and len(sizes) > 2
        fans = [*sizes[:-2], sizes[-2] + self.linear * sizes[0]]
        layers = list(zip(fans, sizes[1:], strict=True))
        self.shapes = [(wide, n) for narrow, wide in layers for n in (narrow, 1)]
        limits = [population.zeros(b * (a + 1)) + a**-0.5 for a, b in layers]
        limit = torch.cat(limits, 1)[:, None]
        self.weights = nn.Parameter(
            limit * (2 * population.uniform(name, count, limit.shape[2]) - 1)
        )

    def forward(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """(P, K or 1, B, inputs) → (P, K, B, outputs), with other `weights` if given."""
        return self.with_features(x, weights)[0]

    def columns(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """The same with features first: (P, K or 1, inputs, ...) → (P, K, outputs, ...)."""
        return self(x.flatten(3).mT, weights).mT.unflatten(3, x.shape[3:])

    def with_features(self, x: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs, and what the last layer reads, (P, K, B, F)."""
        weights = self.weights if weights is None else weights
        pieces = weights.flatten(0, 1).split([a * b for a, b in self.shapes], 1)
        parts = [x.unflatten(1, shape) for x, shape in zip(pieces, self.shapes, strict=True)]
        # The batch is last in memory, so that narrow layers vectorise too.
        x = inputs = x.mT.expand(*weights.shape[:2], -1, -1).flatten(0, 1)
        for weight, bias in zip(parts[:-2:2], parts[1:-2:2], strict=True):
            x = self.activation(weight @ x + bias)
        x = torch.cat([x, inputs], 1) if self.linear else x
        y = parts[-2] @ x + parts[-1]
        return y.unflatten(0, weights.shape[:2]).mT, x.unflatten(0, weights.shape[:2]).mT

    def last_layer(self) -> tuple[Tensor, Tensor]:
        """Views to write to: its weights, (P, K, outputs, F), and biases, (P, K, outputs)."""
        *_, weight, bias = self.weights.detach().split([a * b for a, b in self.shapes], 2)
        return weight.unflatten(2, self.shapes[-2]), bias
