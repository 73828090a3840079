"""A wrapper that adds spurious variables: related to the state, and causes of nothing."""

from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import torch
import yaml
from gymnasium.spaces import Box
from pydantic import Field, InstanceOf
from torch import Tensor

from causalwm.envs.inverted_pendulum import InvertedPendulum
from rltrace.core.errors import UserError
from rltrace.core.population import Population
from rltrace.core.settings import Count, Whole, from_target
from rltrace.envs.base import Batch, Camera, Environment, Spec
from rltrace.online.playing import random_play

SAMPLE = 10, 100  # copies and steps of random play, from which variables are standardised


class Spurious(Environment):
    """`base`, with `count` more state variables. The k-th follows base variable k, in a cycle:

    z = ρ·(s − mean)/deviation + √(1 − ρ²)·noise,     ρ = `relatedness`
    """

    base: InstanceOf[Environment] = InvertedPendulum()
    count: Whole = 4
    relatedness: Annotated[float, Field(ge=0, le=1)] = 0.99
    max_steps: Count | None = None

    def inner(self) -> Environment:
        return self.base.model_copy(update={"max_steps": self.max_steps} if self.max_steps else {})

    def decorrelated(self) -> "Spurious":
        return self.model_copy(update={"relatedness": 0.0})

    def spec(self) -> Spec:
        spec = self.inner().spec()
        if not isinstance(space := spec.observations, Box) or isinstance(self.base, Spurious):
            raise UserError("env.base: spurious variables need continuous states to follow.")
        size, free = space.shape[0], np.full(self.count, np.inf)
        space = Box(np.append(space.low, -free), np.append(space.high, free), dtype=np.float64)
        known = spec.state_names or tuple(f"s{j}" for j in range(size))
        added = {f"spurious{k}": known[k % size] for k in range(self.count)}
        parents = spec.parents and {
            **spec.parents,
            **{name: spec.parents[j] if self.relatedness else () for name, j in added.items()},
        }
        names = (*known, *added)
        return spec._replace(observations=space, image=None, parents=parents, state_names=names)

    def batch(self, population: Population, purpose: str = "train") -> Batch:
        return SpuriousBatch(self, population, purpose)


class SpuriousBatch(Batch):
    def __init__(self, env: Spurious, population: Population, purpose: str) -> None:
        super().__init__(env.spec(), population)
        self.base, self.rho = env.inner().batch(population, purpose), env.relatedness
        self.simulate = self.base.simulate
        self.followed = torch.arange(env.count, device=population.device) % self.base.obs.shape[1]
        moments = _moments(yaml.safe_dump(env.to_config()["base"])).to(self.obs)
        self.mean, self.deviation = moments[:, self.followed]
        self.noise = population.noise(f"{purpose}.spurious", env.count)
        self.obs.copy_(self._extended(self.base.obs, 2 * self.steps))
        self.register_load_state_dict_post_hook(SpuriousBatch._after_load)

    def send(self, action: Tensor, active: Tensor) -> None:
        super().send(action, active)
        self.base.send(action, active)

    def camera(self, member: int) -> Camera:
        return self.base.camera(member)

    def _outcome(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        t = self.base.receive()
        after = self._extended(t.next_obs, 2 * self.steps + 1)
        return (
            t.reward,
            after,
            t.terminated,
            t.done,
            self._extended(t.start_obs, 2 * self.steps + 2),
        )

    def _extended(self, s: Tensor, counter: Tensor) -> Tensor:
        signal = (s[:, self.followed] - self.mean) / self.deviation
        z = self.rho * signal + (1 - self.rho**2) ** 0.5 * self.noise.normal(counter)
        return torch.cat([s, z], 1)

    def _after_load(self, _: Any) -> None:
        self.episodes_lost = self.base.episodes_lost
        if self.episodes_lost:
            self.obs.copy_(self._extended(self.base.obs, 2 * self.steps))


@lru_cache
def _moments(config: str) -> Tensor:
    """Each variable's mean and deviation, (2, S). Settings may not be hashable; their YAML is."""
    env = from_target(yaml.safe_load(config), "env.base.")
    assert isinstance(env, Environment)
    deviation, mean = torch.std_mean(torch.cat([t.obs for t in random_play(env, *SAMPLE)]), 0)
    return torch.stack([mean, torch.where(deviation > 0, deviation, 1)])
