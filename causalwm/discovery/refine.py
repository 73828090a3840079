"""Refine a graph on held-out error. This is our extension of FOCUS.

Where dynamics are nearly deterministic, KCI keeps proxies, and more rows make it worse. So each
target's parents S are searched to minimise

    log(held-out mean absolute error²) + cost·|S|
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from causalwm.discovery.regression import Fit, Regression

LONG, SHORT = 60, 20  # evaluations of the evidence: from afar, and after one input has changed
NEAR = 0.5  # a gap in the error that a poor optimum could explain
TRIMS = 4  # rounds of leaving out outliers
EXACT = math.log(1e-3**2)  # below this, errors measure the regression and not the inputs
STEERED = math.log(0.1 * 2 / math.pi)  # a tenth of a Gaussian's variance


class Parents(NamedTuple):
    """The best set found, and others that fit as well."""

    best: tuple[int, ...]
    ties: list[tuple[int, ...]]


class Search:
    def __init__(self, regression: Regression, cost: float) -> None:
        self.regression, self.fit, self.cost = regression, regression.fit, cost
        self.everything = set(range(regression.x.shape[1]))

    def run(self, first: set[int]) -> Parents:
        """Descend from the set `first`, and from all inputs. Then try to do without each parent."""
        with threadpool_limits(1, "blas"):  # SciPy's idle threads would hold PyTorch's cores
            return self._run(first)

    def _run(self, first: set[int]) -> Parents:
        full = self.fit(self.everything, None, LONG)
        starts = [full] if first == self.everything else [self.fit(first, None, LONG), full]
        best = min(map(self.prune, starts), key=self.score)
        while True:
            best = self.grow(best)
            rivals = [rival for i in best.inputs if (rival := self.replace(i, best))]
            better = min(rivals, key=self.score, default=best)
            if self.score(better) > self.score(best) - self.cost:
                break
            best = better
        level = max(best.error + self.cost, EXACT)
        ties = {r.inputs for r in rivals if r.error < level and set(r.inputs) - set(best.inputs)}
        hidden = self.hidden(best, full)
        return Parents(_joined(best.inputs, hidden), sorted(_joined(t, hidden) for t in ties))

    def steering(self) -> tuple[int, ...]:
        """The parents of a standardised target, if they leave little of it unexplained."""
        with threadpool_limits(1, "blas"):
            full = self.fit(self.everything, None, LONG)
            return self.prune(full).inputs if full.error < STEERED else ()

    def hidden(self, best: Fit, full: Fit) -> set[int]:
        """Weak parents, whose effect was lost among a few large errors such as collisions."""
        rest = self.regression
        for _ in range(TRIMS):
            if (fewer := rest.without_outliers(full)) is None:
                break
            rest, full = fewer, fewer.fit(self.everything, None, LONG)
        if rest is self.regression:
            return set()
        found = Search(rest, self.cost).grow(rest.fit(best.inputs, None, LONG))
        return set(found.inputs) - set(best.inputs)

    def replace(self, parent: int, best: Fit) -> Fit | None:
        """The best set without `parent`, if other inputs make up for most of its loss."""
        loss = self.fit(set(best.inputs) - {parent}, best, SHORT).error - best.error
        rest = self.fit(self.everything - {parent}, None, SHORT)
        if rest.error > best.error + loss / 2:
            return None
        rival = self.prune(self.fit(rest.inputs, rest, LONG))
        if best.error < EXACT < rival.error:  # it may be exact too, and harder to fit
            rival = self.prune(self.fit(rival.inputs, None, 5 * LONG))
        return rival if rival.error < best.error + loss / 2 else None

    def score(self, fit: Fit) -> float:
        return fit.error + self.cost * len(fit.inputs)

    def prune(self, fit: Fit) -> Fit:
        """Drop inputs while that helps."""
        while fit.inputs:
            drops = sorted(
                (self.fit(set(fit.inputs) - {i}, fit, 0) for i in fit.inputs), key=self.score
            )
            if self.score(drops[0]) >= self.score(fit):
                fit = min(fit, self.fit(fit.inputs, fit, SHORT), key=self.score)
            smaller = next(
                (f for f in self.tuned(drops, fit) if self.score(f) < self.score(fit)), None
            )
            if smaller is None:
                break
            fit = smaller
        return fit

    def tuned(self, drops: list[Fit], fit: Fit) -> Iterator[Fit]:
        """Smaller fits, cheapest first: as they are, tuned a little, and the near misses afresh."""
        yield drops[0]
        near = []
        for drop in drops:
            yield (drop := self.fit(drop.inputs, drop, SHORT))
            near += [drop] if drop.error < fit.error + NEAR else []
        for drop in sorted(near, key=self.score)[:2]:
            yield self.fit(drop.inputs, drop, 2 * LONG)
            yield self.fit(drop.inputs, None, 2 * LONG)

    def grow(self, fit: Fit) -> Fit:
        """Add inputs while that helps more than tuning the present ones for as long."""
        while missing := self.everything - set(fit.inputs):
            adds = sorted((self.fit({*fit.inputs, i}, fit, 0) for i in missing), key=self.score)
            larger = min((self.fit(add.inputs, add, SHORT) for add in adds[:2]), key=self.score)
            if self.score(larger) > self.score(fit):
                break
            larger = self.prune(larger)
            if larger.inputs == fit.inputs:
                return larger
            fit = larger
        return fit


def _joined(inputs: tuple[int, ...], others: set[int]) -> tuple[int, ...]:
    return tuple(sorted({*inputs, *others}))
