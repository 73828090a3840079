"""The offline data set: checked, flat arrays with named variables, and their file."""

import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike

from causalwm.data.checks import refuse, table
from causalwm.data.columns import Columns
from causalwm.data.variables import Variables
from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.core.tables import aligned
from rltrace.envs.logged import Log, Source

FORMAT = 1
ARRAYS = ("states", "actions", "rewards", "next_states", "terminated", "truncated")
DESCRIBED = ("labels", "reward_name", "notes")
LISTED = 12  # states, and actions, in a summary


class Dataset(Log):
    """A row for each transition, in order.

    A space is by default the range of the data; whole numbers are continuous unless it is
    `Discrete`. Names are by default s0, s1, … and a0, a1, …. With `image` (height, width,
    channels), each state is a flattened picture: bytes, or numbers from 0 to 1.

    A variable with `labels` has a column for each, unless it is the whole of a `Discrete` space.
    Where a row is `unseen`, its next state was never logged, and is a stand-in.
    """

    state_names: list[str]
    action_names: list[str]

    def __init__(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike,
        state_space: Box | Discrete | None = None,
        action_space: Box | Discrete | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        image: Sequence[int] | None = None,
        reward_name: str | None = "reward",
        labels: Mapping[str, Sequence[str]] | None = None,
        unseen: ArrayLike | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        s = table("states", states)
        if image and (len(image) != 3 or np.prod(image) != s.shape[1]):
            raise UserError(f"image={image}: expected three sizes whose product is {s.shape[1]}.")
        a, r = table("actions", actions, len(s)), table("rewards", rewards, len(s), 1)
        after = table("next_states", next_states, *s.shape)
        flags = {"terminated": terminated, "truncated": truncated}
        ends = [table(name, x, len(s), 1) for name, x in flags.items()]
        for name, x in zip(flags, ends, strict=True):
            refuse(name, (x != 0) & (x != 1), "is not true or false")
        spaces = _space(state_space, states=s, next_states=after), _space(action_space, actions=a)
        super().__init__(s, a, r[:, 0], after, ends[0][:, 0] != 0, ends[1][:, 0] != 0, *spaces)
        self.image = tuple(image) if image else None
        self.reward_name, self.notes = reward_name, list(notes)
        self.labels = {name: list(x) for name, x in (labels or {}).items()}
        self.unseen = np.zeros(len(s), bool) if unseen is None else np.asarray(unseen, bool)
        self.state_names = _names("state", state_names, spaces[0], self.labels)
        self.action_names = _names("action", action_names, spaces[1], self.labels)
        if len(set(names := self.state_names + self.action_names)) < len(names):
            raise UserError(f"{max(names, key=names.count)} names two variables.")

    @classmethod
    def of(cls, log: Log) -> Self:
        return log if isinstance(log, cls) else cls(**vars(log))

    @staticmethod
    def from_frame(frame: Any, **columns: Any) -> "Dataset":
        """From a DataFrame or a dictionary of columns, with the keys of `Columns`."""
        from causalwm.data.formats import pairing, tables

        return pairing.transitions(tables.from_frame(frame), Columns.from_config(columns))

    @staticmethod
    def from_arrays(
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | None = None,
        next_states: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        episodes: ArrayLike | None = None,
        times: ArrayLike | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        **columns: Any,
    ) -> "Dataset":
        """From a row for each step, read as a table is. Further keys are those of `Columns`."""
        from causalwm.data.formats import arrays, reading

        given = {"state": states, "action": actions, "reward": rewards, "next_state": next_states}
        given |= {
            "terminated": terminated,
            "truncated": truncated,
            "episode": episodes,
            "time": times,
        }
        names = {"state": state_names, "action": action_names}
        found = arrays.as_table({key: x for key, x in given.items() if x is not None}, (), names)
        return reading.from_arrays(found, Columns.from_config(columns))

    def source(self) -> Source:
        """What a job holds in place of these rows."""
        from causalwm.data.own import Own

        return Own.of(self)

    def variables(self) -> tuple[Variables, Variables]:
        """The state's and the action's. A discrete one's labels are by default 0, 1, …."""
        pairs = (self.state_names, self.state_space), (self.action_names, self.action_space)
        counted = {x[0]: list(map(str, range(s.n))) for x, s in pairs if isinstance(s, Discrete)}
        states, actions = (Variables(names, counted | self.labels) for names, _ in pairs)
        return states, actions

    def values(self, rows: Any = np.s_[:]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """States, actions and next states, with one column for each variable."""
        states, actions = self.variables()
        kinds = (states, self.state_space), (actions, self.action_space)
        pairs = zip((self.states, self.actions, self.next_states), (*kinds, kinds[0]), strict=True)
        s, a, after = (
            x[rows] if isinstance(space, Discrete) else kind.values(x[rows])
            for x, (kind, space) in pairs
        )
        return s, a, after

    def summary(self) -> str:
        """The counts, each variable's type, and what reading the file left out."""
        (states, actions), (s, a, _) = self.variables(), self.values()
        rows = [[self.reward_name, "reward", _range(self.rewards)]] if self.reward_name else []
        for role, kind, x in (("action", actions, a), ("state", states, s)):
            shown = [
                [
                    name,
                    role,
                    "labels: " + ", ".join(kind.labels[name])
                    if name in kind.labels
                    else _range(column),
                ]
                for name, column in zip(kind.names[:LISTED], x.T, strict=False)
            ]
            more = len(kind.names) - len(shown)
            rows[:0] = shown + [["…", role, f"{more:,} more"]] * bool(more)
        episodes, unseen = int(self.ends().sum()), int(self.unseen.sum())
        title = f"{len(self):,} transitions in {episodes:,} episode{'s' * (episodes > 1)}"
        title += f", of which {self.terminated.sum():,} terminate" * bool(self.terminated.any())
        notes = self.notes + [f"{unseen:,} terminal rows have no logged next state."] * bool(unseen)
        return "\n  ".join([title, *aligned(rows), *notes])

    def to_minari(self, name: str) -> Path:
        """Write it where Minari keeps its data sets, with an id such as "plant/log-v0"."""
        from causalwm.data.formats.minari import write

        if (folder := minari_folder(name)).exists():
            raise UserError(f"minari={name}: {folder} exists. Remove it, or choose another id.")
        write(self, name, folder)
        return folder

    def save(self, path: str | Path) -> None:
        """Write the file whole, or not at all."""
        arrays: dict[str, Any] = {name: getattr(self, name) for name in ARRAYS}
        for kind, space in (("state", self.state_space), ("action", self.action_space)):
            limits = space.n if isinstance(space, Discrete) else [space.low, space.high]
            arrays |= {f"{kind}_space": limits, f"{kind}_names": getattr(self, f"{kind}_names")}
        arrays["unseen"] = self.unseen
        arrays["described"] = json.dumps({name: getattr(self, name) for name in DESCRIBED})
        with replacing(Path(path).expanduser()) as draft, draft.open("wb") as file:
            np.savez(file, tracewm_format=FORMAT, image=self.image or (), **arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """No code in the file is run."""
        try:
            with np.load(Path(path).expanduser(), allow_pickle=False) as file:
                if (found := file["tracewm_format"]) != FORMAT:
                    raise UserError(f"has format {found}, and this is {FORMAT}. Upgrade tracewm.")
                parts = {name: file[name] for name in (*ARRAYS, "unseen") if name in file}
                parts |= json.loads(str(file.get("described", "{}")))
                parts["image"] = file["image"].tolist() if "image" in file else None
                for kind in ("state", "action"):
                    x = file[f"{kind}_space"]
                    parts[f"{kind}_space"] = _box(*x) if x.ndim else Discrete(int(x))
                    parts[f"{kind}_names"] = file[f"{kind}_names"].tolist()
            return cls(**parts)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError):
            raise UserError(
                f"{path} is damaged, or is not a data set from tracewm collect or Dataset.save."
            ) from None


def is_ours(path: Path) -> bool:
    """Whether `Dataset.save` wrote the file."""
    try:
        with ZipFile(path) as file:
            return "tracewm_format.npy" in file.namelist()
    except BadZipFile:
        return False


def minari_folder(name: str) -> Path:
    if not re.fullmatch(r"([-\w]+/)*[-\w]+-v\d+", name):
        raise UserError(f"{name}: a Minari id is like plant/log-v0.")
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser() / name


def _range(x: np.ndarray) -> str:
    low, high = x.min(), x.max()
    return f"numbers, {low:.4g} to {high:.4g}" if low < high else f"always {low:.4g}"


def _space(space: Box | Discrete | None, **tables: np.ndarray) -> Box | Discrete:
    values = list(tables.values())
    if space is None:
        return _box(np.min([x.min(0) for x in values], 0), np.max([x.max(0) for x in values], 0))
    for name, x in tables.items():
        if not isinstance(space, Box | Discrete) or x.shape[1:] != (space.shape or (1,)):
            raise UserError(f"{name} has {x.shape[1]} columns, which do not fit {space}.")
        if isinstance(space, Discrete):
            refuse(name, (x % 1 != 0) | (x < 0) | (x >= space.n), f"is not 0 to {space.n - 1}")
    return Discrete(space.n) if isinstance(space, Discrete) else _box(space.low, space.high)


def _box(low: np.ndarray, high: np.ndarray) -> Box:
    return Box(low.astype(float), high.astype(float), dtype=np.float64)


def _names(
    kind: str, names: Sequence[str] | None, space: Box | Discrete, labels: Mapping[str, list[str]]
) -> list[str]:
    count, labels = (1, {}) if isinstance(space, Discrete) else (space.shape[0], labels)
    if names is None:
        return [f"{kind[0]}{i}" for i in range(count)]
    if isinstance(names, str) or len(Variables(names, labels).owner) != count:
        raise UserError(f"{kind}_names: expected a list of {count}.")
    return list(map(str, names))
