"""World models."""

from causalwm.models.dynamics import MaskedDynamics
from causalwm.models.learned import Learned
from causalwm.models.orthogonal import OrthogonalDynamics
from causalwm.models.scaled import Scaled

__all__ = ["Learned", "MaskedDynamics", "OrthogonalDynamics", "Scaled"]
