"""Environments whose causal graphs are known. Importing this registers them with Gymnasium."""

from causalwm.envs.car import Car
from causalwm.envs.confounded import Allowance, Confounded
from causalwm.envs.distractor_cartpole import DistractorCartPole
from causalwm.envs.doses import Doses
from causalwm.envs.factored_synthetic import FactoredSynthetic
from causalwm.envs.feedback import GNFC, Ball, Flip
from causalwm.envs.hidden import Factored
from causalwm.envs.inverted_pendulum import InvertedPendulum
from causalwm.envs.random_system import RandomSystem
from causalwm.envs.spurious import Spurious
from causalwm.envs.task import Task
from rltrace.envs.tensor import register

for _environment in (Car, RandomSystem, Ball, Flip, GNFC, Confounded, Allowance, Doses):
    register(_environment)
register(FactoredSynthetic)
register(DistractorCartPole)

__all__ = [
    "GNFC",
    "Allowance",
    "Ball",
    "Car",
    "Confounded",
    "DistractorCartPole",
    "Doses",
    "Factored",
    "FactoredSynthetic",
    "Flip",
    "InvertedPendulum",
    "RandomSystem",
    "Spurious",
    "Task",
]
