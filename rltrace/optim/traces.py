"""The trace mechanism that every optimizer shares (Sutton and Barto 2018, chapter 12)."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from rltrace.core.accelerate import stored
from rltrace.core.population import per_member

Trace = Literal["accumulating", "replacing", "clearing", "dutch"]
Number = float | Tensor  # one for all members, or (P,)
Flag = bool | Tensor


class Entry(NamedTuple):
    """One parameter, with its gradient, its group's numbers and its state."""

    w: Tensor
    z: Tensor
    g: Tensor
    lr: Number
    decay: Number  # γλ
    group: dict[str, Any]
    state: dict[str, Tensor]


class TraceOptimizer(Optimizer):
    """Keeps a trace z of the gradients g; a subclass turns z into a change of the weights.

    accumulating  z ← γλz + g
    replacing     z ← g where g ≠ 0, else γλz                      (binary features)
    clearing      replacing, and z ← 0 for the same features of the other actions
    dutch         z ← γλz + (1 − αγλ zᵀg) g                        (linear functions)

    Clearing takes a parameter's first axis as the actions, as in `nn.Linear(features, actions)`.

    With `members=P`, every parameter has a leading axis of P independent learners, and δ, the
    masks, `lr`, `gamma` and `lam` may each be a (P,) tensor.
    """

    def __init__(self, params: ParamsT, defaults: dict[str, Any], members: int | None) -> None:
        super().__init__(params, {**defaults, "members": members})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        group = {**self.defaults, **param_group}
        if group["trace"] not in get_args(Trace):
            raise ValueError(f"trace={group['trace']!r}: choose from {', '.join(get_args(Trace))}")
        members = self.defaults["members"]
        for key, high in (("lr", torch.inf), ("gamma", 1), ("lam", 1)):
            value = torch.as_tensor(group[key])
            if not ((value >= 0) & (value <= high)).all():
                raise ValueError(f"{key}={group[key]}: expected a number from 0 to {high}")
            if value.shape not in ((), (members,)):
                raise ValueError(f"{key} has shape {tuple(value.shape)}, but members={members}")
        super().add_param_group(param_group)
        for w in param_group["params"]:
            if members is not None and w.shape[:1] != (members,):
                raise ValueError(f"members={members}, but a parameter has shape {tuple(w.shape)}")
            self.state[w] = self._new_state(w)  # now, so that every step has the same tensors

    def _new_state(self, w: Tensor) -> dict[str, Tensor]:
        return {"trace": torch.zeros_like(w)}

    @torch.no_grad()
    def reset(self, mask: Flag = True) -> None:
        """Clear the traces at an episode's end: all of them, or of the members in `mask`."""
        if mask is False:
            return
        mask = self._signal("mask", mask, torch.bool)
        for state in self.state.values():
            z = state["trace"]
            z.masked_fill_(spread(mask, z), 0)

    def _advance(self, active: Tensor | None) -> list[Entry]:
        """Bring the traces up to date with the gradients, in place."""
        entries = list(self._entries(active))
        overlap = sum(self._dot(e) for e in entries if e.group["trace"] == "dutch")  # αγλ zᵀg
        for e in entries:
            e.z.mul_(spread(e.decay, e.z))
            match e.group["trace"]:
                case "accumulating":
                    e.z.add_(e.g)
                case "dutch":
                    e.z.addcmul_(e.g, spread(1 - overlap, e.z))
                case "replacing":
                    e.z.copy_(torch.where(e.g != 0, e.g, e.z))
                case "clearing":
                    actions = 0 if self.defaults["members"] is None else 1
                    visited = stored(e.g.abs().sum(actions, keepdim=True)) != 0
                    e.z.copy_(torch.where(visited, e.g, e.z))
        return entries

    def _entries(self, active: Tensor | None) -> Iterator[Entry]:
        for group in self.param_groups:
            decay = self._masked(active, group["gamma"] * group["lam"], 1)
            for w in group["params"]:
                if w.requires_grad:  # without a gradient, the trace still decays and acts
                    g = torch.zeros_like(w) if w.grad is None else w.grad.to_dense()
                    state = self.state[w]
                    if (state["trace"].dtype, state["trace"].device) != (w.dtype, w.device):
                        state.update({key: x.to(w) for key, x in state.items()})  # model.to(...)
                    yield Entry(
                        w, state["trace"], self._masked(active, g), group["lr"], decay, group, state
                    )

    def _dot(self, e: Entry) -> Tensor:
        product = e.z * e.g
        axes = list(range(self.defaults["members"] is not None, product.dim()))
        return e.lr * e.decay * (product.sum(axes) if axes else product)

    def _masked(self, active: Tensor | None, x: Any, idle: Number = 0) -> Any:
        """`x` for the active members. With g = δ = 0 and no decay, the others stand still."""
        if active is None:
            return x
        x = x if isinstance(x, Tensor) else self.param_groups[0]["params"][0].new_full((), x)
        return torch.where(spread(self._signal("active", active, torch.bool), x), x, idle)

    def _signal(self, name: str, x: Number, dtype: torch.dtype | None = None) -> Tensor:
        """One number, or one a member, as a tensor of shape () or (P,)."""
        w = self.param_groups[0]["params"][0]
        x = torch.as_tensor(x, dtype=dtype or w.dtype, device=w.device).detach()
        if x.numel() == 1:
            return x.reshape(())
        if self.defaults["members"] is None or x.shape != w.shape[:1]:
            raise ValueError(
                f"{name} has shape {tuple(x.shape)}: expected one number, or shape (P,) with "
                "members=P and a leading axis P on every parameter"
            )
        return x


def spread(x: Any, like: Tensor) -> Any:
    """A number, or one a member, ready to broadcast over a parameter."""
    return per_member(stored(x), like) if isinstance(x, Tensor) and x.dim() else x
