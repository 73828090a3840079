"""A graph from a step's inputs to the next state."""

from typing import NamedTuple

import torch
from torch import Tensor

from rltrace.envs.base import Spec


class Tie(NamedTuple):
    """Other `parents` of a `target`, which fit the data as well as those in the mask."""

    target: int
    parents: tuple[int, ...]


class Graph(NamedTuple):
    """A row for each state variable and then each action; a column for each next-state variable."""

    mask: Tensor  # (n_s + n_a, n_s), boolean
    p_values: Tensor | None = None  # of the independence tests, if there were any
    ties: tuple[Tie, ...] = ()
    rows: int = 0  # how many transitions were used
    assumed: Tensor | None = None  # the edges that are there because the data cannot rule them out


def true_mask(spec: Spec) -> Tensor | None:
    """An environment's own graph, if it knows it."""
    if not (spec.parents and spec.state_names and spec.action_names):
        return None
    inputs = spec.state_names + spec.action_names
    return torch.tensor([[i in spec.parents[j] for j in spec.state_names] for i in inputs])
