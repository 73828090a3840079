"""World models."""

from causalwm.models.dynamics import MaskedDynamics
from causalwm.models.scaled import Scaled

__all__ = ["MaskedDynamics", "Scaled"]
