"""The ways to get a graph, and `discover`, which prepares the rows and columns for them."""

import logging
from abc import abstractmethod
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import Field
from torch import Tensor

from causalwm.data.checks import table
from causalwm.discovery import doubts
from causalwm.discovery.columns import originals, plain, standardised, varying
from causalwm.discovery.graph import Graph, Tie
from causalwm.discovery.independence import TestName, causal_learn, p_matrix, threshold
from causalwm.discovery.kci import MAX_ROWS
from causalwm.discovery.lncm import edge_probabilities
from causalwm.discovery.refine import Search
from causalwm.discovery.regression import Regression
from rltrace.core.errors import UserError
from rltrace.core.settings import Count, Settings

log = logging.getLogger(__name__)

MIN_ROWS = 20
Rows = Annotated[Count, Field(ge=MIN_ROWS)]
TestRows = Annotated[Rows, Field(le=MAX_ROWS)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Sample(NamedTuple):
    """Shuffled rows, in float64, with no constant column and no input twice."""

    x: Tensor  # (n, D)
    y: Tensor  # (n, T)
    before: Tensor  # each target's value a step earlier
    states: int  # how many of the inputs; the others are actions


class Slot(Settings):
    """What `algo.graph` holds."""


class Dense(Slot):
    """Every input is a parent of every variable."""


class Oracle(Slot):
    """The environment's true graph, with a random share `extra` of the absent edges added."""

    extra: Annotated[float, Field(ge=0, le=1)] = 0.0

    def graph(self, truth: Tensor, seed: int) -> Graph:
        absent = np.random.default_rng(seed).permutation((~truth).flatten().nonzero()[:, 0].numpy())
        mask = truth.clone()
        mask.view(-1)[absent[: round(self.extra * len(absent))]] = True
        return Graph(mask)


class Method(Slot):
    """Finds a graph in at most `rows` transitions."""

    rows: Rows

    def check(self, rows: int) -> None:
        """Raise a `UserError` if it cannot run on so many transitions."""
        if rows < MIN_ROWS:
            raise UserError(
                f"Finding a graph takes {MIN_ROWS} rows or more, and there are {rows}. "
                "Add rows, or use algo.graph=none."
            )

    @abstractmethod
    def find(self, sample: Sample, chance: np.random.Generator) -> Graph: ...


class Independence(Method):
    """A conditional independence test for each input and target."""

    rows: TestRows = 1000
    test: TestName = "kci"
    condition: Literal["inputs", "everything"] = "inputs"
    threshold: Literal["bonferroni", "gap"] = "bonferroni"
    level: Annotated[float, Field(gt=0, lt=1)] = 0.05

    def check(self, rows: int) -> None:
        super().check(rows)
        if self.test.startswith("cl_"):
            causal_learn()

    def find(self, sample: Sample, chance: np.random.Generator) -> Graph:
        p = p_matrix(sample.x, sample.y, self.test, self.condition == "everything")
        return Graph(p <= threshold(p, self.threshold, self.level), p)


class Refined(Independence):
    """The tests on `test_rows` rows, then a search that learns from half of `rows` and is scored
    on the rest. A parent must lower the held-out squared error by about the share `cost`.

    An action that the state all but determines lowers that error little, whatever its effect. So it
    keeps its edges to every variable that changes, and so do the states that steer it.

    Past `widest` inputs all that would take hours, and the additive test alone is used.
    """

    rows: Rows = 5000
    test_rows: TestRows = 1000
    cost: Annotated[Size, Field(gt=0)] = 0.03
    widest: Count = 30

    def find(self, sample: Sample, chance: np.random.Generator) -> Graph:
        if sample.x.shape[1] > self.widest:
            log.info(f"Past {self.widest} inputs, edges are tested in an additive model alone.")
            return Independence(test="additive", level=self.level).find(sample, chance)
        n = self.test_rows
        fewer = Sample(sample.x[:n], sample.y[:n], sample.before[:n], sample.states)
        tested = super().find(fewer, chance)
        x, mask, ties = standardised(sample.x), torch.zeros_like(tested.mask), list[Tie]()
        cost = self.cost + 20 / len(x)  # few rows give noisy errors
        for j, (y, before) in enumerate(zip(sample.y.T, sample.before.T, strict=True)):
            spread = (y - before).std().clamp(1e-3 * y.std(), y.std())
            search = Search(Regression(x, (y - y.mean()) / spread, len(x) // 2, chance), cost)
            parents = search.run(set(tested.mask[:, j].nonzero()[:, 0].tolist()))
            mask[list(parents.best), j] = True
            ties += [Tie(j, other) for other in parents.ties]
        actions = range(sample.states, x.shape[1]) if sample.states else ()
        changes, found = (sample.y != sample.before).any(0), mask.clone()
        for i in actions:
            search = Search(Regression(x[:, : sample.states], x[:, i], len(x) // 2, chance), cost)
            if steering := search.steering():
                mask[[i, *steering]] |= changes
        return Graph(mask, tested.p_values, tuple(ties), assumed=mask & ~found)


class LNCM(Method):
    """Learned edge probabilities; those of ½ or more are edges."""

    rows: Rows = 5000
    steps: Count = 12_000
    lr: Size = 0.02
    sparsity: Size = 0.1

    def find(self, sample: Sample, chance: np.random.Generator) -> Graph:
        keys = self.steps, self.lr, self.sparsity, int(chance.integers(2**31))
        return Graph(edge_probabilities(sample.x, sample.y, *keys) >= 0.5)


def discover(
    states: ArrayLike,
    actions: ArrayLike,
    next_states: ArrayLike,
    method: Method | None = None,
    seed: int = 0,
    device: torch.device | str | None = None,
    cautious: bool = True,
) -> Graph:
    """The graph of these transitions, a row each, by `Refined()` or another method.

    A constant state has no edges. Of inputs that are copies of each other the first is used, and
    the others are ties. If `cautious`, an action loses an edge only where the rows could have shown
    it. The work is done on `device`, by default that of `states`; the result is on the CPU.
    """
    method = method or Refined()
    device = device or (states.device if isinstance(states, Tensor) else "cpu")
    s = table("states", plain(states))
    a, after = (
        table("actions", plain(actions), len(s)),
        table("next_states", plain(next_states), *s.shape),
    )
    method.check(len(s))
    graph = _found(s, a, after, method, seed, device)
    if not cautious:
        return graph
    every = len(s) // doubts.ROWS + 1
    return doubts.with_doubts(
        graph, *(torch.tensor(x[::every].astype(float), device=device) for x in (s, a, after))
    )


def _found(
    s: np.ndarray,
    a: np.ndarray,
    after: np.ndarray,
    method: Method,
    seed: int,
    device: torch.device | str,
) -> Graph:
    chance = np.random.default_rng(seed)
    rows = chance.choice(len(s), min(len(s), method.rows), replace=False)
    x, y = (
        torch.tensor(part.astype(np.float64), device=device)
        for part in (np.hstack([s[rows], a[rows]]), after[rows])
    )
    inputs, targets = (varying(part).nonzero()[:, 0].tolist() for part in (x, y))
    mask = torch.zeros(x.shape[1], y.shape[1], dtype=torch.bool, device="cpu")
    still = [j for j in targets if (s[:, j] == after[:, j]).all()]  # their own only parents
    mask[still, still], targets = True, [j for j in targets if j not in still]
    if not (inputs and targets):
        return Graph(mask, rows=len(rows))

    first = {i: inputs[k] for i, k in zip(inputs, originals(x[:, inputs]), strict=True)}
    inputs = [i for i in inputs if first[i] == i]
    sample = Sample(x[:, inputs], y[:, targets], x[:, targets], sum(i < s.shape[1] for i in inputs))
    found = method.find(sample, chance)
    cells, p_values, assumed = np.ix_(inputs, targets), None, torch.zeros_like(mask)
    mask[cells] = found.mask.cpu()
    if found.assumed is not None:
        assumed[cells] = found.assumed.cpu()
    if found.p_values is not None:
        p_values = torch.ones_like(mask, dtype=torch.float64)
        p_values[cells] = found.p_values.cpu()
    ties = [Tie(targets[j], tuple(inputs[k] for k in parents)) for j, parents in found.ties]
    for copy, original in first.items():
        for j in mask[original].nonzero()[:, 0].tolist() if copy != original else []:
            others = set(mask[:, j].nonzero()[:, 0].tolist()) - {original}
            ties.append(Tie(j, tuple(sorted({*others, copy}))))
    return Graph(mask, p_values, tuple(sorted(ties)), len(rows), assumed)
