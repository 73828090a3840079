"""A real randomised trial: cash incentives to collect an HIV test's result, in Malawi.

Thornton 2008, "The Demand for, and Impact of, Learning HIV Status", American Economic Review 98(5).
The rows come from the `causaldata` package.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np
import scipy  # its parts load on first use
from pydantic import Field

from causalwm.data.dataset import Dataset
from causalwm.data.sources import Drawn
from rltrace.core.errors import not_installed
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.core.settings import Count

STATES, ACTION, OUTCOME = ["distvct", "age", "hiv2004"], "tinc", "got"
HALF = 1412  # of the complete rows


class Thornton(Drawn):
    """Each seed sets half of the people aside as its `trial`, and picks `size` of the others.

    The chance of being picked is ∝ exp(−bias·(rank of incentive − rank of distance)²), with ranks
    from 0 to 1: as if larger incentives had gone to those who live far away.
    """

    size: Annotated[Count, Field(le=HALF)] = 600
    bias: Annotated[float, Field(ge=0)] = 20.0

    def read(self, job: Job) -> Dataset:
        return self.draw(job, 0)

    def draw(self, job: Job, seed: int) -> Dataset:
        rows, uniform = _shuffled(seed)
        rows, uniform = rows[:HALF], uniform[:HALF]
        gap = (scipy.stats.rankdata(rows[:, 3]) - scipy.stats.rankdata(rows[:, 0])) / HALF
        return _dataset(
            rows[np.argsort(self.bias * gap**2 + np.log(-np.log(uniform)))[: self.size]]
        )

    def trial(self, seed: int) -> Dataset:
        return _dataset(_shuffled(seed)[0][HALF:])


def _shuffled(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and a uniform number for each."""
    order, uniform = Population([seed]).uniform("thornton", 2, len(_rows()))[0].numpy()
    return _rows()[order.argsort(kind="stable")], uniform


def _dataset(rows: np.ndarray) -> Dataset:
    s, ends = rows[:, :3], np.ones(len(rows))
    names = ["distance", "age", "hiv"], ["incentive"]
    return Dataset(s, rows[:, 3], rows[:, 4], s, ends, 1 - ends, None, None, *names)


@cache
def _rows() -> np.ndarray:
    package = find_spec("causaldata")  # not imported, since that loads statsmodels
    if not (package and package.origin):
        raise not_installed("dataset=thornton", "causaldata")
    import pandas

    table = pandas.read_stata(Path(package.origin).parent / "thornton_hiv" / "thornton_hiv.dta")
    return table.dropna()[[*STATES, ACTION, OUTCOME]].to_numpy(float)
