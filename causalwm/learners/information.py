"""IFactor's four estimates of mutual information (MINE: Belghazi et al. 2018, arXiv:1801.04062)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.population import Population
from rltrace.nn import Adam, Networks

HIDDEN = 32


class Information(nn.Module):
    """With C = (a_{t−1}, a_t, z¹_{t−1}, z²_{t−1}), R_t the return, and no gradient into the past:

        I1 = I(R_t; z¹_t, z²_t, C)          I2 = I(R_t; z³_t, z⁴_t, C)
        I3 = I(a_{t−1}; z¹_t, z³_t, z_{t−1})    I4 = I(a_{t−1}; z²_t, z⁴_t, z_{t−1})

    Each is the Donsker–Varadhan bound of its own critic f: mean f(x, y) − log mean exp f(x′, y),
    with x′ from another sequence of the batch.
    """

    def __init__(self, population: Population, sizes: Sequence[int], actions: int) -> None:
        super().__init__()
        self.sizes, (one, two, three, four) = list(sizes), sizes
        context = 2 * actions + one + two
        self.x_size = actions
        self.y_size = max(
            context + max(one + two, three + four), sum(sizes) + max(one + three, two + four)
        )
        layers = [self.x_size + self.y_size, HIDDEN, HIDDEN, 1]
        self.critics = Networks(population, 4, layers, "information")
        self.adam = Adam(self.critics.weights)

    def pairs(self, z: Tensor, action: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Each critic's x and y, (P, 4, ·, T, B), for steps 1 to T of z, (P, S, T + 1, B).

        `action` holds a_{t−1}, and is a step longer still; `value` is R_t, (P, T, B).
        """
        one, two, three, four = z[:, :, 1:].split(self.sizes, 1)
        past, last, following = z[:, :, :-1].detach(), action[:, :, 1:-1], action[:, :, 2:]
        context = [last, following, past[:, : sum(self.sizes[:2])]]
        xs = [[value[:, None]]] * 2 + [[last]] * 2
        ys = [[one, two, *context], [three, four, *context], [one, three, past], [two, four, past]]
        return _padded(xs, self.x_size), _padded(ys, self.y_size)

    def estimates(self, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        """(P, 4), over the steps whose `weight`, (P, T, B), is 1."""
        both = [torch.cat([x, y], 2), torch.cat([x.roll(1, -1), y], 2)]
        joint, apart = self.critics.columns(torch.stack(both, 3))[:, :, 0].flatten(3).unbind(2)
        paired = (weight * weight.roll(1, -1)).flatten(1)[:, None] + 1e-12
        paired = paired / paired.sum(2, keepdim=True)
        return (paired * joint).sum(2) - (apart + paired.log()).logsumexp(2)

    def learn(self, x: Tensor, y: Tensor, weight: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        """Raise the bounds. Returns them twice: as numbers, and as the model should see them,
        which is clamped at zero and with a gradient that reaches `y` but no critic.
        """
        held = y.detach().requires_grad_()
        bounds = self.estimates(x, held, weight)
        of_critics, of_y = torch.autograd.grad(bounds.sum(), [self.critics.weights, held])
        self.adam.follow([-of_critics], [rate])
        slope, bounds = ((y - y.detach()) * of_y).sum((2, 3, 4)), bounds.detach()
        return bounds, (bounds + slope).clamp(min=0)


def _padded(inputs: list[list[Tensor]], size: int) -> Tensor:
    joined = [torch.cat(parts, 1) for parts in inputs]
    return torch.stack([F.pad(x, (0, 0, 0, 0, 0, size - x.shape[1])) for x in joined], 1)
