import io

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from causalwm.data import Dataset
from causalwm.data.replay import Reader, SequenceReplay, rows_of
from rltrace.core.population import Population
from rltrace.envs.base import Spec, Transition

SPEC = Spec(Box(0, 255, (2,), np.uint8), Discrete(3), None)
LANES = Population([0, 1])
EPISODES = torch.tensor([4, 7])  # each lane's length of episode


def played(steps, rows):
    """An observation is its lane and its time in the episode; action and reward follow from it."""
    replay, lane, yes = SequenceReplay(SPEC, LANES, rows), torch.arange(2), torch.ones(2).bool()
    start = torch.stack([lane, 0 * lane], 1)
    replay.begin(start, yes)
    for step in range(steps):
        time = step % EPISODES + 1
        done, after = time == EPISODES, torch.stack([lane, time], 1)
        replay.add(
            Transition(None, time % 3, 10.0 * time, after, done & (lane == 0), done, start, yes)
        )
    return replay


def reader(replay, holds_out=False, context=3):
    return Reader(replay, LANES, torch.arange(2), 1, (16, 5, 2), context, holds_out)


@pytest.mark.parametrize("rows", [3, 17, 1000])
def test_windows_follow_on_and_never_join_steps_that_did_not(rows):
    source, last, carried = reader(played(40, rows)), torch.full((2, 1, 16), -9), 0
    for count in range(20):
        source.read(torch.tensor([count] * 2))
        window = source.window
        lane, time = window.obs.long().unbind(-1)
        assert window.obs.dtype == torch.uint8
        assert (lane == torch.arange(2)[:, None, None]).all()
        known = window.first[:, :5] == 0
        assert (time == torch.cat([last, time[:, :-1]], 1) + 1)[known].all()
        assert (window.reward[:, :5] == 10 * time)[known].all()
        assert (window.action.argmax(1)[:, :5] == time % 3)[known].all()
        assert torch.equal(window.terminated[:, :5] == 1, (time == 4) & (lane == 0))
        last, carried = time[:, -1:], carried + known[:, 0].sum()
    assert carried > 50


def test_held_out_rows_are_never_trained_on():
    states = np.arange(100.0)
    log = Dataset(states, states, states, states + 1, 0 * states, 0 * states)
    replay = SequenceReplay(
        Spec(log.state_space, log.action_space, None), Population([0]), rows_of(log)
    )
    replay.fill(log)
    seen = {}
    for holds_out in (False, True):
        source = Reader(replay, Population([0]), torch.tensor([0]), 1, (200, 5, 2), 2, holds_out)
        source.read(torch.tensor([0]))
        seen[holds_out] = set(source.window.obs.flatten().tolist())
        held = set(source.spread(20, held_out=True).obs.flatten().tolist())
        assert held == set(range(91, 101))  # the figures show these, also once they are trained on
    assert seen[True] == set(range(91))
    assert seen[False] > held


def test_a_data_set_keeps_each_episodes_first_and_last_state():
    states, after = [0, 1, 50, 51, 70], [1, 2, 51, 52, 71]
    log = Dataset(states, [0, 1, 0, 1, 1], [1, 2, 3, 4, 5], after, [0, 1, 0, 0, 0], [0] * 5)
    replay = SequenceReplay(
        Spec(log.state_space, log.action_space, None), Population([0]), rows_of(log)
    )
    replay.fill(log)
    assert replay.obs[:8].flatten().tolist() == [0, 1, 2, 50, 51, 52, 70, 71]
    action, reward, terminated, first = replay.facts[:8, 0].T.tolist()
    assert (action, reward) == ([0, -1, 1, 0, -1, 1, 0, 1], [0, 1, 2, 0, 3, 4, 0, 5])
    assert (terminated, first) == ([0, 0, 1, 0, 0, 0, 0, 0], [1, 0, 0, 1, 0, 0, 1, 0])


def test_only_the_filled_part_is_saved():
    replay, empty = played(9, 10**6), played(0, 10**6)
    torch.save(replay.state_dict(), file := io.BytesIO())
    assert file.tell() < 5000
    empty.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(empty.count, replay.count)
    assert all(
        torch.equal(getattr(empty, x)[:12], getattr(replay, x)[:12]) for x in ("obs", "facts")
    )
