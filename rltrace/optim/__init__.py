"""Eligibility traces as `torch.optim.Optimizer`s.

They take g = ∇v from `value.backward()` and the TD error δ as an argument, never the gradient
of a squared loss. `TDLambda` is the one class; each other name is `TDLambda` with another `Rule`.
"""

from rltrace.optim.deep import AdaptiveObGD, BoundedTDLambda, IntentionalTDLambda, ObGD
from rltrace.optim.linear import GTDLambda, TrueOnlineTDLambda
from rltrace.optim.step import Rule, Step, spread
from rltrace.optim.traces import TDLambda, Trace

__all__ = [
    "AdaptiveObGD",
    "BoundedTDLambda",
    "GTDLambda",
    "IntentionalTDLambda",
    "ObGD",
    "Rule",
    "Step",
    "TDLambda",
    "Trace",
    "TrueOnlineTDLambda",
    "spread",
]
