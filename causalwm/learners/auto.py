"""The pipeline's default: the learner that measured best on such data (docs/galileo.md)."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box

from causalwm.data import Random, Replay
from causalwm.learners.base import Context, Learner
from causalwm.learners.orthogonal import Orthogonal
from causalwm.learners.supervised import Ensemble, Supervised
from rltrace.core.job import Job
from rltrace.core.updates import Updates
from rltrace.envs.logged import Log, Source

EXPLAINED = 1 / 3  # of an action's variance, by a linear function of the state
MAX_PAIRS, MIN_ROWS = 12, 100  # of a state variable and an action; the cost grows as their cube
SAMPLE = 20_000


class Auto(Ensemble):
    """`Orthogonal` where the log's policy reacts to the state, and otherwise `Supervised`.

    The data sets of our own agents explore widely, and need no exact solution.
    """

    def resolve(self, job: Job, rows: int) -> Learner:
        assert isinstance(job.dataset, Source)
        if isinstance(job.dataset, Random | Replay):
            return Supervised(**dict(self), solve=False)
        if self.ensemble > 1 and rows >= MIN_ROWS and suits_orthogonal(job.dataset.read(job)):
            return Orthogonal(**{key: x for key, x in self if key != "elites"})
        return Supervised(**dict(self))

    def stages(self, context: Context) -> Sequence[Updates]:
        return self.resolve(context.job, len(context.log)).stages(context)


def suits_orthogonal(log: Log) -> bool:
    pairs = log.states.shape[1] * log.actions.shape[1]
    if pairs > MAX_PAIRS or not isinstance(log.action_space, Box):
        return False
    rows = np.random.default_rng(0).permutation(len(log))[:SAMPLE]
    s, a = (x[rows] - x[rows].mean(0, dtype=float) for x in (log.states, log.actions))
    s /= np.where(s.std(0) > 0, s.std(0), 1)
    return bool(((s @ np.linalg.lstsq(s, a)[0]).var(0) > EXPLAINED * a.var(0)).any())
