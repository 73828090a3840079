"""The chosen columns of a table, as arrays in the order of episode and time."""

from typing import NamedTuple

import numpy as np

from causalwm.data.columns import Columns
from causalwm.data.formats.cells import Cells
from causalwm.data.formats.tables import Table, spelling
from causalwm.data.variables import Variables
from rltrace.core.errors import UserError, suggest

LOOKS_LIKE = {  # columns that would change the reading if they were chosen
    "episode": {"episode", "episodeid", "ep", "trajectory", "trajectoryid", "traj", "run", "runid"},
    "terminated": {"done", "dones", "terminal", "terminals", "terminated"},
    "truncated": {"truncated", "timeout", "timeouts"},
    "time": {"time", "timestamp", "timestep", "datetime", "date", "step", "t"},
}


class Records(NamedTuple):
    """A row for each of the table's. Labels are their positions, and an empty cell is NaN."""

    states: np.ndarray  # (N, V)
    actions: np.ndarray
    next_states: np.ndarray | None
    rewards: np.ndarray  # (N,)
    terminated: np.ndarray
    truncated: np.ndarray
    episode: np.ndarray
    time: np.ndarray
    origin: np.ndarray  # the row in the table

    def cells(self, keys: Columns) -> list[tuple[str, np.ndarray]]:
        """Each chosen column's name and values."""
        own = self.rewards, self.terminated, self.truncated, self.episode, self.time
        named = keys.reward, keys.terminated, keys.truncated, keys.episode, keys.time
        wide = [
            *self.states.T,
            *self.actions.T,
            *([] if self.next_states is None else self.next_states.T),
        ]
        pairs = zip(
            (*keys.state, *keys.action, *keys.next_state, *named), (*wide, *own), strict=True
        )
        return [(name, x) for name, x in pairs if isinstance(name, str)]


def read_records(table: Table, keys: Columns) -> tuple[Records, Variables, Variables]:
    """The rows, the state's variables and the action's."""
    _check(table, keys)
    cells = Cells(table, [name for _, name in keys.chosen()], keys.decimal)
    declared = {table.find(name, "dataset.categorical") for name in keys.categorical}
    later = dict(zip(keys.state, keys.next_state, strict=False))
    labels = {
        name: cells.labels([name, later.get(name, name)])
        for name in keys.state + keys.action
        if table.find(name) in declared or cells.has_labels(name)
    }

    def values(names: tuple[str, ...], like: tuple[str, ...]) -> np.ndarray:
        out = np.empty((len(table.rows), len(names)), order="F")
        for i, (name, kind) in enumerate(zip(names, like, strict=True)):
            out[:, i] = cells.codes(name, labels[kind]) if kind in labels else cells.numbers(name)
        return out

    readers = cells.numbers, cells.flags, cells.flags, cells.ranks, cells.times
    named = keys.reward, keys.terminated, keys.truncated, keys.episode, keys.time
    zeros = np.zeros(len(table.rows))
    parts = [
        values(keys.state, keys.state),
        values(keys.action, keys.action),
        values(keys.next_state, keys.state) if keys.next_state else None,
        *(read(x) if isinstance(x, str) else zeros for read, x in zip(readers, named, strict=True)),
        np.arange(len(table.rows)),
    ]
    records = Records._make(parts)
    _refuse_totals(table, records, keys)
    if not _ordered(records.episode, records.time):
        order = np.lexsort((records.time, records.episode))
        records = Records._make(x if x is None else x[order] for x in records)
        table.notes.append("The rows were put in order of episode and time.")
    if not (keys.next_state or keys.one_step):
        _refuse_unchosen(table, keys, records)
    return records, Variables(keys.state, labels), Variables(keys.action, labels)


def _check(table: Table, keys: Columns) -> None:
    if not (keys.state and keys.action):
        raise UserError(
            "name its columns, as in 'dataset.state=[x,y]' 'dataset.action=[u]'. "
            + suggest("", filter(None, table.names))
        )
    if keys.next_state and len(keys.next_state) != len(keys.state):
        raise UserError(
            f"dataset.next_state needs a column for each of the {len(keys.state)} states, in "
            "order. For one that does not change, repeat its own column."
        )
    seen: dict[int, str] = {}
    for key, name in keys.chosen():
        column = table.find(name, f"dataset.{key}")
        if key in ("state", "action"):  # the others may reuse a column
            if column in seen:
                raise UserError(f"column {name} is in dataset.{seen[column]} and again in {key}.")
            seen[column] = key
    for name in keys.categorical:
        if table.find(name, "dataset.categorical") not in seen:
            raise UserError(f"dataset.categorical: {name} is neither a state nor an action.")


def _ordered(episode: np.ndarray, time: np.ndarray) -> bool:
    step = np.diff(episode)
    return bool(((step > 0) | ((step == 0) & (np.diff(time) >= 0))).all())


def _refuse_totals(table: Table, records: Records, keys: Columns) -> None:
    """A spreadsheet's last row may be sums, with its title in a column that was not chosen."""
    x = np.hstack([records.states[-1], records.actions[-1]])
    sums = np.hstack([records.states[:-1].sum(0), records.actions[:-1].sum(0)])
    if (
        len(table.rows) > 5
        and (np.isclose(x, sums, rtol=1e-4) & (np.abs(x) > 1)).sum() > len(x) / 2
    ):
        raise table.error(keys.state[0], -1, "this row is the total of those above. Remove it.")


def _refuse_unchosen(table: Table, keys: Columns, records: Records) -> None:
    """Rows are about to be paired, so a column that says otherwise must not go unnoticed."""
    used = {table.find(name) for _, name in keys.chosen()}
    for key, names in LOOKS_LIKE.items():
        if getattr(keys, key) is not None or (key != "time" and keys.episode is not None):
            continue
        for i, name in enumerate(table.names):
            if i in used or spelling(name) not in names:
                continue
            cells = Cells(table, [name], keys.decimal)
            try:
                x = (cells.times if key == "time" else cells.ranks)(name)[records.origin]
            except UserError:  # then it is something else
                continue
            ended = np.cumsum(np.r_[0, (records.terminated + records.truncated)[:-1] > 0])
            within = (np.diff(records.episode) == 0) & (np.diff(ended) == 0)
            if (within & (np.diff(x) < 0 if key == "time" else np.abs(np.diff(x)) > 0)).any():
                sign = "the rows are out of its order" if key == "time" else "it may part episodes"
                other = "time" if key == "time" else "episode"
                raise UserError(
                    f"column {name} was not chosen, and {sign}. Add 'dataset.{key}={name}', or "
                    f"dataset.{other}=false to ignore it."
                )
