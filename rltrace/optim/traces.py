"""The trace mechanism that every optimizer shares (Sutton and Barto 2018, chapter 12)."""

from collections.abc import Callable, Iterator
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
        mask = self._signal("mask", mask, torch.bool)
        for state in self.state.values():
            z = state["trace"]
            z.masked_fill_(spread(mask, z), 0)

    @torch.no_grad()
    def _update(
        self, change: Callable[[Entry, Tensor], Tensor], done: Flag | None, active: Tensor | None
    ) -> None:
        """Advance the traces, add `change(entry, z)` to the weights, then clear where `done`."""
        entries = list(self._entries())
        dutch = [e for e in entries if e.group["trace"] == "dutch"]
        overlap = sum(self._dot(e) for e in dutch)  # αγλ zᵀg, over all parameters
        for e in entries:
            z = self._advance(e, overlap)
            e.w.copy_(self._if_active(active, e.w + change(e, z), e.w))
            e.state["trace"].copy_(self._if_active(active, z, e.state["trace"]))
        if done is not None:
            self.reset(done)

    def _advance(self, e: Entry, overlap: Number) -> Tensor:
        decayed = spread(e.decay, e.w) * e.state["trace"]
        match e.group["trace"]:
            case "replacing":
                return torch.where(e.g != 0, e.g, decayed)
            case "clearing":
                actions = 0 if self.defaults["members"] is None else 1
                return torch.where(stored(e.g.abs().sum(actions, keepdim=True)) != 0, e.g, decayed)
            case "dutch":
                return decayed + spread(1 - overlap, e.w) * e.g
        return decayed + e.g

    def _entries(self) -> Iterator[Entry]:
        for group in self.param_groups:
            decay = group["gamma"] * group["lam"]
            for w in group["params"]:
                if w.requires_grad:  # without a gradient, the trace still decays and acts
                    g = torch.zeros_like(w) if w.grad is None else w.grad.to_dense()
                    state = self.state[w]
                    if (state["trace"].dtype, state["trace"].device) != (w.dtype, w.device):
                        state.update({key: x.to(w) for key, x in state.items()})  # model.to(...)
                    yield Entry(w, g, group["lr"], decay, group, state)

    def _dot(self, e: Entry) -> Tensor:
        product = e.state["trace"] * e.g
        axes = list(range(self.defaults["members"] is not None, product.dim()))
        return e.lr * e.decay * (product.sum(axes) if axes else product)

    def _if_active(self, active: Tensor | None, new: Tensor, old: Tensor) -> Tensor:
        if active is None:
            return new
        return torch.where(spread(self._signal("active", active, torch.bool), old), new, old)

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
