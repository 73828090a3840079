"""Logged episodes in place of an environment: the agent's actions are ignored."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rltrace.core.errors import UserError
from rltrace.core.job import Job
from rltrace.core.population import Population
from rltrace.core.settings import Settings
from rltrace.envs.base import Batch, Environment, Spec


@dataclass(eq=False, repr=False)
class Log:
    """N transitions in the order they happened. A discrete state or action is one column."""

    states: np.ndarray  # (N, D)
    actions: np.ndarray  # (N, A)
    rewards: np.ndarray  # (N,)
    next_states: np.ndarray  # at an episode's end, its last state
    terminated: np.ndarray
    truncated: np.ndarray
    state_space: Box | Discrete
    action_space: Box | Discrete
    state_names: Sequence[str] | None = None
    action_names: Sequence[str] | None = None
    image: tuple[int, ...] | None = None  # height, width and channels, if states are pictures
    reward_name: str | None = "reward"  # None if no reward was logged, and `rewards` are 0

    def __len__(self) -> int:
        return len(self.rewards)

    def ends(self) -> np.ndarray:
        """The rows that end an episode: those marked, and any that the next row does not follow."""
        broken = (self.next_states[:-1] != self.states[1:]).any(1)
        return self.terminated | self.truncated | np.append(broken, True)

    def spec(self, job: Job) -> Spec:
        """The task as logged, with the usual settings of the job's environment if it has one."""
        env = job.env.spec() if isinstance(job.env, Environment) else None
        lengths = np.diff(np.flatnonzero(self.ends()), prepend=-1)
        spec = env or Spec(self.state_space, self.action_space, None, image=self.image)
        if spec.image and self.states.dtype == np.uint8 and not env:
            spec = spec._replace(observations=Box(0, 255, self.states.shape[1:], np.uint8))
        if found := _difference(Spec(self.state_space, self.action_space, None), spec):
            raise UserError(
                "dataset: its {} are {}, and env's are {}. Leave out env.".format(*found)
            )
        return spec._replace(
            max_steps=int(lengths.max()),
            episodes=None,
            episode_steps=int(lengths.mean()),
            target=None,
        )


def must_match(policy: Spec, model: Spec) -> None:
    if found := _difference(model, policy):
        raise UserError("model: its {} are {}, and the policy's are {}.".format(*found))


def _difference(first: Spec, second: Spec) -> tuple[str, str, str] | None:
    """Which columns of two tasks differ, and how each describes them."""
    for name, spaces, names in [
        (
            "states",
            (first.observations, second.observations),
            (first.state_names, second.state_names),
        ),
        ("actions", (first.actions, second.actions), (first.action_names, second.action_names)),
    ]:
        if _kind(spaces[0]) != _kind(spaces[1]):
            return name, _kind(spaces[0]), _kind(spaces[1])
        ours, theirs = (list(x or ()) for x in names)
        if ours != theirs and sorted(ours) == sorted(theirs):  # the same, in another order
            return name, ", ".join(ours), ", ".join(theirs)
    return None


def _kind(space: Box | Discrete) -> str:
    return f"one of {space.n}" if isinstance(space, Discrete) else f"{space.shape[0]} numbers"


class Source(Settings):
    """A data set's settings."""

    uniform: ClassVar[bool] = False  # whether its actions are known to be uniformly random

    @abstractmethod
    def read(self, job: Job) -> Log: ...

    def outline(self, job: Job) -> tuple[Spec, int]:
        """The task and the number of rows."""
        log = self.read(job)
        return log.spec(job), len(log)

    def resolve(self, job: Job) -> Self:
        """These settings, with whatever tells a resumed run that the data are the same."""
        return self


class LogBatch(Batch):
    """Every member goes through the rows in order, and then starts again."""

    def __init__(self, log: Log, job: Job, population: Population) -> None:
        super().__init__(log.spec(job), population)
        if log.reward_name is None:
            raise UserError("dataset.reward: values are sums of rewards, so name their column.")

        def column(rows: np.ndarray, like: Tensor) -> Tensor:
            return torch.tensor(rows.astype(float)).to(like).reshape(len(log), *like.shape[1:])

        self.states, self.next_states = (column(x, self.obs) for x in (log.states, log.next_states))
        self.actions = column(log.actions, self.action)
        self.rewards = column(log.rewards, population.zeros())
        self.terminated, self.ends = (column(x, self.active) for x in (log.terminated, log.ends()))
        self.obs.copy_(self.states[0])

    def send(self, action: Tensor, active: Tensor) -> None:
        super().send(self.actions[self.steps % len(self.actions)], active)

    def _outcome(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        row, following = (x % len(self.rewards) for x in (self.steps, self.steps + 1))
        ending = self.terminated[row], self.ends[row]
        return self.rewards[row], self.next_states[row], *ending, self.states[following]
