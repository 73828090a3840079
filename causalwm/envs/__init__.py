"""Environments whose causal graphs are known. Importing this registers them with Gymnasium."""

from causalwm.envs.car import Car
from causalwm.envs.inverted_pendulum import InvertedPendulum
from causalwm.envs.random_system import RandomSystem
from causalwm.envs.spurious import Spurious
from rltrace.envs.tensor import register

for _environment in (Car, RandomSystem):
    register(_environment)

__all__ = ["Car", "InvertedPendulum", "RandomSystem", "Spurious"]
