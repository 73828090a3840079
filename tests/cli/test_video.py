import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import needs_egl
from PIL import Image

from rltrace.online import video


def seconds(path):
    with Image.open(path) as gif:
        return sum(gif.seek(i) or gif.info["duration"] for i in range(gif.n_frames)) / 1000


@pytest.mark.parametrize(
    "env",
    [
        "gridworld",
        "pendulum",
        "mountain_car",
        "gym env.id=CartPole-v1",
        "minatar env.id=breakout",
        pytest.param("dmc env.id=cheetah-run", marks=needs_egl),
        pytest.param("gym env.id=Hopper-v5", marks=needs_egl),
    ],
)
def test_eval_records_an_episode_that_moves(tracewm, env):
    tracewm("train", *f"algo=stream_td env={env} env.max_steps=12 steps=2 out=run".split())
    status, out, _ = tracewm("eval", "run=run", "episodes=1", "video=true")
    assert (status, "run/eval.gif" in out) == (0, True)
    with Image.open("run/eval.gif") as gif:
        assert gif.n_frames >= 2  # equal frames are merged
        assert max(gif.size) >= 300


def test_it_is_the_chosen_members_first_episode_in_real_time(tracewm, monkeypatch):
    tracewm("train", "seeds=3", "episodes=1", "out=run")
    for member in range(3):
        tracewm("eval", "run=run", "episodes=1", f"video={member}.GIF", f"member={member}")
    rows = csv.DictReader(Path("run/eval.csv").read_text().splitlines())
    lengths = [float(row["steps_per_episode"]) for row in rows]
    assert [10 * seconds(f"{member}.GIF") for member in range(3)] == pytest.approx(lengths)
    assert len(set(lengths)) > 1

    monkeypatch.setattr(video, "GIF_FRAMES", 8)
    tracewm("eval", "run=run", "video=short.gif", f"member={lengths.index(max(lengths))}")
    with Image.open("short.gif") as gif:
        assert gif.n_frames <= 8 < max(lengths)
    assert 10 * seconds("short.gif") == pytest.approx(max(lengths), rel=0.25)


def test_the_default_member_has_the_best_setting(tracewm):
    tracewm("train", "algo.lr=[1000,0,0.2]", "seeds=2", "out=run")
    assert "member 4" in tracewm("eval", "run=run", "episodes=1", "video=true")[1]
    assert "diverged" in tracewm("eval", "run=run", "video=true", "member=0")[2]


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="no ffmpeg")
def test_mp4(tracewm):
    tracewm("train", "env=baird", "env.max_steps=15", "episodes=1", "out=run")
    assert tracewm("eval", "run=run", "episodes=1", "video=-a: b.mp4")[0] == 0
    probe = "ffprobe -v error -show_entries stream=nb_frames -of csv=p=0"
    assert int(subprocess.check_output([*probe.split(), "file:-a: b.mp4"])) == 15


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("video=a.avi", ".gif or .mp4"),
        ("video=a.mp4", "needs the ffmpeg"),
        ("video=missing/a.gif", "folder that exists"),
        ("video=true member=1", "expected 0 to 0"),
        ("member=0", "video=true"),
        ("video=true", "cannot render"),
    ],
)
def test_a_video_that_cannot_be_made_is_refused_at_once(tracewm, arguments, words, monkeypatch):
    tracewm("train", "env=gym", "env.id=Corridor-v0", "episodes=1", "out=run")
    before = os.listdir("run")
    monkeypatch.setenv("PATH", "")
    status, _, err = tracewm("eval", "run=run", *arguments.split())
    assert (status, words in err) == (2, True)
    assert (os.listdir(), os.listdir("run")) == (["run"], before)


@pytest.mark.slow
@needs_egl
def test_the_compiler_still_loads_after_rendering(tmp_path):
    program = """from causalwm.cli import main
main("train algo=stream_ac env=gym env.id=Hopper-v5 env.max_steps=3 steps=3 out=run".split())
assert main("eval run=run video=true episodes=1".split()) == 0
import torch._dynamo"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
