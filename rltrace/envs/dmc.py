"""The DeepMind Control Suite, from states or from pixels."""

import math
from pathlib import Path
from typing import Annotated, Literal

import gymnasium
from pydantic import AfterValidator

from rltrace.core.errors import UserError
from rltrace.core.population import Population
from rltrace.core.settings import Count
from rltrace.envs.base import Batch, Spec
from rltrace.envs.gym import GymBatch, Simulator
from rltrace.simulators.backgrounds import videos_in
from rltrace.simulators.suite import Suite
from rltrace.simulators.workers import Remote

FRAMES = 1000  # in an episode


class DMC(Simulator):
    """`id` is domain-task, such as cheetah-run. States are the task's observations, in order.

    `pixels`, or any `distractor`, gives 64×64 pictures instead, which worker processes render.
    `videos` is a folder of backgrounds; `shadows` turns on shadows, reflections and multisampling.
    A step is `repeat` frames: by default 2 from pixels, and 1 from states.
    """

    pixels: bool = False
    distractor: Literal["none", "video", "video_sensor", "video_jitter"] = "none"
    videos: (
        Annotated[str, AfterValidator(lambda x: str(Path(x).expanduser().absolute()))] | None
    ) = None
    shadows: bool = False
    repeat: Count | None = None

    @property
    def drawn(self) -> bool:
        return self.pixels or self.distractor != "none"

    @property
    def frames(self) -> int:
        return self.repeat or 1 + self.drawn

    @property
    def limit(self) -> int:
        return self.max_steps or math.ceil(FRAMES / self.frames)

    def make(self, render_mode: str | None = None) -> gymnasium.Env:
        if self.videos and self.distractor == "none":
            raise UserError("env.videos: they are a distractor's. Add env.distractor=video.")
        env: gymnasium.Env
        if self.drawn:
            looks = self.distractor, videos_in(self.videos) if self.videos else [], self.shadows
            env = Remote("rltrace.simulators.pixels:Pixels", self.id, self.frames, *looks)
        else:
            env = Suite(self.id, self.frames, render_mode)
        return gymnasium.wrappers.TimeLimit(env, self.limit)

    def describe(self, env: gymnasium.Env) -> Spec:
        return super().describe(env)._replace(max_steps=self.limit)

    def batch(self, population: Population, purpose: str = "train") -> Batch:
        return (RemoteBatch if self.drawn else GymBatch)(self, population, purpose)


class RemoteBatch(GymBatch):
    """All the copies are asked before any is waited for."""

    launched = False

    def launch(self) -> None:
        for i, _, action in self.ordered():
            self.envs[i].unwrapped.launch(action)  # type: ignore[attr-defined]
        self.launched = True

    def simulate(self) -> None:
        if not self.launched:
            self.launch()
        self.launched = False
        super().simulate()
