from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from causalwm.data import Dataset
from rltrace.core.errors import UserError

ROWS = {
    "states": [[0, 5], [1, 5], [2, 5]],
    "actions": [1, 0, 1],
    "rewards": [0.5, 0, 1],
    "next_states": [[1, 5], [2, 5], [3, 5]],
    "terminated": [0, 0, 1],
    "truncated": [False] * 3,
}


def test_a_file_gives_back_everything(tmp_path):
    names = ["=1+1", "température °C"]
    saved = Dataset(**ROWS, action_space=Discrete(4), state_names=names)
    saved.save(tmp_path / "log.npz")
    loaded = Dataset.load(tmp_path / "log.npz")
    np.testing.assert_equal(vars(loaded), vars(saved))
    assert (loaded.state_names, loaded.action_names) == (names, ["a0"])
    assert loaded.state_space == Box(np.array([0.0, 5]), np.array([3.0, 5]), dtype=float)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"rewards": [0, np.nan, 1]}, r"rewards\[1, 0\] is not finite"),
        ({"actions": [1, 0]}, "actions has shape"),
        ({"actions": ["up", "up", "up"]}, "actions: expected numbers"),
        ({"states": [[0, 5], [1], [2, 5]]}, "states: expected numbers"),
        ({"states": []}, "states: expected numbers"),
        ({"next_states": [1, 2, 3]}, "next_states has shape"),
        ({"terminated": [0, 2, 1]}, r"terminated\[1, 0\] is not true or false"),
        ({"action_space": Discrete(1)}, r"actions\[0, 0\] is not 0 to 0"),
        ({"state_space": Discrete(9)}, "states has 2 columns"),
        ({"state_names": "xy"}, "a list of 2"),
        ({"state_names": ["x", "a0"]}, "a0 names two"),
    ],
)
def test_bad_arrays_are_named(change, words):
    with pytest.raises(UserError, match=words):
        Dataset(**ROWS | change)


def test_other_files_are_refused(tmp_path):
    Dataset(**ROWS).save(path := tmp_path / "log.npz")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for write, words in [
        (lambda: path.write_bytes(whole[:-200]), "damaged"),
        (lambda: path.write_bytes(b""), "damaged"),
        (lambda: path.write_text("x,y\n1,2\n"), "not a data set"),
        (lambda: np.savez(path, x=[1]), "not a data set"),
        (lambda: np.savez(path, **arrays | {"states": [Path()]}), "damaged"),  # never unpickled
        (lambda: np.savez(path, **arrays | {"tracewm_format": 2}), "format 2"),
    ]:
        write()
        with pytest.raises(UserError, match=words):
            Dataset.load(path)
