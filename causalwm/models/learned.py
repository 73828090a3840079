"""A learned model as an environment, in the units of its data."""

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
