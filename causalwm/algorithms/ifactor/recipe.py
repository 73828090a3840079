"""The recipes, and how their settings meet a task."""

import math
from typing import ClassVar

import torch
from gymnasium.spaces import Box

from causalwm.algorithms.ifactor.keys import Keys, usual
from causalwm.algorithms.ifactor.training import Training
from causalwm.data.replay import row_bytes
from causalwm.models.rssm import WiringName
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Recipe
from rltrace.core.memory import must_fit
from rltrace.core.settings import Rate
from rltrace.envs import DMC, Environment
from rltrace.envs.base import Spec
from rltrace.envs.logged import Source

OFFLINE_STEPS = 5_000
SECONDS = 0.003  # an update counts for less than it takes, since this is slow to compile


class IFactor(Keys, Recipe):
    """Liu et al., NeurIPS 2023, arXiv:2306.06561.

    It learns while it acts in `job.env`, and `job.steps` counts the steps of all a member's copies,
    `warmup` included. With a `job.dataset` it never acts, and `job.steps` counts updates.
    """

    from_budget: ClassVar = ("warmup", "pretrain")

    def resolve(self, job: Job) -> Job:
        if job.episodes:
            raise UserError("episodes: this algorithm's budget is counted in steps.")
        if isinstance(job.env, DMC) and job.env.repeat is None and job.dataset is None:
            job = job.model_copy(update={"env": job.env.model_copy(update={"repeat": 2})})
        if isinstance(job.dataset, Source):
            job = job.model_copy(update={"dataset": (dataset := job.dataset.resolve(job))})
            spec = dataset.outline(job)[0]
        elif job.dataset is None and isinstance(job.env, Environment):
            spec = job.env.spec()
        else:
            raise job.no_task()
        if isinstance(spec.actions, Box) and not spec.actions.is_bounded():
            raise UserError("algo: its actions need a bounded range. Use algo=stream_ac.")

        values = usual(job.env, spec)
        full = values.pop("steps")
        full = OFFLINE_STEPS if job.dataset else full
        steps = job.steps or full
        for key in self.from_budget:  # a short run shortens its preparation in proportion
            values[key] = math.ceil(values.get(key, getattr(self, key)) * min(1, steps / full))
        algo = self.model_copy(update={k: x for k, x in values.items() if self._open(k)})
        if job.dataset is None:
            algo._check_online(job, spec, steps)
        return job.model_copy(update={"algo": algo, "steps": steps})

    def _open(self, key: str) -> bool:
        """Whether neither the user nor a preset has chosen the key."""
        return not self.given(key) and getattr(self, key) == Keys.model_fields[key].default

    def _check_online(self, job: Job, spec: Spec, steps: int) -> None:
        if self.warmup >= steps:
            raise UserError(f"steps={steps}: expected more than algo.warmup={self.warmup}.")
        members = job.population().size
        size = members * self.buffer * row_bytes(spec, getattr(torch, job.dtype))
        what = f"algo.buffer={self.buffer}: the replay" + f" of {members} members" * (members > 1)
        must_fit(size, job.device, what, "Lower algo.buffer" + " or seeds" * (job.seeds > 1) + ".")

    def build(self, job: Job) -> Training:
        """Both stages use the model's compiled step, so they decide together."""
        steps = job.steps or 0
        updates = steps if job.dataset else (steps - self.warmup) // self.envs * self.updates
        work = job.population().size * (self.restarts * self.pretrain + 2 * updates)
        return Training(self, job.model_copy(update={"compile": job.decided(work * SECONDS)}))


class IFactorNoMI(IFactor):
    """The four blocks, without the mutual-information terms."""

    mi_reward: Rate = 0.0
    mi_action: Rate = 0.0


class Denoised(IFactor):
    """Wired as Denoised MDPs are (Wang et al. 2022, arXiv:2206.15477): blocks 1 and 2 are
    independent processes, and the actor sees only block 1.
    """

    wiring: WiringName = "denoised"
    mi_reward: Rate = 0.0
    mi_action: Rate = 0.0


class Dreamer(IFactor):
    """One block as large as the four together, which every head reads. Its KL weight is `beta1`."""

    wiring: WiringName = "single"
