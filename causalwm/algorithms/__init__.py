"""Soft actor-critic, and the offline pipeline with its presets."""

from causalwm.algorithms.fqe import FQE
from causalwm.algorithms.offline import FOCUS, GALILEO, LNCM, MOPO, Offline, learned
from causalwm.policies.online import SAC

__all__ = ["FOCUS", "FQE", "GALILEO", "LNCM", "MOPO", "SAC", "Offline", "learned"]
