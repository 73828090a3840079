"""Other libraries' arrays as a table: NeoRL's npz, D4RL's and d3rlpy's HDF5, and plain arrays."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np
import pyarrow as pa

from causalwm.data.columns import Columns
from causalwm.data.formats.tables import Table, within_limit
from rltrace.core.errors import UserError

SPELLINGS = {  # of each key's array: D4RL's and d3rlpy's, NeoRL's, and ours
    "state": ("observations", "obs", "states"),
    "action": ("actions", "action"),
    "next_state": ("next_observations", "next_obs", "next_states"),
    "reward": ("rewards", "reward"),
    "terminated": ("terminals", "done", "terminated"),
    "truncated": ("timeouts", "truncated"),
}
PREFIXES = {"state": "s", "action": "a", "next_state": "next_s"}
Read = tuple[Table, Columns]


def as_table(
    arrays: Mapping[str, Any],
    categorical: Sequence[str] = (),
    names: Mapping[str, Any] | None = None,
) -> Read:
    """`arrays` are by the keys of `Columns`. Columns are s0, s1, … and a0, a1, …, unless a key has
    `names`. The keys in `categorical` hold labels."""
    columns, keys, rows = dict[str, np.ndarray](), dict[str, Any](), len(arrays["state"])
    for key, values in arrays.items():
        try:
            x = np.asarray(values)
        except ValueError:
            raise UserError(f"its {key}s are rows of different lengths.") from None
        if not 0 < x.ndim <= 2 or len(x) != rows or (key not in PREFIXES and x.size != rows):
            raise UserError(
                f"its {key}s have shape {x.shape}: expected one row for each of {rows:,} steps."
            )
        x = x.reshape(rows, -1 if rows else 1).astype(x.dtype.newbyteorder("="), copy=False)
        usual = [f"{PREFIXES[key]}{i}" for i in range(x.shape[1])] if key in PREFIXES else [key]
        keys[key] = list((names or {}).get(key) or usual)
        if len(keys[key]) != x.shape[1]:
            raise UserError(f"{key}_names: expected a list of {x.shape[1]}.")
        columns |= dict(zip(keys[key], np.ascontiguousarray(x.T), strict=True))
    labelled = tuple(name for key in categorical for name in keys[key])
    return Table(pa.table(columns)), Columns(**keys, categorical=labelled)


def episode_numbers(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(lengths)), lengths)


def read_npz(path: Path) -> Read:
    try:
        with np.load(path, allow_pickle=False) as file:
            within_limit(sum(part.file_size for part in file.zip.infolist()))
            arrays = _flat(file)
            if "index" in file:  # where episodes start
                rows = np.arange(len(arrays["state"]))
                arrays["episode"] = np.searchsorted(np.sort(file["index"].ravel()), rows, "right")
    except (BadZipFile, zlib.error, EOFError, TypeError, ValueError):
        raise UserError("it is damaged or cut short, or holds Python objects.") from None
    return as_table(arrays)


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except OSError:
        raise UserError("it is damaged or cut short, or is not HDF5.") from None
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(f"an array is missing or has the wrong shape: {error}") from None


class Budget:
    """Reads arrays, and refuses the one that passes the limit before it is read."""

    def __init__(self) -> None:
        self.used = 0

    def read(self, array: Any) -> np.ndarray:
        if isinstance(array, h5py.Dataset):
            if array.external or array.is_virtual or array.dtype.kind not in "biuf":
                raise UserError(f"{array.name} is not numbers that are stored in this file.")
            self.used += 8 * math.prod(array.shape)
            within_limit(self.used)
        return array[()]


def read_hdf5(path: Path) -> Read:
    within_limit(path.stat().st_size)
    with opened(path) as file:
        if "num_episodes" in file:
            return _by_episode(file)
        arrays = _flat(file)
        if "episode_terminals" in file:  # some files set `terminals` on an episode's last two rows
            ends = Budget().read(file["episode_terminals"]).ravel() != 0
            arrays["episode"] = np.cumsum(ends) - ends
        return as_table(
            arrays, ["action"] * bool("discrete_action" in file and file["discrete_action"][()])
        )


def _flat(file: Any) -> dict[str, np.ndarray]:
    found = {key: name for key, names in SPELLINGS.items() for name in names if name in file}
    if not found.keys() >= {"state", "action"}:
        raise UserError(
            "expected the arrays observations and actions, or obs and action. "
            f"It has: {', '.join(list(file)[:12])}."
        )
    arrays = {key: file[name] for key, name in found.items()}
    within_limit(8 * sum(math.prod(x.shape) for x in arrays.values()))
    return {key: Budget().read(x) for key, x in arrays.items()}


def _by_episode(file: h5py.File) -> Read:
    """d3rlpy's version 2, in which one column of integers is a discrete action."""
    count, budget = range(int(file["num_episodes"][()])), Budget()
    parts = {
        key: [budget.read(file[f"{SPELLINGS[key][0]}_{i}"]) for i in count]
        for key in ("state", "action", "reward")
    }
    arrays = {key: np.concatenate(x) for key, x in parts.items()}
    arrays["episode"] = episode = episode_numbers([len(x) for x in parts["state"]])
    ended = np.array([file[f"terminated_{i}"][()] for i in count], bool)
    arrays["terminated"] = ended[episode] & (np.diff(episode, append=-1) != 0)
    discrete = arrays["action"].dtype.kind in "iu" and arrays["action"].size == len(episode)
    return as_table(arrays, ["action"] * discrete)
