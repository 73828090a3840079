"""Play a policy with learning off."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.envs import Environment, Transition
from rltrace.online.agent import Agent, Frozen
from rltrace.online.loop import Loop
from rltrace.online.measures import Measure
from rltrace.online.policies import RandomPolicy

EVAL_STEPS = 10_000  # the time limit where there is none: a frozen policy may never finish


def frozen_loop(
    job: Job,
    population: Population,
    agent: Agent,
    greedy: bool,
    measures: Mapping[str, Measure] | None = None,
    **keys: Any,
) -> Loop:
    """Fresh episodes in the job's environment. `keys` change the job, and give the `episodes`."""
    assert isinstance(job.env, Environment)
    limit = job.env.spec().max_steps or EVAL_STEPS
    env = job.env.model_copy(update={"max_steps": limit}).batch(population, "eval")
    job = job.model_copy(update={"steps": None, **keys})
    return Loop("eval", job, population, env, Frozen(population, agent, greedy), measures or {})


@torch.no_grad()
def random_play(env: Environment, copies: int, steps: int) -> Iterator[Transition]:
    """A fixed sample of an environment under random actions, on the CPU."""
    population = Population(range(copies))
    batch = env.batch(population, "sample")
    policy = RandomPolicy(batch.spec, population)
    for _ in range(steps):
        batch.send(policy(batch.steps), torch.ones_like(batch.active))
        if batch.simulate:
            batch.simulate()
        yield batch.receive()


def finished(loop: Loop) -> Loop:
    loop.prepare()
    while loop.progress() < loop.total:
        loop.advance()
    return loop
