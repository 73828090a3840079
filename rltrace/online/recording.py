"""Play a policy, and keep its transitions."""

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.envs.base import Environment, Spec, Transition, zeros_in
from rltrace.envs.logged import Log
from rltrace.online.agent import Agent, Frozen
from rltrace.online.loop import BURST, BURSTS, Loop

ROWS = BURST * BURSTS  # the steps in one advance of a loop
KEPT = ("obs", "action", "reward", "next_obs", "terminated", "done")


class Recorder(Frozen):
    """Holds the latest transitions in a ring, whose extra slot takes idle members' writes."""

    def __init__(self, population: Population, spec: Spec, agent: Agent, greedy: bool) -> None:
        super().__init__(population, agent, greedy)
        spaces = {"obs": spec.observations, "action": spec.actions, "next_obs": spec.observations}
        for name, space in spaces.items():
            self.register_buffer(name, zeros_in(space, population, ROWS + 1))
        for name, dtype in (("reward", None), ("terminated", torch.bool), ("done", torch.bool)):
            self.register_buffer(name, population.zeros(ROWS + 1, dtype=dtype))

    def learn(self, t: Transition, step: Tensor) -> Tensor:
        members = torch.arange(len(step), device=step.device)
        slot = torch.where(t.active, (step - 1) % ROWS, ROWS)
        for name in KEPT:
            self.get_buffer(name)[members, slot] = getattr(t, name)
        return t.reward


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
        slots = torch.arange(done, done := int(env.steps[member])) % ROWS
        parts.append([recorder.get_buffer(name)[member, slots].cpu().numpy() for name in KEPT])
    columns = map(np.concatenate, zip(*parts, strict=True))
    states, actions, rewards, after, terminated, ended = columns
    ended[-1] = True
    state_space, space = env.spec.observations, env.spec.actions
    if isinstance(space, Box):
        actions = actions.clip(space.low, space.high)  # as the environment got them
    states, actions, after = (x.reshape(steps, -1) for x in (states, actions, after))
    return Log(states, actions, rewards, after, terminated, ended & ~terminated, state_space, space)
