"""Which inputs cause each next-state variable."""

from causalwm.discovery.graph import Graph, Tie
from causalwm.discovery.kci import kci_matrix
from causalwm.discovery.methods import LNCM, Dense, Independence, Oracle, Refined, discover

__all__ = [
    "LNCM",
    "Dense",
    "Graph",
    "Independence",
    "Oracle",
    "Refined",
    "Tie",
    "discover",
    "kci_matrix",
]
