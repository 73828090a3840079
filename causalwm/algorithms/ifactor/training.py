"""IFactor as an algorithm for the runner."""

import math
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from causalwm.algorithms.ifactor.keys import Keys
from causalwm.algorithms.ifactor.stages import Offline, Online, Restarts
from causalwm.data.replay import Reader, SequenceReplay, rows_of
from causalwm.envs import Factored
from causalwm.evaluation import identification, pictures
from causalwm.learners.latent import AHEAD, Fitting
from causalwm.models.world import WorldModel
from causalwm.policies.actor import COPIES
from causalwm.policies.latent import Behaviour
from causalwm.policies.pilot import Explorer, Pilot
from rltrace.core.errors import UserError
from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population
from rltrace.core.results import Results
from rltrace.core.tables import write_csv
from rltrace.envs import DMC, Environment
from rltrace.envs.logged import Log, Source, must_match
from rltrace.online import recording, video
from rltrace.online.loop import Loop
from rltrace.online.playing import finished, frozen_loop

CANDIDATES = 16  # sequences, of which the figures show one


class Training(nn.Module):
    """The stages, and the scores of what they learned. An environment's hidden state is read only
    by `scores`.
    """

    def __init__(self, keys: Keys, job: Job) -> None:
        super().__init__()
        self.job, self.keys, self.population = job, keys, job.population()
        self.found: Metrics = {}  # the matrices of R²
        self.agent = (
            self._offline(job.dataset) if isinstance(job.dataset, Source) else self._online()
        )
        self.stages = [self.restarts, self.agent]
        self.compiled = self.restarts.compiled or self.agent.compiled
        self.ranked_by = "held_out_loss" if job.dataset else None

    def _offline(self, source: Source) -> Offline:
        log, population = source.read(self.job), self.population
        self.spec, lane = (
            log.spec(self.job),
            Population([0], None, population.device, population.dtype),
        )
        replay = SequenceReplay(self.spec, lane, rows_of(log))
        replay.fill(log)
        parts = self._learners(replay, population.zeros(dtype=torch.long), 1)
        return Offline(self.job, self.job.steps or 1, self.restarts, *parts, self)

    def _online(self) -> Online:
        job, keys, copies = self.job, self.keys, self.population.copies(self.keys.envs)
        assert isinstance(job.env, Environment)
        env = job.env.batch(copies)
        self.spec = env.spec
        replay = SequenceReplay(env.spec, copies, math.ceil(keys.buffer / keys.envs))
        origin = torch.arange(0, copies.size, keys.envs, device=copies.device)
        fitting, behaviour = self._learners(replay, origin, keys.envs)
        explore = copies.number("algo.explore", keys.explore)
        explorer = Explorer(behaviour, env.spec, copies, replay, explore)
        endless = job.uncompiled().model_copy(update={"steps": 2**31})
        loop = Loop("act", endless, copies, env, explorer, {})
        stage = Online(job, keys, explorer, loop, self.restarts, fitting, behaviour, self)
        self.restarts.gather = stage.warm_up
        return stage

    def _learners(
        self, replay: SequenceReplay, origin: Tensor, lanes: int
    ) -> tuple[Fitting, Behaviour]:
        """Make the first stage, and the parts of the second."""
        keys, shape = self.keys, (self.keys.batch, self.keys.length, AHEAD)

        def fitting(restarts: int, holds_out: bool) -> Fitting:
            members, first = self.population.copies(restarts), origin.repeat_interleave(restarts)
            reader = Reader(replay, members, first, lanes, shape, keys.context, holds_out)
            return Fitting(keys, self.spec, members, reader)

        self.restarts, chosen = (
            Restarts(keys, self.job, fitting(keys.restarts, True)),
            fitting(1, False),
        )
        return chosen, Behaviour(keys, self.spec, self.population, chosen.world)

    @property
    def world(self) -> WorldModel:
        return self.agent.fitting.world

    def scores(self) -> Metrics:
        scores = self._play(self.keys.eval_episodes, False) if self.job.env else {}
        if isinstance(self.job.env, Factored):
            found = identification.identify(self.world, self.job.env, self.population)
            self.found = {name: x.cpu() for name, x in found.items()}
            scores |= identification.summary(self.found)
        return scores | {
            "model_value": self.agent.averages[:, self.agent.watched.index("behaviour/value")]
        }

    def results(self) -> Metrics:
        unknown = self.population.zeros() + torch.nan
        metrics = self.agent.final | {"held_out_loss": unknown} | self.restarts.final
        first = self.spec.headline if self.job.env else "held_out_loss"
        ordered = sorted(metrics.items(), key=lambda item: item[0] != first)
        counts = {"steps": torch.full_like(self.agent.count, self.agent.progress(), device="cpu")}
        if isinstance(self.job.env, DMC) and not self.job.dataset:
            counts["frames"] = counts["steps"] * self.job.env.frames
        return self._marked(dict(ordered)) | counts

    def preview(self) -> dict[str, Figure]:
        return self._pictures((self.agent if self.agent.count[0] else self.restarts).fitting, 0)

    def report(self, folder: Path) -> dict[str, Figure]:
        """The figures are of the best setting's first seed."""
        ranking = Results(self.population, self.results(), self.ranked_by).ranking()
        drawn = self._pictures(self.agent.fitting, member := int(ranking[0]) * self.job.seeds)
        if self.found:
            write_csv(folder / "block_r2.csv", identification.rows(self.found, self.population))
            drawn["block_r2"] = pictures.matrices(self.found, member)
        return drawn

    def _pictures(self, fitting: Fitting, member: int) -> dict[str, Figure]:
        window = fitting.reader.spread(CANDIDATES, True, pictures.LENGTH)
        return pictures.sequences(fitting.world, window, member)

    @torch.no_grad()
    def evaluate(self, episodes: int, greedy: bool = False, env: Any = None) -> Metrics:
        self._must_play(env)
        if env is not None:
            must_match(self.spec, env.spec())
        return self._marked(self._play(episodes, greedy, env))

    def record(self, path: Path, member: int, greedy: bool = False) -> None:
        self._must_play()
        loop = self._loop(self.job, self.population, greedy, 1)
        loop.run_only(member)
        video.record(loop, member, path)

    def collect(self, steps: int, member: int, greedy: bool = False) -> Log:
        self._must_play()
        pilot = Pilot(self.agent.behaviour, self.spec, self.population)
        job = self.job.uncompiled()
        return recording.collect(job, self.population, pilot, steps, member, greedy)

    def _must_play(self, env: Any = None) -> None:
        if not self.agent.count[0]:
            raise UserError("run: its policy has not begun to learn. Resume it first.")
        if self.job.env is None and env is None:
            raise UserError("run: it has no env to play in. tracewm eval can use a model=FOLDER.")

    def _play(self, episodes: int, greedy: bool, env: Any = None) -> Metrics:
        copies, job = (
            math.gcd(episodes, COPIES),
            self.job.model_copy(update={"env": env or self.job.env}),
        )
        loop = finished(self._loop(job, self.population.copies(copies), greedy, episodes // copies))
        return {name: x.view(-1, copies).mean(1) for name, x in loop.scores.means().items()}

    def _loop(self, job: Job, copies: Population, greedy: bool, episodes: int) -> Loop:
        pilot = Pilot(self.agent.behaviour, self.spec, copies)
        return frozen_loop(job.uncompiled(), copies, pilot, greedy, episodes=episodes)

    def _marked(self, metrics: Metrics) -> Metrics:
        """No score for a member that diverged."""
        lost = self.agent.diverged().cpu()
        scores = {name: x.cpu().where(~lost, torch.nan) for name, x in metrics.items()}
        return scores | {"diverged": lost.long()}

    def get_extra_state(self) -> Metrics:
        return self.found

    def set_extra_state(self, state: Metrics) -> None:
        self.found = state
