"""Soft actor-critic, IFactor and the offline pipeline, with their presets."""

from causalwm.algorithms.fqe import FQE
from causalwm.algorithms.ifactor import Denoised, Dreamer, IFactor, IFactorNoMI
from causalwm.algorithms.offline import (
    FOCUS,
    GALILEO,
    LNCM,
    MOPO,
    Offline,
    export_policy,
    learned,
    whatif,
)
from causalwm.policies.online import SAC

__all__ = [
    "FOCUS",
    "FQE",
    "GALILEO",
    "LNCM",
    "MOPO",
    "SAC",
    "Denoised",
    "Dreamer",
    "IFactor",
    "IFactorNoMI",
    "Offline",
    "export_policy",
    "learned",
    "whatif",
]
