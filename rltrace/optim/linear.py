"""The textbook's step rules for linear functions, whose gradient g is the features x."""

from functools import partial

from torch import Tensor

from rltrace.optim.step import Number, Rule, Step, spread
from rltrace.optim.traces import TDLambda


def true_online(s: Step, value: Tensor, next_value: Tensor) -> None:
    """True online TD(λ) and Sarsa(λ) (van Seijen et al. 2016). With the dutch trace,

        w ← w + α(δ + v − v_old)z − α(v − v_old)x;   v_old ← v′

    v_old takes v′, not v: with v the equivalence to the online λ-return algorithm is lost.
    It needs no reset, since it cancels on an episode's first step, where z = x.
    """
    for e in s.entries:
        old = e.state["old_value"]
        drift = s.masked(value - old)
        e.w.addcmul_(e.z, spread(e.lr * (s.delta + drift), e.w))
        e.w.addcmul_(e.g, spread(-e.lr * drift, e.w))
        old.copy_(s.masked(next_value, old))


def gtd(
    s: Step, future: Tensor, next_lam: Tensor | None = None, *, aux_lr: Number | None = None
) -> None:
    """GTD(λ) (Sutton and Barto 2018, equation 12.30), where `future` is γ′v′ with its graph:

        w ← w + α[δz − γ′(1 − λ′)(zᵀu)x′];   u ← u + β[δz − (uᵀx)x]

    β is `aux_lr`, by default α. λ′ is by default λ, and is 0 where `done`: a return that a time
    limit cuts short rests on v′ alone.
    """
    if "lam" in s.given and next_lam is None:
        raise TypeError("with a λ for each step, pass the next state's too: step(δ, γ′v′, λ′, ...)")
    ahead = s.gradients(future)  # γ′x′
    along_trace = s.total(e.z * e.state["aux"] for e in s.entries)
    expected = s.total(e.g * e.state["aux"] for e in s.entries)  # uᵀx, an estimate of G − v
    for e, x in zip(s.entries, ahead, strict=True):
        lam = e.lam if next_lam is None else next_lam
        share = s.masked((1 - (lam if s.done is False else lam * ~s.done)) * along_trace)
        step, beta = spread(s.delta, e.z) * e.z, e.lr if aux_lr is None else aux_lr
        e.w.add_(spread(e.lr, x) * (step - spread(share, x) * x))
        e.state["aux"].add_(spread(beta, x) * (step - spread(expected, x) * e.g))


TrueOnlineTDLambda = partial(
    TDLambda, trace="dutch", rule=Rule(true_online, per_parameter=("old_value",))
)
GTDLambda = partial(TDLambda, rule=Rule(gtd, per_weight=("aux",)))
