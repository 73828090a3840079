"""Toy Car Driving (Zhu et al., arXiv:2206.01474). The constants and the reward are ours."""

import math
from typing import Annotated

import numpy as np
import torch
from gymnasium.spaces import Box
from PIL import Image, ImageDraw
from pydantic import Field
from torch import Tensor

from rltrace.core.settings import Count
from rltrace.envs.base import Spec
from rltrace.envs.tensor import Painter, TensorEnvironment

STEER, STEP, GOAL = 0.3, 0.1, 0.5  # the sharpest turn, the time step, and the goal's radius
PARENTS = {
    "d": ("d", "a"),
    "v": ("v",),
    "v_x": ("d", "v", "a"),
    "v_y": ("d", "v", "a"),
    "p_x": ("v_x", "p_x"),
    "p_y": ("v_y", "p_y"),
}


class Car(TensorEnvironment):
    """A car with heading d and speed v is steered by a towards the origin:

        d′ = d + 0.3a      v′ = v      (v_x′, v_y′) = v·(cos d′, sin d′)      p′ = p + 0.1(v_x, v_y)

    Each then gains Gaussian noise of deviation `noise`, a tenth of it for p. A step pays the
    distance gained, and 1 if it ends within 0.5 of the origin. The car cannot stop.
    """

    max_steps: Count = 50
    noise: Annotated[float, Field(ge=0, le=1)] = 0.01

    @property
    def draws(self) -> int:
        return 4

    @property
    def shocks(self) -> int:
        return 6

    def spec(self) -> Spec:
        spaces = Box(-np.inf, np.inf, (6,)), Box(-1, 1, (1,))
        spec = Spec(*spaces, self.max_steps, gamma=0.95, episode_steps=self.max_steps)
        return spec._replace(parents=PARENTS, state_names=tuple(PARENTS), action_names=("a",))

    def start(self, uniform: Tensor) -> Tensor:
        d, v, x, y = (2 * uniform - 1).unbind(-1)
        return _state(math.pi * d, 1 + v / 2, 3 * x, 3 * y)

    def move(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d, v, v_x, v_y, x, y = state.unbind(-1)
        new_x, new_y = x + STEP * v_x, y + STEP * v_y
        before, after = x.hypot(y), new_x.hypot(new_y)
        state = _state(d + STEER * action[..., 0].clamp(-1, 1), v, new_x, new_y)
        return state, before - after + (after < GOAL), torch.zeros_like(d, dtype=torch.bool)

    def disturb(self, state: Tensor, normal: Tensor) -> Tensor:
        return state + self.noise * torch.cat([normal[..., :4], STEP * normal[..., 4:]], -1)

    def painter(self) -> Painter:
        def draw(state: np.ndarray) -> Image.Image:
            image, zoom = Image.new("RGB", (320, 320), "white"), np.array([32, -32])
            pen, car = ImageDraw.Draw(image), 160 + zoom * state[4:]
            pen.circle((160, 160), 32 * GOAL, "gold")
            pen.line([*car, *(car + zoom * state[2:4] / 2)], "black", 2)
            pen.circle(tuple(car), 5, "royalblue")
            return image

        return draw, 1 / STEP


def _state(d: Tensor, v: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return torch.stack([d, v, v * d.cos(), v * d.sin(), x, y], -1)
