"""Minari's HDF5 layout. Its own loader may import code that a file names; this never does."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
from gymnasium.spaces import Box, Discrete

from causalwm.data.dataset import Dataset
from causalwm.data.formats.arrays import Budget, Read, as_table, episode_numbers, opened
from causalwm.data.formats.tables import within_limit
from rltrace.core.errors import UserError

VERSION = "0.5.3"  # of Minari's format
FLAGS = {"reward": "rewards", "terminated": "terminations", "truncated": "truncations"}
NAMES = "tracewm"  # our entry in the metadata: the variables' names, and a discrete action's labels


def read(path: Path) -> Read:
    """From its main_data.hdf5."""
    within_limit(path.stat().st_size)
    try:
        metadata = dict(json.loads(path.with_name("metadata.json").read_bytes()))
        spaces = {
            k: json.loads(metadata.get(f"{k}_space") or "{}") for k in ("observation", "action")
        }
    except (OSError, TypeError, ValueError):
        raise UserError("the metadata.json beside it is missing or damaged.") from None
    with opened(path) as file:
        episodes = [file[name] for name in sorted(file, key=lambda name: (len(name), name))]
        budget = Budget()

        def gathered(name: str) -> list[np.ndarray]:
            return [np.hstack(list(_leaves(x[name], budget))) for x in episodes]

        seen, acted = gathered("observations"), gathered("actions")
        arrays = {key: np.concatenate(gathered(name)) for key, name in FLAGS.items()}
        arrays["action"], arrays["episode"] = (
            np.concatenate(acted),
            episode_numbers(list(map(len, acted))),
        )
        arrays["next_state"] = np.concatenate([x[1:] for x in seen])
        arrays["state"] = np.concatenate([x[:-1] for x in seen])
        if labels := (names := dict(metadata.get(NAMES, {}))).get("choices"):
            arrays["action"] = np.take(labels, arrays["action"])
    kinds = zip(("state", "action"), spaces.values(), strict=True)
    labelled = [key for key, space in kinds if space.get("type") in ("Discrete", "MultiDiscrete")]
    return as_table(arrays, labelled, names)


def _leaves(node: Any, budget: Budget) -> Iterator[np.ndarray]:
    """The arrays of a dictionary or a tuple, by name, each (T, columns)."""
    if isinstance(node, h5py.Group):
        for name in sorted(node):
            yield from _leaves(node[name], budget)
    elif node.ndim > 3:
        raise UserError(f"{node.name} holds pictures, which only a Dataset's own .npz can.")
    else:
        yield budget.read(node).reshape(len(node), -1)


def write(data: Dataset, name: str, folder: Path) -> None:
    """Whole, or not at all."""
    bounds = np.r_[0, np.flatnonzero(data.ends()) + 1]
    spaces = {"observation_space": data.state_space, "action_space": data.action_space}
    states, actions = data.variables()
    discrete = isinstance(data.action_space, Discrete)
    metadata = {key: json.dumps(_described(space)) for key, space in spaces.items()} | {
        "dataset_id": name,
        "minari_version": VERSION,
        "data_format": "hdf5",
        "total_episodes": len(bounds) - 1,
        "total_steps": len(data),
        NAMES: {
            "state": states.titles(),
            "action": actions.names if discrete else actions.titles(),
            "choices": data.labels.get(actions.names[0]) if discrete else None,
        },
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch, "draft", "data")).mkdir(parents=True)
        with h5py.File(draft / "main_data.hdf5", "w", track_order=True) as file:
            for i, (start, end) in enumerate(pairwise(bounds)):
                group, rows = file.create_group(f"episode_{i}"), slice(start, end)
                group.attrs.update(id=i, total_steps=end - start)
                seen = np.vstack([data.states[rows], data.next_states[end - 1]])
                group["observations"] = _stored(seen, data.state_space)
                group["actions"] = _stored(data.actions[rows], data.action_space)
                group["rewards"], group["terminations"] = data.rewards[rows], data.terminated[rows]
                group["truncations"] = (np.arange(start, end) == end - 1) & ~data.terminated[rows]
                group.create_group("infos")
        (draft / "metadata.json").write_text(json.dumps(metadata))
        draft.parent.rename(folder)


def _stored(x: np.ndarray, space: Box | Discrete) -> np.ndarray:
    return x[:, 0].astype(np.int64) if isinstance(space, Discrete) else x.astype(np.float64)


def _described(space: Box | Discrete) -> dict[str, Any]:
    if isinstance(space, Discrete):
        return {"type": "Discrete", "dtype": "int64", "start": 0, "n": int(space.n)}
    limits = {"low": space.low.tolist(), "high": space.high.tolist()}
    return {"type": "Box", "dtype": "float64", "shape": list(space.shape), **limits}
