"""The settings of an agent that learns step by step, and how they meet a task."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self

from gymnasium.spaces import Discrete
from pydantic import Field

from rltrace.core.errors import UserError
from rltrace.core.job import Job, Recipe
from rltrace.core.population import Population
from rltrace.core.settings import Fraction
from rltrace.envs.base import Batch, Environment, Spec
from rltrace.envs.logged import LogBatch, Source
from rltrace.online.agent import Agent
from rltrace.online.training import OnlineTraining

DEFAULT_STEPS = 100_000


class OnlineRecipe(Recipe):
    """It learns while it acts in `job.env`; or, if it only predicts, from `job.dataset`."""

    peak: ClassVar = 3

    gamma: Fraction | None = None

    @abstractmethod
    def agent(self, spec: Spec, population: Population) -> Agent: ...

    def predicts(self) -> bool:
        """Whether it learns the values of a fixed policy."""
        return False

    def target_policy(self) -> tuple[float, ...] | None:
        """That policy, if it is not the one that acts."""
        return None

    def suited_to(self, spec: Spec) -> Self:
        """These settings with every `None` filled in for a task; a `UserError` if none suit."""
        return self.filled(gamma=spec.gamma)

    def fitted_to(self, job: Job) -> Self:
        """These settings with the keys of `from_budget` filled in."""
        return self

    def filled(self, **defaults: Any) -> Self:
        return self.model_copy(
            update={k: v for k, v in defaults.items() if getattr(self, k) is None}
        )

    def resolve(self, job: Job) -> Job:
        if isinstance(job.dataset, Source):
            if not self.predicts():
                raise UserError(
                    "dataset: this algorithm must act to learn. Leave out dataset, or use a "
                    "prediction method such as algo=td_lambda or algo=stream_td."
                )
            job = job.model_copy(update={"dataset": (dataset := job.dataset.resolve(job))})
            spec, steps = dataset.outline(job)  # by default, one pass
        elif job.dataset is None and isinstance(job.env, Environment):
            spec, steps = job.env.spec(), DEFAULT_STEPS
        else:
            raise job.no_task()
        if job.steps is None and job.episodes is None:
            budget = {"episodes": spec.episodes} if spec.episodes else {"steps": steps}
            job = job.model_copy(update=budget)
        algo = self.suited_to(spec).fitted_to(job)
        if algo.target_policy() and isinstance(job.dataset, Source) and not job.dataset.uniform:
            raise UserError(
                "algo.target: importance ratios need the logged actions' probabilities, which "
                "only dataset=random has. Leave it out to learn the logged policy's values."
            )
        return job.model_copy(update={"algo": algo})

    def build(self, job: Job) -> OnlineTraining:
        population = job.population()
        if isinstance(job.dataset, Source):
            env: Batch = LogBatch(job.dataset.read(job), job, population)
        else:
            assert isinstance(job.env, Environment)
            env = job.env.batch(population)
        return OnlineTraining(job, env, self.agent(env.spec, population), self.target_policy())


class OffPolicy(OnlineRecipe):
    """Prediction for the policy `target`, a probability for each action, while acting at random."""

    target: tuple[Annotated[float, Field(ge=0)], ...] | None = None

    def predicts(self) -> bool:
        return True

    def target_policy(self) -> tuple[float, ...] | None:
        return self.target

    def suited_to(self, spec: Spec) -> Self:
        if self.target is not None:
            if not isinstance(spec.actions, Discrete):
                raise UserError("algo.target: a target policy needs discrete actions.")
            total = sum(self.target)
            if len(self.target) != spec.actions.n or not math.isclose(total, 1, abs_tol=1e-6):
                raise UserError(
                    f"algo.target={list(self.target)}: expected {spec.actions.n} probabilities, "
                    "one for each action, that sum to 1."
                )
        return super().suited_to(spec).filled(target=spec.target)
