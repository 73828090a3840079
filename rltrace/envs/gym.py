"""Any Gymnasium environment, one copy for each member."""

import logging
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, Space, Tuple, flatten, flatten_space
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.population import Population
from rltrace.core.settings import Count
from rltrace.envs.base import Batch, Camera, Environment, Spec
from rltrace.simulators.suite import log_mujoco_warnings

log = logging.getLogger(__name__)


class Simulator(Environment):
    """An environment with Gymnasium's interface. `max_steps` replaces its time limit."""

    id: str
    max_steps: Count | None = None

    @abstractmethod
    def make(self, render_mode: str | None = None) -> gymnasium.Env: ...

    def limited(self, env: gymnasium.Env) -> gymnasium.Env:
        return gymnasium.wrappers.TimeLimit(env, self.max_steps) if self.max_steps else env

    def spec(self) -> Spec:
        with closing(self.make()) as env:
            return self.describe(env)

    def describe(self, env: gymnasium.Env) -> Spec:
        observations, actions = env.observation_space, env.action_space
        if not isinstance(actions, Box | Discrete) or not observations.is_np_flattenable:
            raise UserError(
                f"env.id={self.id}: has actions {actions} and observations {observations}. "
                "Choose one with Box or Discrete actions and observations of a fixed size."
            )
        limit = env.spec.max_episode_steps if env.spec else self.max_steps
        shape = observations.shape if isinstance(observations, Box) else ()
        image = shape if len(shape) == 3 and shape[2] <= min(shape[:2]) else None  # channels last
        return Spec(_flat(observations)[0], _flat(actions)[0], limit, image=image)

    def batch(self, population: Population, purpose: str = "train") -> Batch:
        return GymBatch(self, population, purpose)


class Gym(Simulator):
    """`gymnasium.make(id, **kwargs)`."""

    kwargs: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)

    def make(self, render_mode: str | None = None) -> gymnasium.Env:
        kwargs: dict[str, Any] = self.kwargs | ({"render_mode": render_mode} if render_mode else {})
        if self.id in gymnasium.registry and "mujoco" in str(gymnasium.spec(self.id).entry_point):
            log_mujoco_warnings()
        try:
            return gymnasium.make(self.id, max_episode_steps=self.max_steps, **kwargs)
        except gymnasium.error.UnregisteredEnv as error:
            raise UserError(
                f"env.id={self.id}: {error}\nUse a registered id such as CartPole-v1, "
                "module:Name-v0 for your own, env=dmc or env=minatar."
            ) from None
        except (gymnasium.error.Error, ImportError) as error:
            raise UserError(f"env.id={self.id}: {error}") from None
        except (TypeError, ValueError, KeyError) as error:
            if not self.kwargs:
                raise
            raise UserError(f"env.kwargs: {self.id} refuses them: {error}") from None


def _flat(space: Space) -> tuple[Any, Callable[[Any], Any]]:
    """The space as a vector or as one index from 0, and the map into it."""
    if isinstance(space, Discrete):
        return Discrete(space.n), lambda x: x - space.start
    parts: list[Any] = list(space) if isinstance(space, Tuple) else [space]
    if all(isinstance(part, Discrete) for part in parts):
        sizes, starts = np.array([(part.n, part.start) for part in parts]).T
        return Discrete(sizes.prod()), lambda x: np.ravel_multi_index(x - starts, sizes)
    if isinstance(space, Box):
        return flatten_space(space), np.ravel
    return flatten_space(space), partial(flatten, space)


class GymBatch(Batch):
    """Simulators cannot be pickled reliably, so their state is saved as a way to rebuild it.

    Each episode is reset with its own seed, and its actions are kept. Loading resets with that
    seed and repeats them, which restores everything: solver warm starts, wrappers, generators.
    """

    def __init__(self, env: Simulator, population: Population, purpose: str) -> None:
        envs = [env.make() for _ in range(population.size)]
        super().__init__(spec := env.describe(envs[0]), population)
        self.env, self.envs, self.dtype = env, envs, population.dtype
        self.space: Any = self.envs[0].action_space
        self.flatten = _flat(self.envs[0].observation_space)[1]
        seeds = population.noise(f"{purpose}.start", 1)
        self.keys = seeds.bits(torch.zeros_like(self.steps))[:, 0].tolist()
        self.episode = [0] * population.size
        self.history: list[list[Any]] = [[] for _ in self.envs]  # this episode's actions

        # One row crosses each way in a step; on the CPU both sides are the same memory.
        self.width = self.obs[0].numel()
        self.outbox = nn.Buffer(population.zeros(1 + self.action[0].numel()), persistent=False)
        self.inbox = nn.Buffer(
            population.zeros(3 + 2 * self.width, dtype=torch.float64), persistent=False
        )
        self.host = self.outbox.cpu(), self.inbox.cpu()
        self.orders, self.reports = (tensor.numpy() for tensor in self.host)
        self.on_host = population.device.type == "cpu"
        if isinstance(spec.actions, Box):
            self.bounds = self.action.new_tensor(np.stack([spec.actions.low, spec.actions.high]))
        self.obs.copy_(self._as_obs([self._reset(i) for i in range(population.size)]))

    def send(self, action: Tensor, active: Tensor) -> None:
        super().send(action, active)
        order = action.clamp(*self.bounds) if isinstance(self.space, Box) else action[:, None]
        self.outbox.copy_(torch.cat([active[:, None].to(self.dtype), order.to(self.dtype)], 1))

    def ordered(self) -> list[tuple[int, list[float], Any]]:
        """Each active member, with its action as numbers and as an element of the space."""
        if not self.on_host:
            self.host[0].copy_(self.outbox)
        actions, rows = self._actions(self.orders[:, 1:]), enumerate(self.orders.tolist())
        return [(i, order, actions[i]) for i, (active, *order) in rows if active]

    def simulate(self) -> None:
        middle = 3 + self.width
        for i, order, action in self.ordered():
            self.history[i].append(order)
            obs, reward, terminated, truncated, _ = self.envs[i].step(action)
            report = self.reports[i]
            report[0], report[1], report[2] = reward, terminated, truncated
            report[3:middle] = self.flatten(obs)
            if terminated or truncated:
                self.episode[i] += 1
                report[middle:] = self._reset(i)
        if not self.on_host:
            self.inbox.copy_(self.host[1])

    def camera(self, member: int) -> Camera:
        if "rgb_array" not in self.envs[member].metadata.get("render_modes", ()):
            raise UserError(f"video: {self.env.id} cannot render as rgb_array.")
        env = self.envs[member] = self.env.make("rgb_array")
        self.obs[member] = self._as_obs([self._reset(member)] * len(self.envs))[member]
        return Camera(env.render, env.metadata.get("render_fps") or 30, env.close)

    def _outcome(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        reward, terminated, truncated = self.inbox[:, :3].unbind(1)
        next_obs, start_obs = map(self._as_obs, self.inbox[:, 3:].chunk(2, 1))
        return reward.to(self.dtype), next_obs, terminated != 0, truncated != 0, start_obs

    def _actions(self, orders: np.ndarray) -> Any:
        """Rows of numbers as elements of the action space."""
        actions = orders.astype(self.space.dtype).reshape(-1, *self.space.shape)
        return (
            (actions + self.space.start).tolist() if isinstance(self.space, Discrete) else actions
        )

    def _as_obs(self, rows: Any) -> Tensor:
        rows = rows if isinstance(rows, Tensor) else torch.from_numpy(np.array(rows, np.float64))
        return rows.reshape(self.obs.shape).to(self.obs)

    def _reset(self, i: int) -> Any:
        self.history[i] = []
        return self.flatten(self.envs[i].reset(seed=(self.keys[i] + self.episode[i]) % 2**31)[0])

    def get_extra_state(self) -> dict[str, Any]:
        actions = [torch.tensor(orders, dtype=self.dtype) for orders in self.history]
        return {"episode": list(self.episode), "actions": actions}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.episode = list(state["episode"])
        replayed = [self._replay(i, orders.tolist()) for i, orders in enumerate(state["actions"])]
        self.episodes_lost = not torch.equal(self._as_obs(replayed), self.obs)
        if self.episodes_lost:
            log.warning(f"{self.env.id} did not repeat its open episodes, so they start again.")
            self.obs.copy_(self._as_obs([self._reset(i) for i in range(len(self.envs))]))

    def _replay(self, i: int, orders: list[Any]) -> Any:
        obs = self._reset(i)
        for action in self._actions(np.array(orders)):
            last, _, terminated, truncated, _ = self.envs[i].step(action)
            obs = self.flatten(last)
            if terminated or truncated:  # it went on before, so this is another episode
                return np.full(np.shape(obs), -1 if self.obs.dim() == 1 else np.nan)
        self.history[i] = orders
        return obs
