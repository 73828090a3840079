"""Means and interquartile means, with percentile bootstrap intervals (Agarwal et al. 2021,
arXiv:2108.13264).

A resample is a row of counts, one for each score. Both statistics are then weighted sums of the
sorted scores, so all resamples of all settings are one matrix product.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

RESAMPLES, FEWEST = 2000, 200
ROOM = 2 * 10**7  # numbers in one array, for which a very large sample gets fewer resamples
MEAN, IQM = 0.0, 0.25  # the share that is cut from each end


def estimate(scores: np.ndarray, cut: float) -> np.ndarray:
    """The trimmed mean of each row, and its 95% interval. (G, n) → (G, 3)."""
    return _interval(np.sort(scores, 1), _weights(_counts(scores.shape[1]), cut))


def stratified(tasks: Sequence[np.ndarray], cut: float) -> np.ndarray:
    """The same for the tasks' scores pooled, each task resampled by itself. (3,)."""
    scores = np.concatenate(tasks)
    parts = [_counts(len(x), i) for i, x in enumerate(tasks)]
    counts = np.hstack([x[: min(map(len, parts))] for x in parts])
    order = scores.argsort()
    return _interval(scores[None, order], _weights(counts[:, order], cut))[0]


@lru_cache(maxsize=64)
def _counts(n: int, stream: int = 0) -> np.ndarray:
    """(1 + resamples, n). The first row is the sample itself."""
    size = min(RESAMPLES, max(FEWEST, ROOM // n)) if n > 1 else 1 + RESAMPLES
    drawn = np.random.default_rng(stream).multinomial(n, np.full(n, 1 / n), size)
    return np.vstack([np.ones(n, int), drawn])


def _weights(counts: np.ndarray, cut: float) -> np.ndarray:
    n = counts.shape[1]
    ends = int(cut * n)
    kept = np.diff(counts.cumsum(1).clip(ends, n - ends), prepend=ends)
    return kept / (n - 2 * ends)


def _interval(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row with a score that is not finite has no estimate, and a lone score no interval."""
    whole = np.isfinite(scores).all(1)
    result, scores = np.full((len(scores), 3), np.nan), scores[whole]
    result[whole, 0] = scores @ weights[0]
    if weights[1:].std(0).max() > 1e-12 and len(scores):
        parts = np.array_split(scores, 1 + len(scores) * len(weights) // ROOM)
        bounds = [np.quantile(x @ weights[1:].T, [0.025, 0.975], 1).T for x in parts]
        result[whole, 1:] = np.vstack(bounds)
    return result
