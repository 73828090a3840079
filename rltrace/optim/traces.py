"""The trace mechanism: the one optimizer class (Sutton and Barto 2018, chapter 12)."""

import inspect
import math
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from rltrace.core.accelerate import stored
from rltrace.optim.step import Entry, Flag, Number, Rule, Step, spread

Trace = Literal["accumulating", "replacing", "clearing", "dutch", "emphatic"]


def plain(s: Step) -> None:
    """w ← w + αδz (equation 12.7)."""
    for e in s.entries:
        if isinstance(e.lr, Tensor):
            e.w.addcmul_(e.z, spread(e.lr * s.delta, e.w))
        else:
            e.w.addcmul_(e.z, spread(s.delta, e.w), value=e.lr)


PLAIN = Rule(plain)


def _undecorated(method: Any) -> Any:
    """torch.optim's decorator imports the compiler, which takes over a second."""
    return inspect.unwrap(method)


class TDLambda(Optimizer):
    """Keeps a trace z of the gradients g, which a `rule` turns into a change of the weights.

    accumulating  z ← ρ(γλcz + g)                                  (c is `keep`)
    replacing     z ← ρg where g ≠ 0, else ργλcz                   (binary features)
    clearing      replacing, and z ← 0 for the same features of the other actions
    dutch         z ← ρ(γλcz + (1 − αργλc zᵀg) g)                  (linear functions)
    emphatic      F ← ρ_{t−1}γF + I;   z ← ρ(γλcz + (λI + (1 − λ)F) g)

    Clearing takes a parameter's first axis as the actions, as in `nn.Linear(features, actions)`.

    With `members=P`, every parameter has a leading axis of P independent learners, and every
    number and mask may be a (P,) tensor. `options` go to the rule.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number | None = None,
        gamma: Number = 0.99,
        lam: Number = 0.8,
        trace: Trace = "accumulating",
        *,
        rule: Rule = PLAIN,
        members: int | None = None,
        **options: Number,
    ) -> None:
        self.rule, self.options, self.members = rule, options, members
        for key, value in options.items():
            if key not in rule.options:
                raise TypeError(
                    f"{key}: this rule's options are {', '.join(rule.options) or 'none'}"
                )
            self._check(key, value)
        lr = rule.lr if lr is None else lr
        super().__init__(params, {"lr": lr, "gamma": gamma, "lam": lam, "trace": trace})

    def __getstate__(self) -> dict[str, Any]:
        ours = {key: getattr(self, key) for key in ("rule", "options", "members")}
        return {**super().__getstate__(), **ours}

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        group = {**self.defaults, **param_group}
        if group["trace"] not in get_args(Trace):
            raise ValueError(f"trace={group['trace']!r}: choose from {', '.join(get_args(Trace))}")
        if shared := [key for key in self.rule.options if key in group]:
            raise ValueError(f"{shared[0]}: give it to the optimizer; groups cannot differ in it")
        for key in ("lr", "gamma", "lam"):
            self._check(key, group[key])
        _undecorated(Optimizer.add_param_group)(self, param_group)
        shape = () if self.members is None else (self.members,)
        for w in param_group["params"]:  # all state now, so that every step has the same tensors
            if w.shape[: len(shape)] != shape:
                raise ValueError(f"members={self.members}, but a parameter is {tuple(w.shape)}")
            numbers = dict.fromkeys(self.rule.per_parameter, 0.0)
            numbers |= {"followon": 0} if group["trace"] == "emphatic" else {}
            numbers |= self.rule.per_learner if w is self._first else {}
            self.state[w] = {key: torch.zeros_like(w) for key in ("trace", *self.rule.per_weight)}
            self.state[w] |= {key: w.new_full(shape, x) for key, x in numbers.items()}

    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none:
            return super().zero_grad(set_to_none)
        for w in self.state:  # torch.optim's own takes ten times as long
            w.grad = None

    def step(  # type: ignore[override]
        self,
        delta: Number,
        *extras: Number,
        done: Flag = False,
        active: Tensor | None = None,
        gamma: Number | None = None,
        lam: Number | None = None,
        rho: Number | None = None,
        keep: Number | None = None,
        interest: Number | None = None,
    ) -> Tensor | None:
        """Learn from δ, then clear the traces where `done`. Members not `active` stand still.

        `gamma` and `lam` are γ_t and λ_t of the state whose gradient was just taken. `rho` is
        π/b of the action, for state values. `keep` scales the old trace alone, for action values:
        ρ for Expected Sarsa, π(A|S) for Tree-Backup, [A is greedy] for Watkins' Q(λ).

        A number that is not finite raises `FloatingPointError`, and nothing changes. With
        `members`, its member skips the step instead, and is true in the mask that is returned.
        """
        if len(extras) not in self.rule.extras:
            raise TypeError(
                f"this rule takes {self.rule.extras.start} values after δ, not {len(extras)}; "
                "done and the others go by keyword"
            )
        named = {"gamma": gamma, "lam": lam, "rho": rho, "keep": keep, "interest": interest}
        given = {key: self._signal(key, x) for key, x in named.items() if x is not None}
        error = self._signal("delta", delta)
        with torch.enable_grad():  # a rule may need their gradients
            more = {f"extra {i}": self._signal(f"extra {i}", x) for i, x in enumerate(extras, 1)}
        done = done if done is False else self._signal("done", done, torch.bool)
        active = None if active is None else self._signal("active", active, torch.bool)
        with torch.no_grad():
            active, refused = self._screen({"delta": error, **given, **more}, active)
            s = Step([], error, done, active, given, self._state_of(self._first), self.members)
            s.delta = s.masked(error)
            self._advance(s)
            if s.entries:
                self.rule.update(s, *more.values(), **self.options)
            self.reset(done)
        return refused

    @torch.no_grad()
    def reset(self, mask: Flag = True) -> None:
        """Clear the traces at an episode's end: all of them, or of the members in `mask`."""
        if mask is False:
            return
        mask = self._signal("mask", mask, torch.bool)
        for state in self.state.values():
            for x in (state[key] for key in ("trace", "followon") if key in state):
                x.masked_fill_(spread(mask, x), 0)

    def _screen(
        self, numbers: dict[str, Tensor], active: Tensor | None
    ) -> tuple[Tensor | None, Tensor | None]:
        """Who learns, and who is refused. A population's step reads no value, so it compiles."""
        if self.members is None:
            for name, x in numbers.items():
                if not math.isfinite(x.item()) and (active is None or active):
                    raise FloatingPointError(f"{name} is {x.item()}, so nothing was learned")
            return active, None
        wanted = active = self._signal("active", True, torch.bool) if active is None else active
        for x in numbers.values():
            active = active & x.isfinite()
        return stored(active), (wanted & ~active).expand(len(self._first))

    def _advance(self, s: Step) -> None:
        """Fill in the step's entries, and bring their traces up to date in place."""
        given, plans = s.given, []
        rho, interest = given.get("rho", 1), given.get("interest", 1)
        for group in self.param_groups:
            gamma, lam = given.get("gamma", group["gamma"]), given.get("lam", group["lam"])
            decay = s.masked(gamma * lam * (rho * given.get("keep", 1)), 1)
            if "interest" in given and group["trace"] != "emphatic":
                raise ValueError("interest: only trace='emphatic' takes one")
            for w in group["params"]:
                if w.requires_grad:  # without a gradient, the trace still decays and acts
                    g = torch.zeros_like(w) if (g := w.grad) is None else s.masked(g.to_dense())
                    state = self._state_of(w)
                    s.entries.append(Entry(w, state["trace"], g, group["lr"], gamma, lam, state))
                    plans.append((s.entries[-1], group["trace"], decay))

        overlap = sum(e.lr * d * s.sum(e.z * e.g) for e, trace, d in plans if trace == "dutch")
        for e, trace, decay in plans:
            scale: Number = rho
            if trace == "dutch":
                scale = rho * (1 - overlap)
            elif trace == "emphatic":
                carried = e.state["followon"]  # ρ_{t−1}F_{t−1}
                followon = e.gamma * carried + interest
                scale = rho * (e.lam * interest + (1 - e.lam) * followon)
                carried.copy_(s.masked(rho * followon, carried))
            new = e.g * spread(s.masked(scale), e.g) if isinstance(scale, Tensor) else e.g
            if trace == "accumulating" and not isinstance(decay, Tensor):
                torch.add(new, e.z, alpha=decay, out=e.z)  # one pass
                continue
            e.z.mul_(spread(decay, e.z))
            if trace == "replacing":
                e.z.copy_(torch.where(e.g != 0, new, e.z))
            elif trace == "clearing":
                visited = stored(e.g.abs().sum(int(self.members is not None), keepdim=True)) != 0
                e.z.copy_(torch.where(visited, new, e.z))
            else:
                e.z.add_(new)

    @property
    def _first(self) -> Tensor:
        return self.param_groups[0]["params"][0]

    def _state_of(self, w: Tensor) -> dict[str, Tensor]:
        state = self.state[w]
        if (z := state["trace"]).dtype != w.dtype or z.device != w.device:
            state.update({key: x.to(w) for key, x in state.items()})  # after model.to(...)
        return state

    def _signal(self, name: str, x: Number, dtype: torch.dtype | None = None) -> Tensor:
        """One number, or one a member, as a tensor of shape () or (P,)."""
        w = self._first
        x = torch.as_tensor(x, dtype=dtype or w.dtype, device=w.device)
        if self.members is not None and x.shape == w.shape[:1]:
            return x
        if x.numel() != 1:
            raise ValueError(
                f"{name} has shape {tuple(x.shape)}: expected one number, or shape (P,) with "
                "members=P and a leading axis P on every parameter"
            )
        return x.reshape(())

    def _check(self, key: str, number: Number | None) -> None:
        if number is None:
            raise TypeError(f"{key} is required")
        value, high = torch.as_tensor(number), 1 if key in ("gamma", "lam", "beta") else math.inf
        above = value > 0 if key == "eps" else value >= 0
        if not (above & (value <= high) & value.isfinite()).all():
            expected = "from 0 to 1" if high == 1 else "above 0" if key == "eps" else "0 or more"
            raise ValueError(f"{key}={number}: expected a number {expected}")
        if value.shape not in ((), (self.members,)):
            raise ValueError(f"{key} has shape {tuple(value.shape)}, but members={self.members}")
