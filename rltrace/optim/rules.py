"""Step rules: how a trace z and a TD error δ change the weights."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from rltrace.optim.traces import Flag, Number, Trace, TraceOptimizer, spread


class TDLambda(TraceOptimizer):
    """TD(λ) and Sarsa(λ): w ← w + αδz (Sutton and Barto 2018, equation 12.7)."""

    def __init__(
        self,
        params: ParamsT,
        lr: Number,
        gamma: Number = 0.99,
        lam: Number = 0.8,
        trace: Trace = "accumulating",
        *,
        members: int | None = None,
    ) -> None:
        super().__init__(params, {"lr": lr, "gamma": gamma, "lam": lam, "trace": trace}, members)

    @torch.no_grad()
    def step(  # type: ignore[override]
        self, delta: Number, done: Flag = False, *, active: Tensor | None = None
    ) -> None:
        """Learn from δ, then clear the traces where `done`. Members not `active` stand still."""
        error = self._masked(active, self._signal("delta", delta))
        for e in self._advance(active):
            e.w.addcmul_(e.z, spread(e.lr * error, e.w))
        self.reset(done)


class TrueOnlineTDLambda(TraceOptimizer):
    """True online TD(λ) and Sarsa(λ), for linear functions (van Seijen et al. 2016).

    With the dutch trace z and features x = g:

        w ← w + α(δ + v − v_old)z − α(v − v_old)x;   v_old ← v′

    v_old takes v′, not v: with v the equivalence to the online λ-return algorithm is lost.
    It needs no reset, since it cancels on an episode's first step, where z = x.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number,
        gamma: Number = 0.99,
        lam: Number = 0.8,
        *,
        members: int | None = None,
    ) -> None:
        super().__init__(params, {"lr": lr, "gamma": gamma, "lam": lam, "trace": "dutch"}, members)

    def _new_state(self, w: Tensor) -> dict[str, Tensor]:
        shape = () if self.defaults["members"] is None else w.shape[:1]
        return {**super()._new_state(w), "old_value": w.new_zeros(shape)}

    @torch.no_grad()
    def step(  # type: ignore[override]
        self,
        delta: Number,
        value: Number,
        next_value: Number,
        done: Flag = False,
        *,
        active: Tensor | None = None,
    ) -> None:
        """As `TDLambda.step`; `value` and `next_value` are the v and v′ inside δ."""
        error = self._masked(active, self._signal("delta", delta))
        v, next_v = self._signal("value", value), self._signal("next_value", next_value)
        for e in self._advance(active):
            old = e.state["old_value"]
            drift = self._masked(active, v - old)
            e.w.addcmul_(e.z, spread(e.lr * (error + drift), e.w))
            e.w.addcmul_(e.g, spread(-e.lr * drift, e.w))
            old.copy_(self._masked(active, next_v, old))
        self.reset(done)


class BoundedTDLambda(TraceOptimizer):
    """The bounded step for deep streaming (Stream-X, 2026 rule). Elementwise,

        m ← max(βm, |δz|);   w ← w + αδz / (m + ε)

    so no weight moves by more than α in a step. m outlives `reset`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 2e-4,
        gamma: Number = 0.99,
        lam: Number = 0.8,
        beta: float = 0.99995,
        eps: float = 1e-8,
        *,
        members: int | None = None,
    ) -> None:
        if not (0 <= beta <= 1 and eps > 0):
            raise ValueError(f"beta={beta}, eps={eps}: expected beta from 0 to 1 and eps above 0")
        defaults = {"lr": lr, "gamma": gamma, "lam": lam, "beta": beta, "eps": eps}
        super().__init__(params, {**defaults, "trace": "accumulating"}, members)

    def _new_state(self, w: Tensor) -> dict[str, Tensor]:
        return {**super()._new_state(w), "peak": torch.zeros_like(w)}

    @torch.no_grad()
    def step(  # type: ignore[override]
        self, delta: Number, done: Flag = False, *, active: Tensor | None = None
    ) -> None:
        """As `TDLambda.step`."""
        error = self._masked(active, self._signal("delta", delta))
        for e in self._advance(active):
            step, peak = spread(error, e.z) * e.z, e.state["peak"]
            peak.mul_(spread(self._masked(active, e.group["beta"], 1), peak)).clamp_(min=step.abs())
            e.w.addcdiv_(step.mul_(spread(e.lr, step)), peak + e.group["eps"])
        self.reset(done)
