"""Other libraries' files. Each has episodes near 0 and near 100, and the second terminates."""

from pathlib import Path

import h5py
import minari
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from causalwm.data import Dataset, File, Minari
from causalwm.data.dataset import ARRAYS
from rltrace.core.errors import UserError

SAMPLES = Path(__file__).parents[3] / "shared/data"
S = np.array([[0.0], [1], [2], [100], [101], [102]])
A, R = np.linspace(-1, 1, 6)[:, None], np.arange(6.0)
ENDED, TIMED_OUT = R == 5, R == 2
D4RL = {"observations": S, "actions": A, "rewards": R[:, None], "terminals": ENDED}
NEORL = {"obs": S, "next_obs": S + 1, "action": A, "reward": R[:, None], "done": ENDED[:, None]}
EPISODES = {
    f"{name}_{i}": x[3 * i : 3 * i + 3]
    for name, x in {"observations": S, "actions": A, "rewards": R[:, None]}.items()
    for i in (0, 1)
}
FILES = {  # and the rows that are kept
    "d4rl.hdf5": (D4RL | {"timeouts": TIMED_OUT}, 5),
    "successors.hdf5": (D4RL | {"timeouts": TIMED_OUT, "next_observations": S + 1}, 6),
    "d3rlpy1.h5": (D4RL | {"episode_terminals": ENDED | TIMED_OUT}, 5),
    "d3rlpy2.h5": (EPISODES | {"num_episodes": 2, "terminated_0": False, "terminated_1": True}, 5),
    "neorl.npz": (NEORL | {"index": np.array([0, 3])}, 6),
    "neorl2.npz": (NEORL | {"truncated": TIMED_OUT}, 6),
}


def written(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return File(path=str(path))


@pytest.mark.parametrize("name", FILES)
def test_episodes_stay_apart_and_the_terminal_row_is_kept(name, tmp_path):
    arrays, rows = FILES[name]
    data = written(tmp_path / name, arrays).read(None)
    assert (len(data), data.ends().sum()) == (rows, 2)
    np.testing.assert_allclose(data.next_states - data.states, 1)
    assert data.rewards[data.terminated].tolist() == [5]


@pytest.mark.parametrize("name", ["d4rl.hdf5", "neorl.npz"])
def test_a_file_that_was_cut_short_is_refused(name, tmp_path):
    source = written(path := tmp_path / name, FILES[name][0])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match="cut short"):
        source.read(None)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("more", [{}, {"tracewm_format": 1}])
def test_no_object_in_a_file_is_unpickled(more, tmp_path):
    trap = np.array([Trap(tmp_path / "ran")])
    with pytest.raises(UserError, match="damaged"):
        written(tmp_path / "log.npz", {"states": trap, "actions": A} | more).read(None)
    assert not (tmp_path / "ran").exists()
    np.load(tmp_path / "log.npz", allow_pickle=True)["states"]
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("actions", [A, list("abbacc")], ids=["numbers", "labels"])
def test_minari_reads_our_export_and_so_do_we(actions, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    data = Dataset.from_arrays(S, actions, R, S + 1, ENDED, TIMED_OUT, state_names=["level"])
    data.to_minari("plant/log-v0")
    first, second = minari.load_dataset("plant/log-v0").iterate_episodes()
    assert second.observations.ravel().tolist() == [100, 101, 102, 103]
    assert (first.truncations[-1], second.terminations[-1]) == (True, True)

    back = Minari(id="plant/log-v0").read(None)
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(back, name), getattr(data, name), name)
    assert (back.state_names, back.labels) == (["level"], data.labels)
    with pytest.raises(UserError, match="exists"):
        data.to_minari("plant/log-v0")


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the published sample files are absent")
def test_published_files():
    pole = File(path=str(SAMPLES / "d3rlpy_cartpole_v1.1.0.h5")).read(None)
    assert (pole.ends().sum(), pole.terminated.sum()) == (1582, 1448)
    assert pole.action_space == Discrete(2)
    door = Minari(path=str(SAMPLES / "minari/D4RL/door/human-v2")).read(None)
    assert (door.ends().sum(), door.states.shape, door.actions.shape[1]) == (25, (6729, 39), 28)
