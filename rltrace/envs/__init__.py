"""Environments. Importing this registers the tensor ones with Gymnasium, under `rltrace/`."""

from rltrace.envs.base import Batch, Environment, Transition
from rltrace.envs.gym import Gym
from rltrace.envs.mountain_car import MountainCar
from rltrace.envs.tabular import Gridworld, RandomWalk, Tabular
from rltrace.envs.tensor import TensorEnvironment, register

for _environment in (RandomWalk, Gridworld, MountainCar):
    register(_environment)

__all__ = [
    "Batch",
    "Environment",
    "Gridworld",
    "Gym",
    "MountainCar",
    "RandomWalk",
    "Tabular",
    "TensorEnvironment",
    "Transition",
]
