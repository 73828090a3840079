"""Users' tables: how they are saved must not change what is read."""

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import seeds
from hypothesis import given

from causalwm.data import Dataset, File
from causalwm.data.dataset import ARRAYS
from causalwm.data.formats import tables
from rltrace.core.errors import UserError

CLEAN = """ep,t,room temp,dose,r
1,0,0.25,1,0.5
1,1,0.5,2,1.5
1,2,0.75,3,2.5
2,0,100.25,1,0.5
2,1,100.5,3,1.5
2,2,100.75,2,2.5
"""
KEYS = {"state": ["room temp"], "action": ["dose"], "reward": "r", "episode": "ep", "time": "t"}
HEADER, *ROWS = CLEAN.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        path, content = tmp_path / "log.csv", text if isinstance(text, bytes) else text.encode()
        path.write_bytes(content)
        data = File(path=str(path), **KEYS | keys).read(None)
        assert path.read_bytes() == content
        return data

    return read


def assert_same(first, second):
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)


def frame():
    return pd.DataFrame([map(float, row.split(",")) for row in ROWS], columns=HEADER.split(","))


def test_no_transition_joins_two_episodes(read):
    data = read(CLEAN)
    assert (data.next_states - data.states).ravel().tolist() == [0.25] * 4
    assert data.ends().tolist() == [False, True, False, True]
    assert not data.terminated.any()
    assert "Dropped 2 rows at an episode's end" in data.summary()


@pytest.mark.parametrize("episode", ["ep", None])
def test_nor_with_stored_successors(episode):
    rows = frame().assign(after=lambda x: x["room temp"] + 0.25)
    data = Dataset.from_frame(rows, **KEYS | {"episode": episode, "time": None}, next_state="after")
    assert (data.next_states - data.states).ravel().tolist() == [0.25] * 6
    assert np.flatnonzero(data.ends()).tolist() == [2, 5]


def test_nor_where_the_successors_were_made_by_shifting_a_column(read):
    rows = frame().assign(after=lambda x: x["room temp"].shift(-1))
    assert_same(Dataset.from_frame(rows, **KEYS, next_state="after"), read(CLEAN))


def test_an_episode_column_that_was_not_chosen_is_pointed_out(read):
    with pytest.raises(UserError, match=r"dataset\.episode=ep"):
        read(CLEAN, episode=None, time=None)


@given(seeds)
def test_the_order_of_the_rows_does_not_matter(seed):
    shuffled = frame().sample(frac=1, random_state=seed)
    assert_same(Dataset.from_frame(shuffled, **KEYS), Dataset.from_frame(frame(), **KEYS))


def test_interleaved_episodes_need_no_time(read):
    mixed = "\n".join([HEADER, *(ROWS[i] for i in (0, 3, 1, 4, 2, 5))])
    assert_same(read(mixed, time=None), read(CLEAN))


def test_whole_numbers_are_continuous_unless_declared(read):
    assert isinstance(read(CLEAN).action_space, Box)
    declared = read(CLEAN, categorical=["dose"])
    assert (declared.action_space, declared.labels) == (Discrete(3), {"dose": ["1", "2", "3"]})


def test_labels_are_kept_whatever_their_case(tmp_path):
    rows = {"site": ["N", "S", "n", "N"], "price": ["low", "High ", "high", "high"], "r": [1] * 4}
    data = Dataset.from_frame(rows, state="site", action="price", reward="r", one_step=True)
    data.save(tmp_path / "log.npz")
    for one in (data, Dataset.load(tmp_path / "log.npz")):
        assert one.labels == {"site": ["N", "S"], "price": ["high", "low"]}
        assert np.hstack(one.values()[:2]).tolist() == [[0, 1], [1, 0], [0, 0], [0, 0]]
        assert one.terminated.all()


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("2,0,", "\n,,,,\n2,0,") + "\n\n",
    "title": "Dose log, March\n\n" + CLEAN,
    "padded title": "Dose log,,,,\n" + CLEAN,
    "other header": CLEAN.replace(HEADER, "EP, T, Room_Temp , Dose,R"),
    "spaces": CLEAN.replace(",", ", "),
    "dates": CLEAN.replace("1,0,", "1,30.01.2024,")
    .replace("1,1,", "1,31.01.2024,")
    .replace("1,2,", "1,01.02.2024,")
    .replace("2,0,", "2,30.01.2024,")
    .replace("2,1,", "2,31.01.2024,")
    .replace("2,2,", "2,01.02.2024,"),
}
SAVED["all at once"] = "\ufeffLog;;;;\r\n" + SAVED["semicolons and decimal commas"].upper()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(name, read):
    assert_same(read(SAVED[name]), read(CLEAN))


BAD = {
    "row 3, column room temp: the cell is empty": CLEAN.replace("1,1,0.5,", "1,1,,"),
    "row 6, column dose: 'inf' is not finite": CLEAN.replace("100.5,3", "100.5,inf"),
    "row 4, column r: 'x' is not a number": CLEAN.replace("3,2.5", "3,x"),
    "no column dose.*doze": CLEAN.replace("dose", "doze"),
    "row 7 has 3 cells.*cut short": CLEAN[:-9],
    "row 4, column t: the time '1' is also that of row 3": CLEAN.replace("1,2,0.75", "1,1,0.75"),
    "columns 3 and 4 are both": CLEAN.replace("dose", "room temp"),
    "thousands or decimals": "ep;t;room temp;dose;r\n1;0;1,250;1;0\n1;1;1,500;1;0\n",
    "not UTF-8": CLEAN.encode("utf-16"),
    "no rows": HEADER + "\n",
    "empty": "",
}


@pytest.mark.parametrize("message", BAD)
def test_a_fault_is_named_with_its_place(message, read):
    with pytest.raises(UserError, match=message):
        read(BAD[message])


def test_dropping_a_row_does_not_join_its_neighbours(read):
    data = read(CLEAN.replace("1,1,0.5,", "1,1,,"), missing="drop")
    assert data.states.ravel().tolist() == [100.25, 100.5]
    assert "Dropped 1 row with an empty cell" in data.summary()


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "log.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)  # a hole, which takes no room
    with pytest.raises(UserError, match="the limit is 4 GB"):
        File(path=str(path), **KEYS).read(None)


def test_parquet_and_arrays_give_the_same(read, tmp_path):
    (rows := frame()).to_parquet(path := tmp_path / "log.parquet")
    assert_same(File(path=str(path), **KEYS).read(None), read(CLEAN))
    columns = rows["room temp"], rows["dose"], rows["r"]
    assert_same(Dataset.from_arrays(*columns, episodes=rows["ep"]), read(CLEAN))
