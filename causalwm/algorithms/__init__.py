"""Soft actor-critic, and the offline pipeline with its presets."""

from causalwm.algorithms.offline import FOCUS, GALILEO, LNCM, MOPO, Offline
from causalwm.policies.online import SAC

__all__ = ["FOCUS", "GALILEO", "LNCM", "MOPO", "SAC", "Offline"]
