"""Work through a large population a block of members at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


def block_size(members: int, fits: int) -> int:
    """A power of two, so that runs share compiled code; but a few blocks are evened out."""
    size = 1 << max(1, fits).bit_length() - 1
    count = math.ceil(members / size)
    return size if count > 8 else math.ceil(members / count)


class Blocks:
    """A fixed number of slots through which the unfinished members pass.

    The step keeps one shape, its state stays in the processor's cache, and members that have
    finished cost nothing. Every tensor of `state` has the population as its first axis.
    """

    def __init__(self, state: Sequence[Tensor], size: int) -> None:
        self.state, self.size = list(state), size
        self.whole = [tensor.data for tensor in state]
        self.split = size < len(state[0])
        self.slots = [t[:size].clone() for t in self.whole] if self.split else self.whole

    @contextmanager
    def narrowed(self) -> Iterator[None]:
        """Inside, each tensor of the state is its block of slots."""
        self._point_at(self.slots)
        try:
            yield
        finally:
            self._point_at(self.whole)

    def visit(self, members: Tensor) -> Iterator[None]:
        """Yield once for each block of `members`, with that block in the slots."""
        if not self.split:
            yield
            return
        for rows in members.split(self.size):
            padded = torch.cat([rows, rows[:1].expand(self.size - len(rows))])
            for whole, slots in zip(self.whole, self.slots, strict=True):
                torch.index_select(whole, 0, padded, out=slots)
            yield
            for whole, slots in zip(self.whole, self.slots, strict=True):
                whole.index_copy_(0, rows, slots[: len(rows)])

    def _point_at(self, storage: Sequence[Tensor]) -> None:
        if self.split:
            for tensor, data in zip(self.state, storage, strict=True):
                tensor.grad, tensor.data = None, data
