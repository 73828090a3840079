"""The offline pipeline: a graph, a model under its mask, and a policy inside that model."""

from causalwm.algorithms.offline.recipes import FOCUS, GALILEO, LNCM, MOPO, Offline
from causalwm.algorithms.offline.uses import export_policy, learned, whatif

__all__ = ["FOCUS", "GALILEO", "LNCM", "MOPO", "Offline", "export_policy", "learned", "whatif"]
