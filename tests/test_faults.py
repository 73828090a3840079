"""Kills, a full disk, damage and a move, for one algorithm of each family."""

import os
import random
import resource
import shutil

import pytest
import torch
from cases import assert_same_run, job_for
from helpers import shorten_rounds
from killing import killed, watching

from rltrace.core import checkpoint, runner
from rltrace.core.errors import UserError

KILLS = 25
FAMILIES = ["stream_ac", "ifactor", "focus", "galileo"]
pytestmark = pytest.mark.usefixtures("short_rounds")


@pytest.fixture(scope="module", params=FAMILIES)
def whole(request, tmp_path_factory):
    """A job, its unbroken run, and how many calls that made."""
    job, calls = job_for(request.param, "steps=110", "checkpoint_seconds=0", lr=0.003), []
    with pytest.MonkeyPatch.context() as patch, watching(calls.append):
        shorten_rounds(patch)
        return job, runner.train(job, tmp_path_factory.mktemp("whole")).folder.path, len(calls)


@pytest.mark.slow
def test_25_kills_change_nothing(whole, tmp_path):
    job, unbroken, calls = whole
    chance, out = random.Random(0), tmp_path / "killed"
    assert killed(job, out, None, chance.randrange(100))
    assert killed(job, out, "advance", 1)
    assert killed(job, out, "advance", 1, checkpoint_seconds=1000)  # TensorBoard is now ahead
    for moment in ("write", "swap", "write"):
        assert killed(job, out, moment, 0)
    for _ in range(KILLS - 7):
        count = chance.randrange(calls // 3)
        while not killed(job, out, None, count):  # too little was left to do
            count = chance.randrange(count)
    assert killed(job, out, "add_results", 0)
    runner.train(job, out)
    assert_same_run(unbroken, out)


def test_a_full_disk_and_then_a_move_change_nothing(whole, tmp_path, monkeypatch):
    job, unbroken, _ = whole
    out, save, limits = (
        tmp_path / "full",
        checkpoint.save,
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    last = []

    def save_with_little_room(folder, algorithm):
        if folder.checkpoint.exists():
            last.append(folder.checkpoint.read_bytes())
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(last[0]) // 2, limits[1]))
        try:
            save(folder, algorithm)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", save_with_little_room)
        with pytest.raises(OSError, match=r"checkpoint\.pt cannot be written"):
            runner.train(job, out)
    assert [(out / "checkpoint.pt").read_bytes()] == last
    assert not list(out.glob("*.part"))
    runner.train(job, moved := out.rename(tmp_path / "moved"))
    assert_same_run(unbroken, moved)


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(
    whole, tmp_path, damage, monkeypatch
):
    job, unbroken, _ = whole
    path, warnings = shutil.copytree(unbroken, tmp_path / "run") / "checkpoint.pt", []
    monkeypatch.setattr(checkpoint.log, "warning", warnings.append)
    data = bytearray(path.read_bytes())
    floats = (x for x in torch.load(path)["state"].values() if isinstance(x, torch.Tensor))
    weights = max(floats, key=lambda x: x.unique().numel()).untyped_storage()
    data[data.index(bytes(weights.tolist()))] ^= 1
    path.write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    runner.train(job, path.parent)
    assert [str(path) in text for text in warnings] == [True]
    assert_same_run(unbroken, path.parent)

    for file in (path, path.with_name("checkpoint.previous.pt")):
        os.truncate(file, 100)
    with pytest.raises(UserError, match=r"checkpoint\.pt and .*previous\.pt: damaged"):
        runner.train(job, path.parent)
