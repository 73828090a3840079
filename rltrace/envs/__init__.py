"""Environments. Importing this registers the tensor ones with Gymnasium, under `rltrace/`."""

from rltrace.envs.base import Batch, Environment, Transition
from rltrace.envs.classic import CartPole, Pendulum
from rltrace.envs.dmc import DMC
from rltrace.envs.gym import Gym, Simulator
from rltrace.envs.minatar import MinAtar
from rltrace.envs.mountain_car import MountainCar
from rltrace.envs.tabular import Baird, Gridworld, RandomWalk, Tabular
from rltrace.envs.tensor import TensorEnvironment, register

for _environment in (RandomWalk, Gridworld, Baird, MountainCar, CartPole, Pendulum):
    register(_environment)

__all__ = [
    "DMC",
    "Baird",
    "Batch",
    "CartPole",
    "Environment",
    "Gridworld",
    "Gym",
    "MinAtar",
    "MountainCar",
    "Pendulum",
    "RandomWalk",
    "Simulator",
    "Tabular",
    "TensorEnvironment",
    "Transition",
]
