"""Adam with a population axis."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rltrace.core.accelerate import stored
from rltrace.core.population import assign, per_member

BETAS, EPSILON = (0.9, 0.999), 1e-8


class Adam(nn.Module):
    """Kingma and Ba 2015, for parameters (P, ...). Each member has its own rates and count.

    With `clip`, a member's gradient is first shortened to that length.
    """

    def __init__(self, *parameters: nn.Parameter, clip: float | None = None) -> None:
        super().__init__()
        self.clip = clip
        self.weights = parameters  # a tuple, so that they are not saved twice
        self.count = nn.Buffer(parameters[0].new_zeros(len(parameters[0]), dtype=torch.long))
        for i, parameter in enumerate(parameters):
            self.register_buffer(f"mean{i}", torch.zeros_like(parameter))
            self.register_buffer(f"square{i}", torch.zeros_like(parameter))

    def descend(self, loss: Tensor, rates: Sequence[Tensor], active: Tensor | None = None) -> None:
        """One step on each member's own `loss`, (P,), at a rate (P,) for each parameter.

        Members that are not `active` keep their weights and moments.
        """
        self.follow(torch.autograd.grad(loss.sum(), self.weights), rates, active)

    def follow(
        self, gradients: Sequence[Tensor], rates: Sequence[Tensor], active: Tensor | None = None
    ) -> None:
        """The same, from gradients."""
        if self.clip:
            gradients = list(map(stored, gradients))
            norm = torch.stack([g.square().flatten(1).sum(1) for g in gradients]).sum(0).sqrt()
            share = stored((self.clip / norm).clamp(max=1))
            gradients = [g * per_member(share, g) for g in gradients]
        active = self.count >= 0 if active is None else active
        count = self.count.add_(active).to(gradients[0].dtype)
        first, second = (1 - beta**count for beta in BETAS)
        for i, (weight, g, lr) in enumerate(zip(self.weights, gradients, rates, strict=True)):
            w, m, v = weight.detach(), self.get_buffer(f"mean{i}"), self.get_buffer(f"square{i}")
            rate, unbias = (per_member(stored(x.detach()), g) for x in (lr / first, 1 / second))
            assign(m, active, m.lerp(g, 1 - BETAS[0]))
            assign(v, active, v.lerp(g.square(), 1 - BETAS[1]))
            assign(w, active, w - rate * m / ((unbias * v).sqrt() + EPSILON))
