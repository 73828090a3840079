"""Keep transitions: the latest ones in a ring, or all those of a policy as a log."""

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.envs.base import Environment, Spec, Transition, zeros_in
from rltrace.envs.logged import Log
from rltrace.online.agent import Agent, Frozen
from rltrace.online.loop import BURST, BURSTS, Loop

ROWS = BURST * BURSTS  # the steps in one advance of a loop
KEPT = ("obs", "action", "reward", "next_obs", "terminated", "done")


class Ring(nn.Module):
    """Each member's latest `size` transitions. An extra slot takes idle members' writes."""

    def __init__(self, population: Population, spec: Spec, size: int) -> None:
        super().__init__()
        self.size = size
        spaces = {"obs": spec.observations, "action": spec.actions, "next_obs": spec.observations}
        for name, space in spaces.items():
            self.register_buffer(name, zeros_in(space, population, size + 1))
        for name, dtype in (("reward", None), ("terminated", torch.bool), ("done", torch.bool)):
            self.register_buffer(name, population.zeros(size + 1, dtype=dtype))

    def add(self, t: Transition, step: Tensor) -> None:
        members = torch.arange(len(step), device=step.device)
        slot = torch.where(t.active, (step - 1) % self.size, self.size)
        for name in KEPT:
            self.get_buffer(name)[members, slot] = getattr(t, name)

    def rows(self, steps: Tensor) -> list[Tensor]:
        """The fields of `KEPT` at each member's `steps`, (P, B), counted from 0."""
        members = torch.arange(len(steps), device=steps.device)[:, None]
        return [self.get_buffer(name)[members, steps % self.size] for name in KEPT]


class Recorder(Frozen):
    def __init__(self, population: Population, spec: Spec, agent: Agent, greedy: bool) -> None:
        super().__init__(population, agent, greedy)
        self.ring = Ring(population, spec, ROWS)

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        self.ring.add(t, step)
        return super().learn(t, step)


def collect(
    job: Job,
    population: Population,
    agent: Agent,
    steps: int,
    member: int = 0,
    greedy: bool = False,
) -> Log:
    """`steps` transitions of one member in the job's environment, with learning off."""
    assert isinstance(job.env, Environment)
    env = job.env.batch(population, "collect")
    recorder = Recorder(population, env.spec, agent, greedy)
    job = job.model_copy(update={"steps": steps, "episodes": None})
    loop = Loop("collect", job, population, env, recorder, {})
    loop.run_only(member)
    loop.prepare()
    parts, done = [], 0
    while done < steps:
        loop.advance()
        if loop.diverged[member]:
            raise UserError(f"A reward or an action was not finite, at step {env.steps[member]:,}.")
        new = torch.arange(done, done := int(env.steps[member]), device=population.device)
        parts.append([x[member] for x in recorder.ring.rows(new.expand(population.size, -1))])
    return as_log(env.spec, [torch.cat(column) for column in zip(*parts, strict=True)])


def as_log(spec: Spec, columns: list[Tensor]) -> Log:
    """One member's transitions in order, as the fields of `KEPT`."""
    states, actions, rewards, after, terminated, ended = (x.cpu().numpy() for x in columns)
    truncated = np.append(ended[:-1], True) & ~terminated
    if isinstance(spec.actions, Box):
        actions = actions.clip(spec.actions.low, spec.actions.high)  # as the environment got them
    states, actions, after = (x.reshape(len(x), -1) for x in (states, actions, after))
    if spec.image and spec.observations.dtype == np.uint8:
        states, after = states.astype(np.uint8), after.astype(np.uint8)
    described = spec.observations, spec.actions, spec.state_names, spec.action_names, spec.image
    return Log(states, actions, rewards, after, terminated, truncated, *described)
