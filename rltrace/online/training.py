"""An online agent as an algorithm for the runner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics, Stage
from rltrace.envs import Batch, Environment, Tabular
from rltrace.envs.logged import Log, Source, must_match
from rltrace.online import recording, video
from rltrace.online.agent import Agent
from rltrace.online.loop import Loop
from rltrace.online.measures import Measure, ReturnError, RMSError
from rltrace.online.playing import finished, frozen_loop


class OnlineTraining(nn.Module):
    """One stage: the agent's loop. `target` is the policy that it evaluates, if off-policy."""

    ranked_by: str | None = None

    def __init__(self, job: Job, env: Batch, agent: Agent, target: Sequence[float] | None) -> None:
        super().__init__()
        self.job, self.population, self.target = job, job.population(), target
        # From a log of unknown actions, it learns the values of a policy that it cannot play.
        self.plays = not isinstance(job.dataset, Source) or job.dataset.uniform
        self.loop = Loop("train", job, self.population, env, agent, self._measures(agent))
        self.compiled = self.loop.compiled

    def _measures(self, agent: Agent) -> dict[str, Measure]:
        """Against the true values where they are known, else against the returns that follow."""
        if agent.predicts and self.plays and isinstance(self.job.env, Tabular):
            return {"rms_error": RMSError(self.job.env, self.target, agent)}
        if agent.predicts and self.target is None:
            return {"return_error": ReturnError(self.population, agent)}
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
    def evaluate(self, episodes: int, greedy: bool = False, env: Any = None) -> Metrics:
        if env is not None:
            must_match(self.loop.env.spec, env.spec())
        loop = finished(self._frozen_loop(greedy, env, episodes=episodes))
        return self._marked(loop.scores.means(), loop.diverged)

    def record(self, path: Path, member: int, greedy: bool = False) -> None:
        loop = self._frozen_loop(greedy, episodes=1, compile=False)
        loop.run_only(member)
        video.record(loop, member, path)

    def collect(self, steps: int, member: int, greedy: bool = False) -> Log:
        self._must_play()
        return recording.collect(self.job, self.population, self.agent, steps, member, greedy)

    def _must_play(self) -> None:
        if not (self.plays and isinstance(self.job.env, Environment)):
            raise UserError("run: it learned a log's values, so it has no policy to play.")

    def _frozen_loop(self, greedy: bool, env: Environment | None = None, **keys: Any) -> Loop:
        self._must_play()
        job, measures = (
            self.job.model_copy(update={"env": env or self.job.env}),
            self._measures(self.agent),
        )
        loop = frozen_loop(job, self.population, self.agent, greedy, measures, **keys)
        loop.run_only(~self.loop.diverged)
        return loop

    def _marked(self, metrics: Metrics, diverged: Tensor) -> Metrics:
        """The headline first, and no number for a member that diverged."""
        names = [*self.loop.measures, self.loop.env.spec.headline, *metrics]
        blanked = {name: torch.where(diverged, torch.nan, metrics[name]) for name in names}
        return {**blanked, "diverged": diverged.long()}
