"""Ways to fit a world model to a data set."""

from causalwm.learners.awrm import AWRMOracle
from causalwm.learners.galileo import GALILEO
from causalwm.learners.ipw import IPW
from causalwm.learners.orthogonal import Orthogonal
from causalwm.learners.supervised import Supervised

__all__ = ["GALILEO", "IPW", "AWRMOracle", "Orthogonal", "Supervised"]
