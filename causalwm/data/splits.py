"""Which rows are learned from, and which are held out."""

import math
from typing import NamedTuple

import numpy as np

from rltrace.envs.logged import Log

HELD_OUT = 1000  # rows, and at most a fifth
MOST_HELD_OUT = 20_000  # when they are whole episodes
BLOCKS = 32


class Split(NamedTuple):
    """The rows in `order`: the first `train_size` are for learning. Blocks end at `bounds`."""

    order: np.ndarray
    train_size: int
    bounds: list[int]


def by_row(rows: int) -> Split:
    order = np.random.default_rng(0).permutation(rows)
    return _blocked(order, rows - min(HELD_OUT, max(1, rows // 5)), np.arange(1, rows + 1))


def by_episode(log: Log) -> Split:
    """Neighbouring rows are alike, so episodes stay whole. One that has over an eighth of the rows
    is cut into stretches of a sixteenth."""
    rows = len(log)
    piece = pieces(log, math.ceil(rows / 16), longer_than=rows / 8)
    shuffled = np.random.default_rng(0).permutation(piece[-1] + 1)[piece]
    ends = np.bincount(shuffled).cumsum()
    enough = np.searchsorted(ends, rows - min(HELD_OUT, rows // 5), "right")
    learned = np.clip(enough, 1, len(ends) - np.clip(len(ends) // 5, 1, 5))
    train_size = max(int(ends[learned - 1]), rows - MOST_HELD_OUT)
    return _blocked(shuffled.argsort(kind="stable"), train_size, ends)


def pieces(log: Log, length: int, longer_than: float = 0) -> np.ndarray:
    """Each row's number among the episodes, once the long ones are cut every `length` rows."""
    lengths = np.diff(np.flatnonzero(log.ends()), prepend=-1)
    time = np.arange(len(log)) - np.repeat(lengths.cumsum() - lengths, lengths)
    cut = np.repeat(lengths > longer_than, lengths) & (time % length == 0)
    return np.cumsum((time == 0) | cut) - 1


def _blocked(order: np.ndarray, train_size: int, ends: np.ndarray) -> Split:
    even = ends[np.searchsorted(ends, len(order) * np.arange(1, BLOCKS + 1) / BLOCKS)]
    return Split(order, train_size, sorted({train_size, *even.tolist()}))
