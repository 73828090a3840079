"""The policies that make the standard data sets. They run on the CPU, whatever the job's device."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from causalwm.data.cache import cached
from causalwm.policies.online import SAC, Learner
from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.core.progress import Progress
from rltrace.envs import Environment
from rltrace.envs.logged import Log
from rltrace.online.loop import Loop
from rltrace.online.playing import finished, frozen_loop
from rltrace.online.policies import RandomAgent
from rltrace.online.recording import as_log, collect

log = logging.getLogger(__name__)

SNAPSHOTS, EPISODES = 128, 10  # policies kept along the training, and episodes to score one
GROUP = 8  # snapshots scored together


def _alone(job: Job, seed: int) -> tuple[Job, Population, Environment]:
    """A job in which nothing but the environment and the precision is the user's."""
    assert isinstance(job.env, Environment)
    plain = Job(algo=job.algo, env=job.env, dtype=job.dtype, device="cpu")
    return plain, Population([seed], dtype=getattr(torch, job.dtype)), job.env


def random(job: Job, seed: int, size: int) -> Log:
    job, population, env = _alone(job, seed)
    return collect(job, population, RandomAgent(env.spec(), population), size)


class Teacher:
    """One training of soft actor-critic, cached, which the three data sets share."""

    def __init__(self, job: Job, seed: int, steps: int) -> None:
        (self.job, self.population, self.env), self.steps = _alone(job, seed), steps
        self.spec = self.env.spec()
        recipe = SAC(gamma=self.spec.gamma, buffer=steps, warmup=min(SAC().warmup, steps // 2))
        self.agent = Learner(recipe, self.spec, self.population)
        path = cached(
            "teacher.pt", job, {"seed": seed, "steps": steps, **dict(recipe)}, self._train
        )
        self.saved = torch.load(path, weights_only=True)

    def play(self, which: Literal["medium", "expert"], size: int) -> Log:
        player = self.agent.player.with_weights(self.population, self.saved[which])
        return collect(self.job, self.population, player, size)

    def replay(self) -> Log:
        return as_log(self.spec, self.saved["replay"])

    def _train(self, path: Path) -> None:
        job, batch = (
            self.job.model_copy(update={"steps": self.steps}),
            self.env.batch(self.population),
        )
        loop, kept = Loop("behaviour", job, self.population, batch, self.agent, {}), {}
        loop.prepare()
        with closing(Progress(loop)) as progress:
            while loop.progress() < loop.total:
                loop.advance()
                progress.show(loop.progress())
                done, weights = int(batch.steps), self.agent.sac.actor.weights.detach().clone()
                kept[(done - 1) * SNAPSHOTS // self.steps] = done, weights
        if loop.diverged:
            raise UserError("dataset: its soft actor-critic diverged. Check the env's rewards.")
        steps, snapshots = zip(*kept.values(), strict=True)
        random = frozen_loop(
            job, self.population, RandomAgent(self.spec, self.population), False, episodes=EPISODES
        )
        low, late = (
            finished(random).scores.means()["return"].item(),
            self._score(snapshots[-GROUP:]),
        )
        halfway, scores = (low + max(late)) / 2, list[float]()
        while len(scores) < len(snapshots) and max(scores, default=low - 1) < halfway:
            scores += self._score(snapshots[len(scores) : len(scores) + GROUP])
        crossed = next((i for i, score in enumerate(scores) if score >= halfway), len(scores) - 1)
        medium = min(range(crossed + 1), key=lambda i: abs(scores[i] - halfway))
        log.info(
            f"Returns: random {low:.4g}, medium {scores[medium]:.4g} after {steps[medium]:,} "
            f"steps, expert {max(late):.4g}. A larger dataset.train_steps may give a better expert."
        )
        saved = {
            "snapshots": torch.cat(snapshots),
            "medium": snapshots[medium],
            "expert": snapshots[-GROUP:][late.index(max(late))],
            "replay": [x[0] for x in self.agent.ring.rows(torch.arange(steps[medium])[None])],
        }
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save(saved, file)

    def _score(self, snapshots: tuple[Tensor, ...]) -> list[float]:
        population = Population(self.population.seeds * len(snapshots), dtype=self.population.dtype)
        player = self.agent.player.with_weights(population, torch.cat(snapshots))
        return player.score(self.job, population.seeds, EPISODES, False)["return"].tolist()
