"""A learned model as an environment, in the units of its data."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from pydantic import InstanceOf
from torch import Tensor, nn

from causalwm.models.dynamics import MaskedDynamics
from rltrace.core.population import Population, assign
from rltrace.core.settings import Count
from rltrace.envs.base import Batch, Environment, Spec


class Learned(Environment):
    """`model` has one member. Episodes start at logged first states.

    Without `noise`, a step gives the elites' mean, and terminates where that is the likelier.
    """

    model: InstanceOf[MaskedDynamics]
    task: InstanceOf[Spec]
    max_steps: Count
    noise: bool = True

    def spec(self) -> Spec:
        return self.task._replace(max_steps=self.max_steps, episode_steps=self.max_steps)

    def batch(self, population: Population, purpose: str = "train") -> Batch:
        return LearnedBatch(self, population, purpose)

    def gymnasium(self) -> "LearnedGymnasium":
        return LearnedGymnasium(self)


class LearnedBatch(Batch):
    """The copies are the rows of one batch for the model."""

    def __init__(self, env: Learned, population: Population, purpose: str) -> None:
        super().__init__(env.spec(), population)
        self.env, data = env, env.model.data
        self.starts = (data.mean + data.spread * data.starts).to(self.obs)
        self.firsts = population.noise(f"{purpose}.start", 1)
        self.draws = population.noise(f"{purpose}.move", env.model.states + 2)
        self.time = nn.Buffer(population.zeros(dtype=torch.long))
        if isinstance(space := self.spec.actions, Box):
            self.bounds = [self.obs.new_tensor(x) for x in (space.low, space.high)]
        self.obs.copy_(self._start(self.steps))

    def _start(self, step: Tensor) -> Tensor:
        return self.starts[self.firsts.bits(step)[:, 0] % len(self.starts)]

    def _outcome(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        model, data, sent = self.env.model, self.env.model.data, self.action
        action = sent.clamp(*self.bounds) if sent.is_floating_point() else sent[:, None]
        s, a = data.states(self.obs[None]), data.actions(action[None])
        step = model.step(
            s, a, self.draws.uniform(self.steps)[None].to(s) if self.env.noise else None
        )
        y = data.restored(torch.cat([step.next_s, step.r[..., None]], -1))[0].to(self.obs)
        terminated, truncated = step.terminated[0].to(y.device), self.time + 1 >= self.env.max_steps
        assign(self.time, self.active, torch.where(terminated | truncated, 0, self.time + 1))
        return y[:, -1], y[:, :-1], terminated, truncated, self._start(self.steps + 1)


class LearnedGymnasium(gymnasium.Env):
    """One copy behind the Gymnasium interface. Its states may leave the logged range."""

    def __init__(self, env: Learned) -> None:
        self.env, self.action_space = env, env.model.data.action_space
        self.observation_space = Box(-np.inf, np.inf, (env.model.states,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        seeds, device = [int(self.np_random.integers(2**31))], self.env.model.data.device
        self.copy = self.env.batch(Population(seeds, None, device, torch.float64))
        return self.copy.obs[0].cpu().numpy().copy(), {}

    @torch.no_grad()
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if not (isinstance(self.action_space, Box) or self.action_space.contains(action)):
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        self.copy.send(torch.as_tensor(action)[None], torch.ones_like(self.copy.active))
        t = self.copy.receive()
        ends = bool(t.terminated), bool(t.done & ~t.terminated)
        return t.next_obs[0].cpu().numpy(), float(t.reward), *ends, {}
