"""Step rules that keep a deep network stable on one sample at a time.

avg_β is a bias-corrected exponential average. Sums and norms cover all of an optimizer's weights,
so give each network its own. No rule's state is cleared at an episode's end.
"""

from functools import partial

import torch
from torch import Tensor

from rltrace.optim.step import Number, Rule, Step, spread
from rltrace.optim.traces import TDLambda

CLIP, SLOW = 20.0, 0.9998  # intentional updates: the limit on δ, and the decay of its averages


def bounded(s: Step, *, beta: Number = 0.99995, eps: float = 1e-8) -> None:
    """Stream-X's 2026 rule, which moves no weight by more than α. Elementwise,

    m ← max(βm, |δz|);   w ← w + αδz / (m + ε)
    """
    for e in s.entries:
        step, peak = spread(s.delta, e.z) * e.z, e.state["peak"]
        peak.mul_(spread(s.masked(beta, 1), peak)).clamp_(min=step.abs())
        e.w.addcdiv_(step.mul_(spread(e.lr, step)), peak + eps)


def obgd(s: Step, *, kappa: Number = 2.0) -> None:
    """Overshooting-bounded gradient descent (Elsayed et al., arXiv:2410.14606): ‖Δw‖₁ ≤ 1/κ.

    w ← w + αδz / max(1, ακ·max(|δ|, 1)·‖z‖₁)
    """
    _without_overshooting(s, [e.z for e in s.entries], kappa)


def adaptive_obgd(s: Step, *, kappa: Number = 2.0, beta: Number = 0.999, eps: float = 1e-8) -> None:
    """ObGD with z / √(avg_β((δz)²) + ε), elementwise, in place of z."""
    rate, directions = s.rate("count", beta), []
    for e in s.entries:
        square = _average(e.state["square"], (spread(s.delta, e.z) * e.z).square(), rate)
        directions.append(e.z / (square + eps).sqrt())
    _without_overshooting(s, directions, kappa)


def intentional(
    s: Step, *, normalise: bool = False, beta: Number = 0.999, eps: float = 1e-8
) -> None:
    """Intentional updates (arXiv:2604.19033): aim to change recent outputs by ηδ, with η as `lr`.

        D = 1 / (√avg_β(g²) + ε);   σ = avg_γλ(gᵀDg);   w ← w + ηδ̃Dz / max(√(σ·zᵀDz), ε)

    δ̃ is δ clipped to ±20√avg(δ²). For a policy, `normalise` also divides it by avg|δ̃|.
    """
    state, slow = s.state, s.rate("slow_count", SLOW)
    state["start"].mul_(s.masked(SLOW, 1))  # what is left of the accumulator's first value, 1
    square = _average(state["delta_square"], s.delta.square(), slow)
    limit = CLIP * (square + state["start"] * slow / (1 - SLOW)).sqrt()
    delta = s.delta.clamp(-limit, limit)
    if normalise:
        delta = delta / _average(state["delta_size"], delta.abs(), slow).clamp(min=eps)

    rate, first = s.rate("count", beta), s.entries[0]
    scales = [1 / (_average(e.state["square"], e.g.square(), rate).sqrt() + eps) for e in s.entries]
    pairs = list(zip(s.entries, scales, strict=True))
    reach = s.total(d * e.g.square() for e, d in pairs)
    sigma = _average(state["sigma"], reach, s.rate("sigma_count", first.gamma * first.lam))
    size = delta / (sigma * s.total(d * e.z.square() for e, d in pairs)).sqrt().clamp(min=eps)
    for e, d in pairs:
        e.w.addcmul_(d * e.z, spread(e.lr * size, e.w))


def _without_overshooting(s: Step, directions: list[Tensor], kappa: Number) -> None:
    pairs = list(zip(s.entries, directions, strict=True))
    norm = sum(e.lr * s.sum(z.abs()) for e, z in pairs)  # α‖z‖₁
    size = s.delta / torch.clamp(kappa * s.delta.abs().clamp(min=1) * norm, min=1)
    for e, z in pairs:
        e.w.addcmul_(z, spread(e.lr * size, e.w))


def _average(mean: Tensor, x: Tensor, rate: Tensor) -> Tensor:
    return mean.addcmul_(x - mean, spread(rate, mean))


_AVERAGES = ("count", "slow_count", "sigma_count", "delta_square", "delta_size", "sigma")

BoundedTDLambda = partial(TDLambda, rule=Rule(bounded, 2e-4, ("peak",)))
ObGD = partial(TDLambda, rule=Rule(obgd, 1.0))
AdaptiveObGD = partial(
    TDLambda, rule=Rule(adaptive_obgd, 1.0, ("square",), per_learner={"count": 0})
)
IntentionalTDLambda = partial(
    TDLambda,
    rule=Rule(
        intentional, 0.5, ("square",), per_learner=dict.fromkeys(_AVERAGES, 0) | {"start": 1}
    ),
)
