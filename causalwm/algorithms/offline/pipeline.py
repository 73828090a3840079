"""The offline pipeline's stages, and what can be done with their result."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from causalwm import discovery
from causalwm.answers.advisor import Advisor
from causalwm.answers.deciding import Deciding
from causalwm.answers.support import Support
from causalwm.answers.verdict import Verdict
from causalwm.data import Dataset, Drawn, Logged, Own, Shifted, Thornton
from causalwm.discovery.graph import true_mask
from causalwm.discovery.methods import Slot
from causalwm.discovery.stage import Discovery
from causalwm.envs import Allowance, Spurious, Task
from causalwm.evaluation.effects import Effects
from causalwm.evaluation.ranking import Ranking
from causalwm.evaluation.shift import Decorrelated, PolicyShift
from causalwm.evaluation.trials import Incentives, Uplift
from causalwm.learners.base import Context, Judge, Learner, Learning
from causalwm.models import Learned, MaskedDynamics, Scaled
from causalwm.policies import mopo
from causalwm.policies.actor import Player
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics
from rltrace.core.results import Results
from rltrace.core.updates import Updates
from rltrace.envs import Environment
from rltrace.envs.logged import Log, must_match
from rltrace.online import recording, video
from rltrace.online.playing import frozen_loop


class Pipeline(nn.Module):
    """The stages. Neither they nor the settings' ranking depend on real returns or effects."""

    def __init__(
        self, job: Job, data: Dataset, graph: Slot, model: Learner | None, policy: mopo.MOPO | None
    ) -> None:
        super().__init__()
        self.job, self.population = job, job.population()
        population, spec = self.population, data.spec(job)
        limit = job.env.spec().max_steps if isinstance(job.env, Environment) else None
        assert spec.max_steps  # the longest logged episode
        self.limit, self.spec, source = limit or spec.max_steps, spec, job.dataset
        if job.env is None:
            states, actions = (tuple(x or ()) for x in (data.state_names, data.action_names))
            self.spec = self.spec._replace(state_names=states, action_names=actions)
        own = (
            [source.draw(job, seed) for seed in population.seeds]
            if isinstance(source, Drawn)
            else []
        )
        logs = own or [data] * job.seeds
        users = isinstance(source, Own)
        self.discovery = Discovery(graph, logs, true_mask(spec), population, cautious=users)
        self.learning: nn.ModuleDict = nn.ModuleDict()
        self.ranked_by: str | None = None
        self.verdict: Verdict | None = None
        if model:
            scaled = Scaled(data, population, own, by_episode=users)
            context = Context(job, population, data, scaled, self.discovery.column_masks)
            self.new_support = partial(Support, model, context)
            if users:
                self.learning["support"] = support = self.new_support()
                self.verdict = Verdict(data, support, lambda: self._best(self.model_rank))
            self.learning.update({stage.name: stage for stage in model.stages(context)})
            *_, last = self.learning.values()
            assert isinstance(last, Learning)
            last.judges = self.judges = self._judges(len(data))
            self.model_rank = "prediction_error" if scaled.changes.any() else "reward_error"
            self.ranked_by = self.model_rank
        if policy:
            parts = policy, job, population, self.model, self.limit, self._play
            self.learning["policy"] = (
                Deciding(data, support, lambda: self._best("model_return"), *parts)
                if users
                else mopo.Planning(*parts)
            )
            self.ranked_by = "model_return"
        self.stages: list[Any] = [self.discovery, *self.learning.values()]
        self.compiled = any(stage.compiled for stage in self.stages)

    @property
    def graphs(self) -> list[discovery.Graph]:
        """One for each seed."""
        return self.discovery.graphs

    @property
    def model(self) -> MaskedDynamics:
        if "model" not in self.learning:
            raise UserError("run: it has no model, since algo.model was none.")
        stage = self.learning["model"]
        assert isinstance(stage, Learning)
        return stage.model

    def learned(self, member: int, noise: bool = True, limit: int | None = None) -> Learned:
        model = self.model.member(member)
        return Learned(model=model, task=self.spec, max_steps=limit or self.limit, noise=noise)

    def advisor(self, member: int) -> Advisor:
        """A run on a user's log has kept all that this needs. Any other works it out now."""
        if self.verdict and self.verdict.fits:
            return self.verdict.advisor(self.model, member)
        support = self.new_support()
        support.prepare()
        while support.progress() < support.total:
            support.advance()
        data = self.discovery.logs[member % self.job.seeds]
        return Advisor(data, self.model, support, member, None)

    def _best(self, metric: str) -> int:
        return Results(self.population, self.results(), metric).best_member()

    def player(self) -> Player:
        """The policies, in the data's units."""
        if "policy" not in self.learning:
            raise UserError(
                "run: it has no policy, since algo.policy was none or there was no reward. "
                "tracewm eval takes such a run as its model=FOLDER."
            )
        if not self.stages[-1].progress():
            raise UserError("run: its policy has not begun to learn. Resume it first.")
        return Player(self.population, self.stages[-1].sac.actor, self.model.data.states)

    def results(self) -> Metrics:
        metrics = {name: x for stage in self.stages[::-1] for name, x in stage.final.items()}
        steps = {"steps": self.stages[-1].count.cpu()} if self.job.steps else {}
        if self.ranked_by and self.ranked_by not in metrics:  # unfinished
            metrics[self.ranked_by] = self.population.zeros().cpu() + torch.nan
        return self._marked(metrics) | steps

    @torch.no_grad()
    def evaluate(self, episodes: int, greedy: bool = False, env: Any = None) -> Metrics:
        if env is None:
            self._must_play()
        else:
            must_match(self.spec, env.spec())
        return self._marked(self._play(episodes, greedy, env))

    def record(self, path: Path, member: int, greedy: bool = False) -> None:
        self._must_play()
        keys = {"episodes": 1, "compile": False}
        loop = frozen_loop(self.job, self.population, self.player(), greedy, None, **keys)
        loop.run_only(member)
        video.record(loop, member, path)

    def collect(self, steps: int, member: int, greedy: bool = False) -> Log:
        self._must_play()
        return recording.collect(self.job, self.population, self.player(), steps, member, greedy)

    def _must_play(self) -> None:
        if self.player() and self.job.env is None:
            raise UserError("run: it has no env to play in. tracewm eval can use a model=FOLDER.")

    def _play(self, episodes: int, greedy: bool = True, env: Any = None) -> Metrics:
        job = self.job.model_copy(update={"env": env or self.job.env})
        if job.env is None:
            return {}
        seeds = self.population.seeds * len(self.population.settings)
        return self.player().score(job, seeds, episodes, greedy)

    def _judges(self, rows: int) -> list[Judge]:
        """Those that the job's environment and data set allow."""
        env, source, judges = self.job.env, self.job.dataset, list[Judge]()
        if isinstance(env, Spurious):
            judges.append(Decorrelated(env, self.job))
        if isinstance(env, Task):
            judges.append(
                Effects(env, rows if isinstance(source, Logged) else None, self.population)
            )
        if isinstance(env, Allowance):
            judges.append(Uplift(env, self.population))
        if isinstance(source, Thornton):
            judges.append(Incentives(source, self.population))
        if isinstance(source, Shifted):
            judges += [PolicyShift(source, self.job), Ranking(source, self.job, self.learned)]
        return [*judges, self.verdict] if self.verdict else judges

    def _marked(self, metrics: Metrics) -> Metrics:
        """No score for a member that diverged."""
        lost = self.population.zeros(dtype=torch.bool).cpu()
        for stage in self.learning.values():
            assert isinstance(stage, Updates)
            lost |= stage.diverged().cpu()
        kept = self.discovery.final
        scores = {
            k: x if k in kept else x.cpu().where(~lost, torch.nan) for k, x in metrics.items()
        }
        return scores | {"diverged": lost.long()}
