"""Environments whose true state is hidden, and falls into IFactor's four blocks."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from rltrace.envs.tensor import TensorEnvironment


class Factored(TensorEnvironment):
    """A step pays for the state that it arrives in, noise included."""

    hidden: ClassVar = True
    blocks: ClassVar[tuple[tuple[int, ...], ...]]  # each block's columns, for scoring only

    @abstractmethod
    def drift(self, state: Tensor, action: Tensor) -> Tensor:
        """The next state, before noise."""

    @abstractmethod
    def outcome(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Reward and terminated, on arriving in `state`."""

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return (state := self.drift(state, action)), *self.outcome(state)

    def step(self, state: Tensor, action: Tensor, normal: Tensor | None) -> tuple[Tensor, ...]:
        assert normal is not None
        return (state := self.disturb(self.drift(state, action), normal)), *self.outcome(state)
