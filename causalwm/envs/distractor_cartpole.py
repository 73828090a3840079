"""IFactor's CartPole, with a second cart that moves at random and a light that nothing needs."""

import math
from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from causalwm.envs.hidden import Factored
from rltrace.core.settings import Count
from rltrace.envs.base import Spec
from rltrace.envs.classic import push_cart
from rltrace.envs.tensor import Painter

TRACK, TILT = 5.0, math.pi / 4
FRICTION = 5e-4, 2e-6  # of the cart and of the pole
NOISE = 0.002, 0.02, 0.005, 0.03
QUARTILE = 0.6745  # of the standard normal
SIDE, POLE, METRE = 64, 22.0, 6.0  # in pixels
# The DCT-IV matrix: a rotation with no zero in it.
MIX = math.sqrt(2 / 5) * np.cos(math.pi / 5 * np.outer(np.arange(0.5, 5), np.arange(0.5, 5)))


class DistractorCartPole(Factored):
    """The state is the agent's x, ẋ, θ, θ̇, the light, and the other cart's four numbers.

    Action a pushes with (−20, −10, 10, 20)[a // 2] newtons, and turns the light down by 5 if it is
    even, else up. A step pays 1 − x²/5 − ẋ²/50 − θ²/3 − θ̇²/100.

    The agent sees no velocity: it gets a 64×64 picture, or else a linear mix of the five numbers
    that the picture shows.
    """

    pixels: bool = False
    max_steps: Count = 200
    blocks: ClassVar = ((1, 3), (0, 2), (4,), (5, 6, 7, 8))

    @property
    def draws(self) -> int:
        return 9

    @property
    def shocks(self) -> int:
        return 9  # four for each cart, and the other's action

    def spec(self) -> Spec:
        spec = Spec(Box(-np.inf, np.inf, (5,)), Discrete(8), self.max_steps)
        pictures = Box(0, 255, (SIDE * SIDE * 3,), np.uint8)
        return spec._replace(observations=pictures, image=(SIDE, SIDE, 3)) if self.pixels else spec

    def start(self, uniform: Tensor) -> Tensor:
        carts = 0.1 * uniform - 0.05
        return torch.cat([carts[..., :4], 20 + 60 * uniform[..., 4:5], carts[..., 5:]], -1)

    def drift(self, state: Tensor, action: Tensor) -> Tensor:
        light = (state[..., 4:5] + (10 * (action[..., None] % 2) - 5)).clamp(0, 100)
        return torch.cat([_pushed(state[..., :4], action // 2), light, state[..., 5:]], -1)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        """The other cart moves here, since its action is a random draw. It stops at its limits."""
        noise, draw = state.new_tensor(NOISE), normal[..., 4]
        action = (draw > -QUARTILE).int() + (draw > 0) + (draw > QUARTILE)
        other = (_pushed(state[..., 5:], action) + noise * normal[..., 5:]).unflatten(-1, (2, 2))
        (place, speed), limit = other.unbind(-1), state.new_tensor([TRACK, TILT])
        other = torch.stack([place.clamp(-limit, limit), speed * (place.abs() < limit)], -1)
        agent = state[..., :4] + noise * normal[..., :4]
        return torch.cat([agent, state[..., 4:5], other.flatten(-2)], -1)

    def outcome(self, state: Tensor) -> tuple[Tensor, Tensor]:
        x, speed, angle, spin = state[..., :4].unbind(-1)
        cost = x.square() / 5 + speed.square() / 50 + angle.square() / 3 + spin.square() / 100
        return 1 - cost, (x.abs() > TRACK) | (angle.abs() > TILT)

    def observe(self, state: Tensor) -> Tensor:
        if self.pixels:
            return picture(state).flatten(-3)
        x, _, angle, _, light, other_x, _, other_angle, _ = state.unbind(-1)
        shown = [x, 2 * angle, light / 50 - 1, other_x, 2 * other_angle]  # of about one size
        return torch.stack(shown, -1) @ state.new_tensor(MIX)

    def painter(self) -> Painter:
        return lambda state: picture(torch.from_numpy(state)).byte().numpy(), 50


def _pushed(cart: Tensor, choice: Tensor) -> Tensor:
    force = 10 * (choice - 2 + choice // 2) - FRICTION[0] * cart[..., 1].sign()
    return push_cart(cart, force, FRICTION[1] * cart[..., 3])


def picture(state: Tensor) -> Tensor:
    """Whole numbers from 0 to 255, (..., 64, 64, 3). Edges are shaded by how much they cover."""
    carts = torch.stack([state[..., 5:], state[..., :4]], -2)[..., None, None, :]  # above, below
    pixels = torch.arange(SIDE, device=state.device, dtype=state.dtype) + 0.5
    right, up = pixels - SIDE / 2 - METRE * carts[..., 0], 26 - pixels[: SIDE // 2 - 2, None]
    sin, cos = carts[..., 2].sin(), carts[..., 2].cos()

    def box(across: Tensor, along: Tensor, width: float, length: float) -> Tensor:
        cover = [
            (size / 2 + 0.5 - x.abs()).clamp(0, 1) for x, size in ((across, width), (along, length))
        ]
        return (cover[0] * cover[1]).flatten(-3, -2)[..., None]

    pole = box(right * cos - up * sin, right * sin + up * cos - POLE / 2, 3, POLE)
    scene = 255 * (1 - box(right, up, 10, 6))
    scene = scene + pole * (state.new_tensor([200, 110, 40]) - scene)
    light = state[..., 4, None, None, None] * state.new_tensor([0, 2.55, 0])
    return torch.cat([scene, light.expand(*scene.shape[:-3], 4, SIDE, 3)], -3).round()
