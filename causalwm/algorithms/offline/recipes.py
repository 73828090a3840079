"""The pipeline's settings, and their presets."""

import logging
from typing import Any, ClassVar

from gymnasium.spaces import Discrete
from pydantic import InstanceOf
from torch import Tensor

from causalwm import discovery, learners
from causalwm.algorithms.offline.pipeline import Pipeline
from causalwm.data import Dataset, Logged, Own
from causalwm.discovery.graph import true_mask
from causalwm.discovery.methods import MIN_ROWS, Method, Slot
from causalwm.envs import Task
from causalwm.learners.base import Learner
from causalwm.policies import mopo
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Recipe
from rltrace.envs import Environment
from rltrace.envs.logged import Source

log = logging.getLogger(__name__)

DEFAULT_STEPS = 20_000
CONTINUOUS = "algo: a Gaussian model needs continuous states, and these are discrete. "


class Offline(Recipe):
    """Learns from `job.dataset` alone; `job.env`, if there is one, only scores the result.

    Without a `policy` or a `model`, it stops earlier. `job.steps` counts the policy's updates, or
    else GALILEO's. A task's data set is by default its own log.
    """

    peak: ClassVar = 8

    graph: InstanceOf[Slot]
    model: InstanceOf[Learner] | None = learners.Supervised()
    policy: InstanceOf[mopo.MOPO] | None = mopo.MOPO()

    def resolve(self, job: Job) -> Job:
        if job.dataset is None and isinstance(job.env, Task):
            job = job.model_copy(update={"dataset": Logged()})
        if not isinstance(job.dataset, Source):
            raise UserError(
                "dataset: this algorithm learns from a data set. Add env=car dataset=random "
                "(or medium, replay or expert), dataset=file, or a task with a log, as env=ball."
            )
        policy, own = self.policy if self.model else None, isinstance(job.dataset, Own)
        if isinstance(job.dataset, Own):
            job = job.model_copy(update={"dataset": (source := job.dataset.resolve(job))})
            if policy and source.read(job).reward_name is None:
                log.info("With no dataset.reward, there will be no policy.")
                policy, job = None, job.model_copy(update={"steps": None})
            assert isinstance(job.dataset, Own)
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
            self.graph.check(max(rows, MIN_ROWS * own))  # too few of one's own keep every edge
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

    def build(self, job: Job) -> Pipeline:
        assert isinstance(job.dataset, Source)
        return Pipeline(job, Dataset.of(job.dataset.read(job)), self.graph, self.model, self.policy)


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
