"""Where a run's data set comes from."""

import hashlib
from pathlib import Path
from typing import ClassVar, Self

import torch

from causalwm.data.dataset import Dataset
from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.core.settings import Count, Whole
from rltrace.envs.base import Environment, Spec
from rltrace.envs.logged import Source
from rltrace.online.policies import RandomAgent
from rltrace.online.recording import collect


class File(Source):
    """A saved `Dataset`. A run notes the file's `sha256`, and refuses any other contents."""

    path: str
    sha256: str | None = None

    def resolve(self) -> Self:
        path = Path(self.path).expanduser().absolute()
        if not path.is_file():
            raise UserError(f"dataset.path={self.path}: no such file.")
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if self.sha256 not in (None, found):
            raise UserError(f"dataset.path={self.path}: the file has changed since the run began.")
        return self.model_copy(update={"path": str(path), "sha256": found})

    def read(self, job: Job) -> Dataset:
        return Dataset.load(self.path)


class Random(Source):
    """`size` steps of uniformly random actions in the job's environment."""

    size: Count = 10_000
    seed: Whole = 0
    uniform: ClassVar = True

    def outline(self, job: Job) -> tuple[Spec, int]:
        if not isinstance(job.env, Environment):
            raise UserError("env: dataset=random needs an environment to act in. Add env=NAME.")
        return job.env.spec()._replace(episodes=None), self.size

    def read(self, job: Job) -> Dataset:
        population = Population([self.seed], dtype=getattr(torch, job.dtype))
        agent = RandomAgent(self.outline(job)[0], population)
        job = job.model_copy(update={"compile": "auto"})  # so that a resumed run has the same rows
        return Dataset(**vars(collect(job, population, agent, self.size)))
