"""MinAtar's five small Atari games (Young and Tian 2019, arXiv:1903.03176)."""

from typing import Any

import gymnasium

from rltrace.core.errors import choose, not_installed
from rltrace.envs.gym import Simulator

GAMES = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")


class MinAtar(Simulator):
    """`id` is a game, as in its -v1 form: the minimal actions, each sticky with probability 0.1."""

    def make(self, render_mode: str | None = None) -> gymnasium.Env:
        game = choose("env.id", self.id, GAMES)
        try:
            from minatar.gym import BaseEnv
        except ModuleNotFoundError:
            raise not_installed("env=minatar", "minatar") from None
        env = BaseEnv(game, render_mode, use_minimal_action_set=True)
        env.metadata = {**env.metadata, "render_fps": 10}
        return self.limited(FreshEpisodes(env))


class FreshEpisodes(gymnasium.Wrapper):
    """No action sticks from one episode into the next, so an episode follows from its seed."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.env.game.last_action = 0  # type: ignore[attr-defined]
        return self.env.reset(seed=seed, options=options)
