"""From ordered rows to transitions: which row follows which, and which are left out."""

from collections import Counter

import numpy as np
import scipy  # its parts load on first use
from gymnasium.spaces import Discrete

from causalwm.data.columns import Columns
from causalwm.data.dataset import Dataset
from causalwm.data.formats.records import Records, read_records
from causalwm.data.formats.tables import Table
from causalwm.data.variables import Variables
from rltrace.core.errors import UserError

SAMPLE = 20_000  # rows for the small regressions here
GAP = 1.5  # usual steps
JUMP = 50  # usual changes


def transitions(table: Table, keys: Columns) -> Dataset:
    records, states, actions = read_records(table, keys)
    rows = Pairing(table, keys, records, states, actions)
    kept = np.flatnonzero(rows.kept)
    if not len(kept):
        raise UserError(
            "no row has a next one in its episode. For separate decisions, name dataset.reward "
            "or dataset.next_state."
        )
    # Each column stays in one piece of memory, where its checks are several times quicker.
    s, a, after = (x.T.take(kept, 1).T for x in (records.states, records.actions, rows.after))
    unseen = rows.unseen[kept]
    if unseen.any():
        after[unseen] = _guessed(
            (states + actions).columns(np.hstack([s, a])), s, after, unseen, states
        )
    discrete = len(actions.names) == len(actions.groups) == 1
    dropped = [f"Dropped {_count(n, 'row')} {why}." for why, n in rows.dropped.items() if n]
    used = {table.find(name) for _, name in keys.chosen()}
    unused = [name for i, name in enumerate(table.names) if name and i not in used]
    return Dataset(
        states.columns(s),
        a if discrete else actions.columns(a),
        records.rewards[kept],
        states.columns(after),
        rows.terminated[kept],
        (rows.last & ~rows.terminated)[kept],
        action_space=Discrete(len(actions.owner)) if discrete else None,
        state_names=keys.state,
        action_names=keys.action,
        labels=states.labels | actions.labels,
        reward_name=keys.reward,
        unseen=unseen,
        notes=[
            f"The table has {_count(len(table.rows), 'row')}.",
            *dropped,
            *table.notes,
            *[f"Columns not used: {', '.join(unused)}."] * bool(unused),
        ],
    )


class Pairing:
    """Masks over the rows: those `kept`, `terminated`, `last` in an episode, and with a successor
    that is `unseen`. `after` holds the successors."""

    def __init__(
        self, table: Table, keys: Columns, rows: Records, states: Variables, actions: Variables
    ) -> None:
        self.table, self.keys, self.rows, self.dropped = table, keys, rows, Counter[str]()
        self.last = np.diff(rows.episode, append=np.nan) != 0
        self.terminated, self.truncated = rows.terminated == 1, rows.truncated == 1
        if keys.terminated is True:
            self.terminated = self.last & ~self.truncated
        self.unseen = np.zeros_like(self.last)
        if rows.next_states is not None:
            self._stored(rows.next_states)
        elif self._separate(states, actions):
            self.kept, self.after = self._complete(self.unseen, self.unseen), rows.states
            self.terminated = self.last = ~self.unseen
        else:
            self._consecutive()
        if keys.one_step:
            self.terminated = self.last = np.ones_like(self.last)
        self.last = self.last | self.terminated | ~_next(self.kept)

    def _stored(self, after: np.ndarray) -> None:
        """A column that was shifted up by one row holds, at each end, the next episode's start."""
        rows, ends = self.rows, self.last | self.terminated | self.truncated
        absent = ends & np.isnan(after).any(1)
        at = np.flatnonzero(ends & ~np.roll(ends, 1))
        place = np.empty_like(rows.origin)
        place[rows.origin] = np.arange(len(place))
        for following in (at + 1, place[(rows.origin[at] + 1) % len(place)]):
            same = (after[at] == rows.states[following % len(place)]).all(1)
            absent[at] |= same & (after[at] != rows.states[at]).any(1)
        whole = self._complete(self._bare() & ends, absent)
        self.kept, self.unseen = whole & (~absent | self.terminated), absent
        self.dropped["whose stored next state is empty, or is the next episode's start"] = (
            whole & ~self.kept
        ).sum()
        self.after, self.last = after, ends

    def _separate(self, states: Variables, actions: Variables) -> bool:
        """Whether each row is a decision of its own."""
        keys, rows = self.keys, self.rows
        if not keys.reward and keys.one_step:
            raise UserError(
                "dataset.one_step: it needs an outcome, as dataset.reward or next_state."
            )
        if keys.one_step is not None or not keys.reward:
            return bool(keys.one_step)
        if (self.last | self.terminated).all():
            return True
        if keys.episode or keys.terminated or keys.truncated:
            return False
        x = (states + actions).columns(np.hstack([rows.states[:SAMPLE], rows.actions[:SAMPLE]]))
        if separate := _independent(x[~np.isnan(x).any(1)], len(states.owner)):
            self.table.notes.append(
                "No row predicts the next, so each is a separate decision. "
                "dataset.one_step=false reads them as a sequence."
            )
        return separate

    def _consecutive(self) -> None:
        rows, within, terminated = self.rows, ~self.last, self.terminated
        ended = terminated | self.truncated
        after_end = np.roll(ended & within, 1)
        # A closing row only shows where its episode ended.
        closing = self._bare() & (self.last | ended | after_end)
        if self.keys.episode:
            closing |= terminated & np.roll(terminated & within, 1)
        linked = within & (~ended | _next(closing)) & ~closing
        gaps = self._gaps(linked)
        whole = self._complete(closing, self.last & ~terminated)
        linked &= ~gaps & _next(~np.isnan(rows.states).any(1))
        self.terminated = terminated | (linked & _next(closing & terminated))
        self.kept = whole & ~closing & (linked | terminated)
        self.unseen, self.after = ~linked, np.roll(rows.states, -1, 0)
        self.last = ~linked
        lost, final = whole & ~closing & ~self.kept, ~within | ended
        self._refuse_final_rewards(lost & final)
        self.dropped["at an episode's end, used only as a next state"] = (
            closing | lost & final
        ).sum()
        self.dropped["before a gap in time or an empty cell"] = (lost & ~final).sum()
        self._note_jump(linked)

    def _bare(self) -> np.ndarray:
        """The rows with no action and no reward."""
        return np.isnan(self.rows.actions).all(1) & ~(np.abs(self.rows.rewards) > 0)

    def _complete(self, unacted: np.ndarray, final: np.ndarray) -> np.ndarray:
        """The rows with no empty cell. The `unacted` need no action, and the `final` no outcome."""
        keys, whole, wrong = self.keys, np.ones_like(self.last), np.zeros_like(self.last)
        places = []
        for name, x in self.rows.cells(keys):
            empty = np.isnan(x)
            if name not in (*keys.state, keys.episode, keys.time):
                empty &= ~unacted
            if name not in keys.state and name in (keys.next_state or [keys.reward]):
                empty &= ~final
            if empty.any():
                places.append((self.rows.origin[empty].min(), name))
                wrong |= empty
        if places and keys.missing == "refuse":
            row, name = min(places)
            fix = (
                f"dataset.missing=drop leaves out the {_count(wrong.sum(), 'row')} with such cells."
            )
            shown = "" if self.table[name][int(row)].as_py() is None else " ({})"
            raise self.table.error(name, row, f"the cell is empty{shown}. {fix}")
        self.dropped["with an empty cell"] = wrong.sum()
        return whole & ~wrong

    def _gaps(self, linked: np.ndarray) -> np.ndarray:
        """The rows after which time leaps, in a log whose steps are otherwise even."""
        time, none = self.rows.time, np.zeros_like(linked)
        step = np.diff(time, append=np.nan)
        if not (self.keys.time and (known := linked & ~np.isnan(step)).any()):
            return none
        if (twice := ~self.last & (step == 0)).any():
            first, second = self.rows.origin[twice.argmax() :][:2]
            reason = f"the time {{}} is also that of row {self.table.rows[first]}. "
            fix = "Remove one" if self.keys.episode else "Name dataset.episode"
            raise self.table.error(
                self.keys.time, second, f"{reason}{fix}, or set dataset.one_step=true."
            )
        usual = np.quantile(step[known], 0.5, method="lower")
        if (np.abs(step[known] / usual - 1) < 0.25).mean() >= 0.7:
            return known & (step > GAP * usual)
        spread = f"{step[known].min():.4g} to {step[known].max():.4g}"
        self.table.notes.append(f"Time's steps are uneven, from {spread}. Each counts as one step.")
        return none

    def _refuse_final_rewards(self, lost: np.ndarray) -> None:
        rewards = np.nan_to_num(self.rows.rewards)
        if self.keys.reward and lost.sum() >= 5 and self.kept.any() and not self.keys.truncated:
            distance = np.square(rewards - np.median(rewards[self.kept]))
            if (
                distance[lost & ~np.isnan(self.rows.rewards)].sum()
                > 10 * lost.sum() * distance[self.kept].mean()
            ):
                raise UserError(
                    f"column {self.keys.reward} pays mostly on the episodes' last rows, which have "
                    "no next row. If the episodes truly end there, add dataset.terminated=true."
                )

    def _note_jump(self, linked: np.ndarray) -> None:
        if self.keys.episode or not linked.any():
            return
        for name, x in zip(self.keys.state, self.rows.states.T, strict=True):
            change = np.abs(np.diff(x, append=np.nan), where=linked, out=np.zeros_like(x))
            if change.any() and np.nanmax(change) > JUMP * np.median(change[change > 0]):
                row = self.table.rows[self.rows.origin[np.nanargmax(change) + 1]]
                self.table.notes.append(
                    f"{name} jumps at row {row}. If an episode starts there, name dataset.episode."
                )
                return


def _next(mask: np.ndarray) -> np.ndarray:
    return np.append(mask[1:], False)


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * int(number != 1)}"


def _standard(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / np.where(np.ptp(x, 0) > 0, x.std(0), np.inf)


def _independent(x: np.ndarray, states: int) -> bool:
    """By an F test of each state column on the row before and its squares."""
    if len(x) < 30 + 4 * x.shape[1]:
        return False
    z = _standard(x)
    before, y = _standard(np.hstack([z, z**2])[:-1]), _standard(z[1:, :states])
    w, _, rank, _ = np.linalg.lstsq(before, y)
    share, free = np.square(before @ w).mean(0).clip(max=1 - 1e-9), len(y) - rank - 1
    return (
        bool(rank)
        and scipy.special.fdtrc(rank, free, share / (1 - share) * free / rank).min() > 1e-4 / states
    )


def _guessed(
    x: np.ndarray, s: np.ndarray, after: np.ndarray, unseen: np.ndarray, states: Variables
) -> np.ndarray:
    """Stand-ins for successors that were never logged: each changes as its nearest known row did,
    corrected linearly for their distance."""
    known = np.flatnonzero(~unseen)
    if not len(known):
        return s[unseen]
    known = known[:: len(known) // SAMPLE + 1]
    z, wanted = np.split(_standard(np.vstack([x[known], x[unseen]])), [len(known)])
    change, near = after[known] - s[known], scipy.spatial.KDTree(z).query(wanted)[1]
    slopes = np.linalg.solve(z.T @ z + np.eye(z.shape[1]), z.T @ (change - change.mean(0)))
    guess = s[unseen] + change[near] + (wanted - z[near]) @ slopes
    for i in states.groups:
        guess[:, i] = np.where(change[near, i] == 0, s[unseen, i], after[known[near], i])
    return guess
