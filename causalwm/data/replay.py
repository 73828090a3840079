"""A replay of sequences, with a lane for each copy of the environment. Pictures stay bytes."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn

from rltrace.core.population import Population
from rltrace.envs.base import Spec, Transition
from rltrace.envs.logged import Log
from rltrace.nn import Encoder

HELD_OUT = 10  # one row in so many, at the end of each lane


class Window(NamedTuple):
    """Row t has o_t and what led to it. Features come before time and batch, except in `obs`."""

    obs: Tensor  # (P, T, B, D), as stored
    action: Tensor  # a_{t−1}, one-hot or in [−1, 1], (P, A, T + ahead, B)
    reward: Tensor  # on arriving, (P, T + ahead, B)
    terminated: Tensor
    first: Tensor  # 1 where nothing is known of the past; `action` and `reward` then mean nothing

    @classmethod
    def of(cls, obs: Tensor, facts: Tensor) -> "Window":
        return cls(obs, facts[:, :-3], *facts[:, -3:].unbind(1))


def stored_as(space: Box | Discrete, dtype: torch.dtype) -> tuple[int, torch.dtype]:
    """The width and the type of an observation in the replay."""
    if isinstance(space, Discrete):
        return 1, torch.int32
    return space.shape[0], torch.uint8 if space.dtype in (np.uint8, bool) else dtype


def row_bytes(spec: Spec, dtype: torch.dtype) -> int:
    width, kind = stored_as(spec.observations, dtype)
    return width * kind.itemsize + (flatdim(spec.actions) + 3) * dtype.itemsize


class SequenceReplay(nn.Module):
    """Each lane's latest `rows` rows. Memory is taken as it fills, and only that part is saved."""

    def __init__(self, spec: Spec, lanes: Population, rows: int) -> None:
        super().__init__()
        self.rows, self.encode = rows, Encoder(lanes, spec.actions)
        shape = rows + 1, lanes.size  # the slot to be written next is never read

        def table(width: int, dtype: torch.dtype) -> Tensor:
            untouched = np.zeros((*shape, width * dtype.itemsize), np.uint8)  # unlike torch's
            return torch.from_numpy(untouched).view(dtype).to(lanes.device)

        self.obs = table(*stored_as(spec.observations, lanes.dtype))
        self.facts = table(self.encode.size + 3, lanes.dtype)  # the rest of a `Window`
        self.count = nn.Buffer(lanes.zeros(dtype=torch.long))  # rows ever added

    def begin(self, obs: Tensor, where: Tensor) -> None:
        """Add the first row of an episode."""
        facts = self.facts.new_zeros(self.facts.shape[1:])
        facts[:, -1] = 1
        self._write(obs, facts, where)

    def add(self, t: Transition) -> None:
        """A step of every lane, and a further row where a new episode begins."""
        self._write(t.next_obs, self._facts(t.action, t.reward, t.terminated), t.active)
        self.begin(t.start_obs, t.done)

    def fill(self, log: Log) -> None:
        """Lay a data set out in the one lane, which must have `rows_of(log)` rows."""
        device = self.count.device
        starts = torch.from_numpy(np.append(True, log.ends()[:-1])).to(device)
        places = torch.arange(len(log), device=device) + starts.cumsum(0)
        states, after, action, reward, terminated = (
            torch.from_numpy(x).to(device)
            for x in (log.states, log.next_states, log.actions, log.rewards, log.terminated)
        )
        action = action[:, 0].int() if self.encode.discrete else action.to(self.facts.dtype)
        self.facts[..., -1] = 1
        self.obs[places, 0] = after.to(self.obs.dtype)
        self.facts[places, 0] = self._facts(action, reward, terminated)
        self.obs[places[starts] - 1, 0] = states[starts].to(self.obs.dtype)
        self.count.fill_(self.rows)

    def _facts(self, action: Tensor, reward: Tensor, terminated: Tensor) -> Tensor:
        rest = [x.to(self.facts.dtype)[:, None] for x in (reward, terminated, 0 * terminated)]
        return torch.cat([self.encode(action).clamp(-1, 1), *rest], 1)

    def _write(self, obs: Tensor, facts: Tensor, where: Tensor) -> None:
        place = self.count % len(self.obs), torch.arange(len(obs), device=obs.device)
        self.obs[place] = obs.reshape(len(obs), -1).to(self.obs.dtype)
        self.facts[place] = facts
        self.count.add_(where)

    def span(self, lane: Tensor) -> tuple[Tensor, Tensor]:
        """The oldest row that each lane holds, and the one after its newest."""
        return (self.count[lane] - self.rows).clamp(min=0), self.count[lane]

    def take(self, lane: Tensor, rows: Tensor, first: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """The parts of a `Window`, from rows (P, T + ahead, B) of lanes (P, 1, B). `first` marks
        further breaks.
        """
        slots = rows % len(self.obs) * len(self.count) + lane
        obs, facts = (
            table.flatten(0, 1).index_select(0, at.flatten()).unflatten(0, at.shape)
            for table, at in ((self.obs, slots[:, :length]), (self.facts, slots))
        )
        facts[..., -1].masked_fill_(first, 1)
        return obs, facts.movedim(-1, 1)

    def get_extra_state(self) -> dict[str, Tensor]:
        """As views of the filled part: `torch.save` would write all of a tensor's own memory."""
        filled = int(self.count.max())
        tables = {"obs": self.obs, "facts": self.facts}
        return {k: torch.from_numpy(x[:filled].cpu().numpy()) for k, x in tables.items()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for table, saved in ((self.obs, state["obs"]), (self.facts, state["facts"])):
            table[: len(saved)] = saved


def rows_of(log: Log) -> int:
    return len(log) + int(log.ends().sum())


class Reader(nn.Module):
    """`batch` places in each member's lanes. Each reads on from where it stopped, so that a
    recurrent state can be carried over, and after `context` windows on average jumps at random.

    Member i has `lanes` lanes from `origin[i]`. A window that passes a lane's end goes on from its
    start. With `holds_out`, the end of each lane is never read.
    """

    def __init__(
        self,
        replay: SequenceReplay,
        population: Population,
        origin: Tensor,
        lanes: int,
        shape: tuple[int, int, int],
        context: int,
        holds_out: bool,
    ) -> None:
        super().__init__()
        self.source, self.lanes, self.context = (replay,), lanes, context
        self.batch, self.length, self.ahead = shape
        self.origin = nn.Buffer(origin[:, None, None].clone(), persistent=False)
        self.holds_out = nn.Buffer(torch.full_like(self.origin, holds_out).bool(), persistent=False)
        self.noise = population.noise("replay", 3 * self.batch)
        self.lane = nn.Buffer(population.zeros(1, self.batch, dtype=torch.long))  # among its own
        self.row = nn.Buffer(self.lane - 1)
        obs = population.zeros(self.length, self.batch, replay.obs.shape[2], dtype=replay.obs.dtype)
        facts = population.zeros(replay.facts.shape[2], self.length + self.ahead, self.batch)
        self.obs, self.facts = (nn.Buffer(x, persistent=False) for x in (obs, facts))

    @property
    def window(self) -> Window:
        return Window.of(self.obs, self.facts)

    def read(self, count: Tensor) -> None:
        """Fetch the next `window`. This is not compiled, so no code depends on a replay's size."""
        lane, row, chance = self.noise.bits(count).unflatten(1, (3, 1, -1)).unbind(1)
        jump = (chance % self.context == 0) | (self.row < self._span(self.lane)[0])
        lane = torch.where(jump, lane % self.lanes, self.lane)
        low, middle, high = self._span(lane)
        high = torch.where(self.holds_out, middle, high)
        start = torch.where(jump, row, self.row - low)
        obs, facts, rows = self._take(lane, low, high, start, jump, self.length)
        self.obs.copy_(obs)
        self.facts.copy_(facts)
        self.lane.copy_(lane)
        self.row.copy_(rows[:, self.length - 1, None] + 1)

    def spread(self, count: int, held_out: bool, length: int | None = None) -> Window:
        """`count` windows spaced evenly over the ends of the lanes, or over the rest."""
        place = torch.arange(count, device=self.row.device).expand(len(self.row), 1, -1)
        low, middle, high = self._span(lane := place % self.lanes)
        low, high = (middle, high) if held_out else (low, middle)
        start = place * (high - low) // count
        return Window.of(*self._take(lane, low, high, start, place >= 0, length or self.length)[:2])

    def _span(self, lane: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A lane's oldest row, the first that may be held out, and the one after its newest."""
        low, high = self.source[0].span(self.origin + lane)
        return low, high - ((high - low) // HELD_OUT).clamp(min=1), high

    def _take(
        self, lane: Tensor, low: Tensor, high: Tensor, start: Tensor, fresh: Tensor, length: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        time = torch.arange(length + self.ahead, device=lane.device)[:, None]
        rows = low + (start + time) % (high - low).clamp(min=1)
        first = (rows == low) | (fresh & (time == 0))
        return *self.source[0].take(self.origin + lane, rows, first, length), rows
