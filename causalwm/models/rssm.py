"""The factored recurrent state-space model (Liu et al., NeurIPS 2023, arXiv:2306.06561).

Features come before time and batch, as in (P, S, T, B). K counts blocks, S the latent variables of
all blocks, and M a block's memory.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rltrace.core.population import Population
from rltrace.core.scan import scan
from rltrace.nn import Networks

LIMIT = 30.0  # on a mean, so that a young model's state stays finite over a long episode


class Wiring(NamedTuple):
    parents: tuple[str, ...]  # for each block: the blocks that it reads, and "a" for the action
    rewarded: int  # the first blocks, which the reward, the continuation and the critic read
    acting: int  # and those that the actor reads


WiringName = Literal["factored", "separate", "denoised", "single"]
WIRINGS: dict[WiringName, Wiring] = {
    "factored": Wiring(("12a", "12", "1234a", "1234"), 2, 2),
    "separate": Wiring(("12a", "12", "3a", "4"), 2, 2),
    "denoised": Wiring(("1a", "2", "1234a", "1234"), 2, 1),
    "single": Wiring(("1a",), 1, 1),
}


class State(NamedTuple):
    h: Tensor  # (P, K, M, ...)
    z: Tensor  # (P, S, ...)


class Gaussian(NamedTuple):
    mean: Tensor
    std: Tensor

    def detach(self) -> "Gaussian":
        return Gaussian(self.mean.detach(), self.std.detach())

    def divergence(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other), for each variable."""
        ratio = self.std / other.std
        return (
            ratio.square() + ((self.mean - other.mean) / other.std).square() - 1
        ) / 2 - ratio.log()


class RSSM(nn.Module):
    """For each block i, with x_i its parents among z_{t−1} and a_{t−1}:

        h_i = GRU_i(x_i, h_i)      prior p_i = N(f_i(h_i, x_i))
        posterior q_i ∝ p_i · N(g_i(h_i, x_i, e_t))

    Each network is one batched product over the blocks, and no block reads another's memory.
    """

    def __init__(
        self,
        population: Population,
        wiring: Wiring,
        sizes: Sequence[int],
        actions: int,
        memory: int,
        hidden: int,
        min_std: float,
    ) -> None:
        super().__init__()
        self.wiring, self.sizes, self.memory, self.min_std = wiring, list(sizes), memory, min_std
        self.ends = list(accumulate(sizes, initial=0))
        kinds = [str(i + 1) for i, size in enumerate(sizes) for _ in range(size)] + ["a"] * actions
        mask = [[kind in parents for kind in kinds] + [True] for parents in wiring.parents]
        self.mask = population.zeros().new_tensor(mask)[..., None]  # (K, inputs, 1)

        def blocks(name: str, *sizes: int) -> Networks:
            return Networks(population, len(mask), sizes, name, F.silu, linear=True)

        inputs, outputs = len(mask[0]), 2 * max(sizes)
        self.prior = blocks("prior", inputs + memory, hidden, outputs)
        self.evidence = blocks("evidence", inputs + memory + hidden, hidden, outputs)
        self.gates = blocks("gates", inputs + memory, 3 * memory) if memory else None
        weight = self.prior.last_layer()[0].mul_(0.1)
        for i, size in enumerate(sizes):  # at first the prior expects nothing to change
            weight[:, i, :size, hidden + self.ends[i] :].diagonal(0, 1, 2).fill_(1)

    def initial(self, batch: int) -> State:
        zeros, members = self.mask.new_zeros, len(self.prior.weights)
        h = zeros(members, len(self.sizes), self.memory, batch)
        return State(h, zeros(members, self.ends[-1], batch))

    def part(self, state: State, blocks: int) -> State:
        """The first blocks. Those that are rewarded move on without the others."""
        return State(state.h[:, :blocks], state.z[:, : self.ends[blocks]])

    def features(self, state: State, blocks: int, memory: bool = True) -> Tensor:
        """Of the first blocks, as one input to `Networks.columns`: (P, 1, F, ...)."""
        h, z = self.part(state, blocks)
        return (torch.cat([z, h.flatten(1, 2)], 1) if memory else z)[:, None]

    def width(self, blocks: int, memory: bool = True) -> int:
        return self.ends[blocks] + memory * blocks * self.memory

    def transition_weights(self) -> list[Tensor]:
        return [net.weights for net in (self.prior, self.gates) if net]

    def predict(
        self, state: State, action: Tensor, first: Tensor, weights: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Gaussian]:
        """One step of the blocks in `state`: their memory, their networks' inputs, and the prior.

        `first`, (P, 1, B), is 1 where the past is to be forgotten.
        """
        h, z = state
        z = F.pad(z, (0, 0, 0, self.ends[-1] - z.shape[1]))
        x = torch.cat([torch.cat([z, action], 1) * (1 - first), first], 1)
        x = x[:, None] * self.mask[: h.shape[1]]
        if self.gates:
            h = h * (1 - first[:, None])
            reset, new, update = self.gates.columns(torch.cat([x, h], 2), weights[1]).chunk(3, 2)
            h = h + (update - 1).sigmoid() * ((reset.sigmoid() * new).tanh() - h)
            x = torch.cat([x, h], 2)
        return h, x, self._gaussian(self.prior.columns(x, weights[0]))

    def observe(
        self, state: State, action: Tensor, first: Tensor, embedding: Tensor, normal: Tensor
    ) -> tuple[State, Gaussian, Gaussian]:
        """Filter from `state` along sequences (P, ·, T, B): samples, priors and posteriors."""

        def cell(carry: Sequence[Tensor], row: Sequence[Tensor], weights: Sequence[Tensor]) -> list:
            action, first, e, normal = row
            h, x, p = self.predict(State(*carry), action, first, weights[1:])
            x = torch.cat([x, e[:, None].expand(*x.shape[:2], -1, -1)], 2)
            seen = self._gaussian(self.evidence.columns(x, weights[0]))
            gain = p.std.square() / (p.std.square() + seen.std.square())
            q = Gaussian(p.mean + gain * (seen.mean - p.mean), seen.std * gain.sqrt())
            return [h, q.mean + q.std * normal, *p, *q]

        rows = [x.movedim(-2, 0) for x in (action, first, embedding, normal)]
        weights = [self.evidence.weights, *self.transition_weights()]
        h, z, *moments = (x.movedim(0, -2) for x in scan(cell, state, rows, weights))
        return State(h, z), Gaussian(*moments[:2]), Gaussian(*moments[2:])

    def _gaussian(self, outputs: Tensor) -> Gaussian:
        """Blocks are computed at the size of the largest. (P, K, 2·largest, B) → (P, S, B)."""
        blocks = outputs.unflatten(2, (2, -1)).unbind(1)
        mean, raw = torch.cat(
            [x[:, :, :n] for x, n in zip(blocks, self.sizes, strict=False)], 2
        ).unbind(1)
        return Gaussian(mean.clamp(-LIMIT, LIMIT), F.softplus(raw - 1) + self.min_std)
