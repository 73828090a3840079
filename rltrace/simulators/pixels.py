"""dm_control from pixels, with the distractors of Wang et al. 2022 (arXiv:2206.15477)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rltrace.core.errors import UserError
from rltrace.simulators import backgrounds
from rltrace.simulators.backgrounds import SIDE
from rltrace.simulators.suite import Suite, no_rendering

SENSORS = {"cheetah": "speed", "reacher": "finger_to_target_dist", "walker": "torso_height"}


class Pixels(Suite):
    """With any `distractor`, pixels whose largest channel is blue show a grey video.

    `video_sensor`: the reward is computed from a reading that the video's brightness shifts.
    `video_jitter`: the finished picture drifts, and leaves black behind it.
    """

    def __init__(
        self, name: str, repeat: int, distractor: str, videos: Sequence[str], shadows: bool
    ) -> None:
        try:  # before dm_control, which would load it with rendering off
            import mujoco
        except Exception as error:  # each GL library fails in its own way
            raise no_rendering("env.pixels", error) from None
        super().__init__(name, repeat, "rgb_array")
        self.mujoco, self.distractor, self.videos, self.shadows = (
            mujoco,
            distractor,
            videos,
            shadows,
        )
        self.observation_space = Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        self.model = self.env.physics.model.ptr
        self.model.vis.global_.offwidth = self.model.vis.global_.offheight = SIDE
        if not shadows:
            self.model.vis.quality.shadowsize = self.model.vis.quality.offsamples = 0
        if distractor == "video_sensor":
            self._disturb_sensor()

    def _disturb_sensor(self) -> None:
        if self.domain not in SENSORS:
            raise UserError(f"env.distractor=video_sensor: only for {', '.join(SENSORS)}.")
        physics, gain = self.env.physics, 10 if self.domain == "cheetah" else 1.2
        true = getattr(physics, SENSORS[self.domain])

        def reading() -> float:
            noise = self.background(self.time)[8:24, 8:24].mean() / 255 - 0.5
            if self.domain == "reacher":
                return true() + noise * physics.named.model.geom_size[["target", "finger"], 0].sum()
            return true() + noise * gain

        setattr(physics, SENSORS[self.domain], reading)

    def begin(self) -> Any:
        self.background, self.time = backgrounds.draw(self.videos, self.np_random), 0
        self.place, self.speed = np.zeros(2), np.zeros(2)
        if self.model.nhfield:  # a renderer keeps the terrain that it was made with
            self.close()
        return super().begin()

    def frame(self, action: Any) -> Any:
        self.time += 1
        if self.distractor == "video_jitter":
            near = np.linalg.norm(self.place) < 0.075
            push = self.np_random.normal(0, 0.005, 2) if near else -0.1 * self.place
            self.speed = 0.9**0.5 * (self.speed + push / 2)
            self.place = self.place + self.speed / 2
        return super().frame(action)

    def observe(self, outcome: Any) -> np.ndarray:
        picture = self._draw()
        if self.distractor != "none":
            others, blue = np.maximum(picture[..., 0], picture[..., 1]), picture[..., 2]
            behind = blue >= others if self.domain == "walker" else blue > others
            picture = np.where(behind[..., None], self.background(self.time)[..., None], picture)
        if self.place.any():
            top, left = SIDE - (120 * self.place).round().clip(-SIDE, SIDE).astype(int)
            framed = np.pad(picture, [(SIDE, SIDE), (SIDE, SIDE), (0, 0)])
            picture = framed[top : top + SIDE, left : left + SIDE]
        self.picture = picture
        return picture

    def render(self) -> Any:
        return self.picture

    def _draw(self) -> np.ndarray:
        if self.renderer is None:
            try:
                self.renderer = self.mujoco.Renderer(self.model, SIDE, SIDE)
            except Exception as error:
                raise no_rendering("env.pixels", error) from None
            flags = self.mujoco.mjtRndFlag
            for flag in (flags.mjRND_SHADOW, flags.mjRND_REFLECTION):
                self.renderer.scene.flags[flag] = self.shadows
        self.renderer.update_scene(
            self.env.physics.data.ptr, 2 if self.domain == "quadruped" else 0
        )
        return self.renderer.render()
