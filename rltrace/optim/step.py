"""What a step rule is, and what it is given."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rltrace.core.accelerate import stored
from rltrace.core.population import per_member

Number = float | Tensor  # one for all members, or (P,)
Flag = bool | Tensor


@dataclass(frozen=True)
class Rule:
    """`update(step, *extras, **options)` changes the weights in place.

    The extras are what the caller passes to `step` after δ, and the options are the function's
    keyword-only arguments. The rule's state is declared here, so that it exists from the start.
    """

    update: Callable[..., None]
    lr: float | None = None  # the usual step size
    per_weight: tuple[str, ...] = ()  # in `Entry.state`, zeros like the parameter
    per_parameter: tuple[str, ...] = ()  # in `Entry.state`, a zero for each member
    per_learner: Mapping[str, float] = field(default_factory=dict)  # in `Step.state`: first values

    @cached_property
    def extras(self) -> range:
        """How many it may be given."""
        most = self.update.__code__.co_argcount - 1
        return range(most - len(self.update.__defaults__ or ()), most + 1)

    @property
    def options(self) -> list[str]:
        return list(self.update.__kwdefaults__ or ())


class Entry(NamedTuple):
    """One parameter, with its trace, its gradient, its group's numbers and its state."""

    w: Tensor
    z: Tensor
    g: Tensor
    lr: Number
    gamma: Number
    lam: Number
    state: dict[str, Tensor]


@dataclass
class Step:
    """One call of the optimizer. A member that is not active has g = δ = 0, and must not move."""

    entries: list[Entry]
    delta: Tensor
    done: Flag
    active: Tensor | None
    given: dict[str, Tensor]  # this step's gamma, lam, rho, keep and interest, where passed
    state: dict[str, Tensor]
    members: int | None

    def masked(self, x: Any, idle: Number = 0) -> Any:
        """`x` for the active members, and `idle` for the others."""
        if self.active is None:
            return x
        x = x if isinstance(x, Tensor) else self.delta.new_full((), x)
        return torch.where(spread(self.active, x), x, idle)

    def sum(self, x: Tensor) -> Tensor:
        """Each member's sum over a parameter's weights."""
        axes = list(range(self.members is not None, x.dim()))
        return x.sum(axes) if axes else x

    def total(self, tensors: Iterable[Tensor]) -> Any:
        """Each member's sum over all the weights."""
        return sum(map(self.sum, tensors))

    def rate(self, count: str, beta: Number) -> Tensor:
        """The weight 1/n of a new sample in a bias-corrected exponential average: n ← βn + 1."""
        n = self.state[count]
        n.copy_(self.masked(beta * n + 1, n))
        return self.masked(1 / n)

    def gradients(self, value: Tensor) -> list[Tensor]:
        """The gradient of `value` for each entry. Take it before any weight moves."""
        weights = [e.w for e in self.entries]
        if value.requires_grad:
            ones = torch.ones_like(value)
            found = torch.autograd.grad(value, weights, ones, materialize_grads=True)
            return [self.masked(g.to_dense()) for g in found]
        if value.any():  # else it is a terminal state's
            raise ValueError("this rule needs the gradient of γ′v′: compute it outside no_grad")
        return [torch.zeros_like(w) for w in weights]


def spread(x: Any, like: Tensor) -> Any:
    """A number, or one a member, ready to broadcast over a parameter."""
    return per_member(stored(x), like) if isinstance(x, Tensor) and x.dim() else x
