"""MuJoCo's inverted pendulum, with names for its variables and its graph."""

from typing import Literal

import gymnasium

from rltrace.envs import Gym
from rltrace.envs.base import Spec

MOTION = ("angle", "speed", "spin", "force")
PARENTS = {"x": ("x", *MOTION), "angle": MOTION, "speed": MOTION, "spin": MOTION}


class InvertedPendulum(Gym):
    """Gymnasium's InvertedPendulum-v5. Away from the ends of the rail, x drives only itself."""

    id: Literal["InvertedPendulum-v5"] = "InvertedPendulum-v5"

    def describe(self, env: gymnasium.Env) -> Spec:
        spec = super().describe(env)
        return spec._replace(parents=PARENTS, state_names=tuple(PARENTS), action_names=("force",))
