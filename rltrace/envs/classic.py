"""CartPole and Pendulum, with the equations and constants of Gymnasium's -v1 tasks."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rltrace.core.settings import Count
from rltrace.envs.base import Spec
from rltrace.envs.tensor import Painter, TensorEnvironment, gymnasiums_painter

TRACK, TILT = 2.4, math.radians(12)  # past either, an episode of CartPole ends
TORQUE, SPIN = 2.0, 8.0  # the pendulum's limits


class CartPole(TensorEnvironment):
    """Barto, Sutton and Anderson 1983, without friction. The state is x, ẋ, θ, θ̇.

    Actions 0 and 1 push with ∓10 N for 0.02 s, and every step pays 1.
    """

    max_steps: Count = 500

    @property
    def draws(self) -> int:
        return 4

    def spec(self) -> Spec:
        high = np.array([2 * TRACK, np.inf, 2 * TILT, np.inf], np.float32)
        parents = {
            "x": ("x", "speed"),
            "speed": ("speed", "angle", "spin", "push"),
            "angle": ("angle", "spin"),
            "spin": ("angle", "spin", "push"),
        }
        spec = Spec(Box(-high, high), Discrete(2), self.max_steps, parents=parents)
        return spec._replace(state_names=tuple(parents), action_names=("push",))

    def start(self, uniform: Tensor) -> Tensor:
        return 0.1 * uniform - 0.05

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state = push_cart(state, (20 * action - 10).to(state.dtype))
        fallen = (state[..., 0].abs() > TRACK) | (state[..., 2].abs() > TILT)
        return state, torch.ones_like(state[..., 0]), fallen

    def painter(self) -> Painter:
        return gymnasiums_painter("CartPole-v1")


def push_cart(state: Tensor, force: Tensor, drag: Tensor | float = 0.0) -> Tensor:
    """An explicit Euler step of 0.02 s. `drag` is the torque of friction on the pole."""
    _, speed, angle, spin = state.unbind(-1)
    pole, mass, half = 0.1, 1.1, 0.5  # the pole's mass, the total, and half the pole's length
    sin, cos = angle.sin(), angle.cos()
    push = (force + pole * half * spin.square() * sin) / mass
    turn = 9.8 * sin - cos * push - drag / (pole * half)
    swing = turn / (half * (4 / 3 - pole * cos.square() / mass))
    rates = [speed, push - pole * half * swing * cos / mass, spin, swing]
    return state + 0.02 * torch.stack(rates, -1)


class Pendulum(TensorEnvironment):
    """θ̈ = 15 sin θ + 3u from upright, in steps of 0.05 s. The state is cos θ, sin θ, θ̇.

    A step pays −(θ² + 0.1θ̇² + 0.001u²).
    """

    max_steps: Count = 200

    @property
    def draws(self) -> int:
        return 2

    def spec(self) -> Spec:
        high = np.array([1, 1, SPIN], np.float32)
        spec = Spec(Box(-high, high), Box(-TORQUE, TORQUE, (1,)), self.max_steps)
        return spec._replace(state_names=("cos", "sin", "spin"), action_names=("torque",))

    def start(self, uniform: Tensor) -> Tensor:
        angle, spin = (2 * uniform - 1).unbind(-1)
        return _pendulum(math.pi * angle, spin)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cos, sin, spin = state.unbind(-1)
        angle, torque = torch.atan2(sin, cos), action[..., 0].clamp(-TORQUE, TORQUE)
        cost = angle.square() + 0.1 * spin.square() + 0.001 * torque.square()
        spin = (spin + 0.05 * (15 * sin + 3 * torque)).clamp(-SPIN, SPIN)
        never = torch.zeros_like(cost, dtype=torch.bool)
        return _pendulum(angle + 0.05 * spin, spin), -cost, never

    def painter(self) -> Painter:
        return gymnasiums_painter("Pendulum-v1", lambda s: np.array([math.atan2(s[1], s[0]), s[2]]))


def _pendulum(angle: Tensor, spin: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin(), spin], -1)
