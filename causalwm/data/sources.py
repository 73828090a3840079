"""Data sets that a policy makes by acting in the job's environment."""

import shutil
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, Self

from causalwm.data import behaviour
from causalwm.data.cache import cached, digest
from causalwm.data.dataset import Dataset
from causalwm.envs import Task
from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.core.job import Job
from rltrace.core.settings import Count, Whole
from rltrace.envs.base import Environment, Spec
from rltrace.envs.logged import Log, Source


class Drawn(Source):
    """Gives each of a run's seeds rows of its own, so that their spread includes the data's."""

    @abstractmethod
    def draw(self, job: Job, seed: int) -> Dataset: ...


class Generated(Source):
    """Made on first use, and cached by its recipe. Resolving fills in `path` and `sha256`."""

    seed: Whole = 0
    path: str | None = None
    sha256: str | None = None

    @abstractmethod
    def make(self, job: Job) -> Log: ...

    def resolve(self, job: Job) -> Self:
        if not isinstance(job.env, Environment):
            raise UserError("env: this data set needs an environment to act in. Add env=NAME.")
        name, recipe = type(self).__name__.lower(), self.model_dump(exclude={"path", "sha256"})
        path = self.path or cached(
            f"{name}.npz", job, recipe, lambda path: Dataset.of(self.make(job)).save(path)
        )
        if not (path := Path(path).absolute()).is_file():
            raise UserError(f"dataset.path={path}: no such file.")
        if self.sha256 not in (None, found := digest(path)):
            raise UserError(f"dataset.path={path}: the file has changed since the run began.")
        return self.model_copy(update={"path": str(path), "sha256": found})

    def read(self, job: Job) -> Dataset:
        return Dataset.load(self.path or self.resolve(job).path or "")

    def kept_at(self, path: Path) -> Self:
        return self.model_copy(update={"path": str(path)})

    def keep(self, path: Path) -> None:
        if self.path and not path.exists():
            with replacing(path) as draft:
                shutil.copyfile(self.path, draft)


class Random(Generated):
    """`size` steps of uniformly random actions."""

    size: Count = 10_000
    uniform: ClassVar = True

    def outline(self, job: Job) -> tuple[Spec, int]:
        assert isinstance(job.env, Environment)
        return job.env.spec()._replace(episodes=None), self.size

    def make(self, job: Job) -> Log:
        return behaviour.random(job, self.seed, self.size)


class Logged(Generated, Drawn):
    """`size` steps of a task's own logging policy; by default its usual number."""

    size: Count | None = None

    def resolve(self, job: Job) -> Self:
        if not isinstance(job.env, Task):
            raise UserError(
                "dataset=logged: it needs an env with a logging policy, such as env=ball."
            )
        return Generated.resolve(self.model_copy(update={"size": self.size or job.env.rows}), job)

    def make(self, job: Job) -> Log:
        return self._log(job, "logged", self.seed)

    def draw(self, job: Job, seed: int) -> Dataset:
        return Dataset.of(self._log(job, f"logged {self.seed}", seed))

    def _log(self, job: Job, purpose: str, seed: int) -> Log:
        assert isinstance(job.env, Task)
        return job.env.log(purpose, seed, self.size or job.env.rows)


class Replay(Generated):
    """All the steps of a soft actor-critic, of `train_steps` in all, until it was medium."""

    train_steps: Count = 30_000

    def make(self, job: Job) -> Log:
        return behaviour.Teacher(job, self.seed, self.train_steps).replay()


class Medium(Replay):
    """`size` steps of that agent when it was halfway from a random return to its expert one."""

    size: Count = 10_000

    def make(self, job: Job) -> Log:
        return behaviour.Teacher(job, self.seed, self.train_steps).play("medium", self.size)


class Expert(Medium):
    """`size` steps of that agent at the end."""

    def make(self, job: Job) -> Log:
        return behaviour.Teacher(job, self.seed, self.train_steps).play("expert", self.size)
