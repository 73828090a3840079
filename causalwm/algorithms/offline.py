"""The offline pipeline: a graph, a model under its mask, and a policy inside that model."""

from pathlib import Path
from typing import Any

import torch
from gymnasium.spaces import Discrete
from pydantic import InstanceOf
from torch import Tensor, nn

from causalwm import discovery, learners
from causalwm.data import Dataset, Drawn, Logged, Shifted, Thornton
from causalwm.discovery.graph import true_mask
from causalwm.discovery.methods import Method, Slot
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
from rltrace.core.job import Job, Metrics, Recipe
from rltrace.core.runner import Run
from rltrace.core.updates import Updates
from rltrace.envs import Environment
from rltrace.envs.logged import Log, Source, must_match
from rltrace.online import recording, video
from rltrace.online.playing import frozen_loop

DEFAULT_STEPS = 20_000
CONTINUOUS = "algo: a Gaussian model needs continuous states, and these are discrete. "


class Offline(Recipe):
    """Learns from `job.dataset` alone; `job.env`, if there is one, only scores the result.

    Without a `policy` or a `model`, it stops earlier. `job.steps` counts the policy's updates, or
    else GALILEO's. A task's data set is by default its own log.
    """

    graph: InstanceOf[Slot]
    model: InstanceOf[Learner] | None = learners.Supervised()
    policy: InstanceOf[mopo.MOPO] | None = mopo.MOPO()

    def resolve(self, job: Job) -> Job:
        if job.dataset is None and isinstance(job.env, Task):
            job = job.model_copy(update={"dataset": Logged()})
        if not isinstance(job.dataset, Source):
            raise UserError(
                "dataset: this algorithm learns from a data set. Add dataset=random, medium, "
                "replay, expert or file, or choose a task with a log, such as env=ball."
            )
        policy = self.policy if self.model else None
        usual = DEFAULT_STEPS if policy else self.model.extends() if self.model else None
        if job.episodes or (job.steps and not usual):
            key = "episodes" if job.episodes else "steps"
            raise UserError(
                f"{key}: steps counts the policy's updates, algo.model.steps the model's."
            )
        if isinstance(job.env, Environment):  # before any data are made
            self._check(job.env.spec().observations, true_mask(job.env.spec()))
        job = job.model_copy(update={"dataset": (dataset := job.dataset.resolve(job))})
        spec, rows = dataset.outline(job)
        self._check(spec.observations, true_mask(spec))
        if isinstance(self.graph, Method):
            self.graph.check(rows)
        if rows < 2:
            raise UserError("dataset: a model takes 2 rows or more, since some are held out.")
        if policy and policy.gamma is None:
            policy = policy.model_copy(update={"gamma": spec.gamma})
        model = self.model.resolve(job, rows) if self.model else None
        algo = self.model_copy(update={"model": model, "policy": policy})
        return job.model_copy(update={"algo": algo, "steps": job.steps or usual})

    def _check(self, states: Any, truth: Tensor | None) -> None:
        if isinstance(states, Discrete):
            raise UserError(CONTINUOUS + "Choose another env, such as env=car.")
        if isinstance(self.graph, discovery.Oracle) and truth is None:
            raise UserError(
                "algo.graph=oracle: it needs an env with a known graph, such as env=car."
            )

    def build(self, job: Job) -> "Pipeline":
        assert isinstance(job.dataset, Source)
        return Pipeline(self, job, Dataset.of(job.dataset.read(job)))


class FOCUS(Offline):
    """Zhu et al., arXiv:2206.01474, with its graph refined on held-out error."""

    graph: InstanceOf[Slot] = discovery.Refined()


class MOPO(Offline):
    """The same networks and policy learner, with no mask."""

    graph: InstanceOf[Slot] = discovery.Dense()


class LNCM(Offline):
    """The same, under the graph of learned edge probabilities."""

    graph: InstanceOf[Slot] = discovery.LNCM()


class GALILEO(Offline):
    """Chen et al., arXiv:2206.04890: a model alone, with no mask."""

    graph: InstanceOf[Slot] = discovery.Dense()
    model: InstanceOf[Learner] | None = learners.GALILEO()
    policy: InstanceOf[mopo.MOPO] | None = None


class Pipeline(nn.Module):
    """The stages. Neither they nor the settings' ranking depend on real returns or effects."""

    def __init__(self, recipe: Offline, job: Job, data: Dataset) -> None:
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
        self.discovery = Discovery(recipe.graph, logs, true_mask(spec), population)
        self.learning: nn.ModuleDict = nn.ModuleDict()
        self.ranked_by: str | None = None
        if recipe.model:
            scaled = Scaled(data, population, own)
            context = Context(job, population, data, scaled, self.discovery.masks)
            self.learning.update({stage.name: stage for stage in recipe.model.stages(context)})
            *_, last = self.learning.values()
            assert isinstance(last, Learning)
            last.judges = self.judges = self._judges(len(data))
            self.ranked_by = "prediction_error" if scaled.changes.any() else "reward_error"
        if recipe.policy:
            parts = self.model, self.limit, self._play
            self.learning["policy"] = mopo.Planning(recipe.policy, job, population, *parts)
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

    def learned(self, member: int, noise: bool = True) -> Learned:
        model = self.model.member(member)
        return Learned(model=model, task=self.spec, max_steps=self.limit, noise=noise)

    def player(self) -> Player:
        """The policies, in the data's units."""
        if "policy" not in self.learning:
            raise UserError(
                "run: it has no policy, since algo.policy was none. "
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
        return judges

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


def learned(run: Run, member: int | None = None, noise: bool = True) -> Learned:
    """A run's model as an environment; by default that of the best setting's first seed."""
    pipeline = run.algorithm
    if not (isinstance(pipeline, Pipeline) and "model" in pipeline.learning):
        raise UserError(f"model={run.folder.path}: this run learns no model. algo=galileo does.")
    if any(stage.progress() < stage.total for stage in pipeline.stages if stage.name == "model"):
        raise UserError(f"model={run.folder.path}: its model is unfinished. Resume it first.")
    return pipeline.learned(run.member(member, "model_member"), noise)
