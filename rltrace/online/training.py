"""An online agent as an algorithm for the runner."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics, Recipe, Stage
from rltrace.core.population import Population
from rltrace.core.settings import Fraction
from rltrace.envs import Environment, Tabular
from rltrace.envs.base import Spec
from rltrace.online import video
from rltrace.online.agent import Agent, Frozen
from rltrace.online.loop import Loop
from rltrace.online.measures import Measure, ReturnError, RMSError

DEFAULT_STEPS, EVAL_STEPS = 100_000, 10_000


class OnlineRecipe(Recipe):
    """The settings of an agent that learns while it acts."""

    gamma: Fraction | None = None

    @abstractmethod
    def agent(self, spec: Spec, population: Population) -> Agent: ...

    def suited_to(self, spec: Spec) -> Self:
        """These settings with every `None` filled in for a task; a `UserError` if none suit."""
        return self.filled(gamma=spec.gamma)

    def fitted_to(self, job: Job, spec: Spec) -> Self:
        """These settings with the keys of `from_budget` filled in."""
        return self

    def filled(self, **defaults: Any) -> Self:
        return self.model_copy(
            update={k: v for k, v in defaults.items() if getattr(self, k) is None}
        )

    def resolve(self, job: Job) -> Job:
        if not isinstance(job.env, Environment):
            raise UserError(f"env: expected an Environment, not {type(job.env).__name__}.")
        spec = job.env.spec()
        if job.steps is None and job.episodes is None:
            budget = {"episodes": spec.episodes} if spec.episodes else {"steps": DEFAULT_STEPS}
            job = job.model_copy(update=budget)
        return job.model_copy(update={"algo": self.suited_to(spec).fitted_to(job, spec)})

    def build(self, job: Job) -> "OnlineTraining":
        return OnlineTraining(job)


class OnlineTraining(nn.Module):
    """One stage: the agent's loop."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        assert isinstance(job.algo, OnlineRecipe)
        assert isinstance(job.env, Environment)
        self.job, self.population = job, job.population()
        self.spec = job.env.spec()
        agent = job.algo.agent(self.spec, self.population)
        self.loop = Loop("train", job, self.population, agent, self._measures(agent))
        self.compiled = self.loop.compiled

    def _measures(self, agent: Agent) -> dict[str, Measure]:
        """Against the true values where they are known, else against the returns that follow."""
        job, population = self.job, self.population
        assert isinstance(job.algo, OnlineRecipe)
        gamma, target = (
            population.number("algo.gamma", job.algo.gamma),
            getattr(job.algo, "target", None),
        )
        if agent.predicts and isinstance(job.env, Tabular):
            return {"rms_error": RMSError(job.env, gamma, target, agent)}
        if agent.predicts and target is None:
            return {"return_error": ReturnError(population, gamma, agent)}
        return {}

    @property
    def agent(self) -> Agent:
        return self.loop.agent

    @property
    def stages(self) -> Sequence[Stage]:
        return [self.loop]

    @torch.no_grad()
    def results(self) -> Metrics:
        scores = self.loop.scores
        metrics = {**scores.means(), "return": scores.final_return(self.loop.position())}
        if "rms_error" in metrics:
            metrics["last_rms_error"] = self.loop.measures["rms_error"]()
        metrics["start_value"] = self.agent.value(self.loop.first_obs)
        counts = {"steps": self.loop.env.steps, "episodes": scores.episodes}
        return self._marked(metrics, self.loop.diverged) | counts

    @torch.no_grad()
    def evaluate(self, episodes: int, greedy: bool = False) -> Metrics:
        loop = self._frozen_loop(greedy, episodes=episodes)
        loop.prepare()
        while loop.progress() < loop.total:
            loop.advance()
        return self._marked(loop.scores.means(), loop.diverged)

    def record(self, path: Path, member: int, greedy: bool = False) -> None:
        if self.loop.diverged[member]:
            raise UserError(f"member={member}: it diverged, so it has no policy to show.")
        loop = self._frozen_loop(greedy, episodes=1, compile=False)
        loop.diverged.fill_(True)[member] = False  # the others stand still
        video.record(loop, member, path)

    def _frozen_loop(self, greedy: bool, **keys: Any) -> Loop:
        limit = self.spec.max_steps or EVAL_STEPS  # a frozen policy may never finish
        env = self.job.env.model_copy(update={"max_steps": limit})
        job = self.job.model_copy(update={"env": env, "steps": None, **keys})
        agent = Frozen(self.population, self.agent, greedy)
        loop = Loop("eval", job, self.population, agent, self._measures(self.agent))
        loop.diverged.logical_or_(self.loop.diverged)
        loop.running.logical_and_(~loop.diverged)
        return loop

    def _marked(self, metrics: Metrics, diverged: Tensor) -> Metrics:
        """The headline first, and no number for a member that diverged."""
        names = [*self.loop.measures, self.spec.headline, *metrics]
        blanked = {name: torch.where(diverged, torch.nan, metrics[name]) for name in names}
        return {**blanked, "diverged": diverged.long()}
