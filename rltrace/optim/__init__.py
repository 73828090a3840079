"""Eligibility traces as `torch.optim.Optimizer`s.

They take g = ∇v from `value.backward()` and the TD error δ as an argument, never the gradient
of a squared loss.
"""

from rltrace.optim.rules import BoundedTDLambda, TDLambda, TrueOnlineTDLambda
from rltrace.optim.traces import Trace, TraceOptimizer

__all__ = ["BoundedTDLambda", "TDLambda", "Trace", "TraceOptimizer", "TrueOnlineTDLambda"]
