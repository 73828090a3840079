"""The offline data set: checked, flat arrays with named variables, and their file."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike

from causalwm.data.checks import refuse, table
from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.envs.logged import Log

FORMAT = 1
ARRAYS = ("states", "actions", "rewards", "next_states", "terminated", "truncated")


class Dataset(Log):
    """A row for each transition, in order.

    A space is by default the range of the data; whole numbers are continuous unless it is
    `Discrete`. Names are by default s0, s1, … and a0, a1, …. With `image` (height, width,
    channels), each state is a flattened picture: bytes, or numbers from 0 to 1.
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
        self.state_names = _names("state", state_names, s.shape[1])
        self.action_names = _names("action", action_names, a.shape[1])
        if len(set(names := self.state_names + self.action_names)) < len(names):
            raise UserError(f"{max(names, key=names.count)} names two variables.")

    @classmethod
    def of(cls, log: Log) -> Self:
        return log if isinstance(log, cls) else cls(**vars(log))

    def save(self, path: str | Path) -> None:
        """Write the file whole, or not at all."""
        arrays: dict[str, Any] = {name: getattr(self, name) for name in ARRAYS}
        for kind, space in (("state", self.state_space), ("action", self.action_space)):
            limits = space.n if isinstance(space, Discrete) else [space.low, space.high]
            arrays |= {f"{kind}_space": limits, f"{kind}_names": getattr(self, f"{kind}_names")}
        with replacing(Path(path).expanduser()) as draft, draft.open("wb") as file:
            np.savez(file, tracewm_format=FORMAT, image=self.image or (), **arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """No code in the file is run."""
        try:
            with np.load(Path(path).expanduser(), allow_pickle=False) as file:
                if (found := file["tracewm_format"]) != FORMAT:
                    raise UserError(f"has format {found}, and this is {FORMAT}. Upgrade tracewm.")
                parts = {name: file[name] for name in ARRAYS}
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


def _names(kind: str, names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"{kind[0]}{i}" for i in range(count)]
    if isinstance(names, str) or len(names) != count:
        raise UserError(f"{kind}_names: expected a list of {count}.")
    return list(map(str, names))
