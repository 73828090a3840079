"""Ways to fit a world model to a data set."""

from causalwm.learners.supervised import Supervised

__all__ = ["Supervised"]
