"""IFactor, and the presets of the same code that it is compared with."""

from causalwm.algorithms.ifactor.recipe import Denoised, Dreamer, IFactor, IFactorNoMI

__all__ = ["Denoised", "Dreamer", "IFactor", "IFactorNoMI"]
