"""dm_control from pixels: its distractors, its videos and its workers."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import needs_egl
from PIL import Image

from rltrace.core.errors import UserError
from rltrace.envs import DMC
from rltrace.simulators import backgrounds

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="no ffmpeg")


def episode(name, steps=12, **keys):
    env = DMC(id=name, **keys).make()
    env.reset(seed=1)
    outcomes = [env.step(env.action_space.high / 2) for _ in range(steps)]
    return np.array([x[0] for x in outcomes]), np.array([x[1] for x in outcomes])


def clip(path, shades):
    first, *rest = (Image.new("L", (40, 30), shade) for shade in shades)
    first.save(path, save_all=True, append_images=rest, duration=40)


@needs_egl
def test_the_four_variants():
    clean, paid = episode("cheetah-run", pixels=True)
    video, sensor, jitter = (
        episode("cheetah-run", distractor=f"video{x}") for x in ("", "_sensor", "_jitter")
    )
    assert (clean.shape, clean.dtype) == ((12, 64, 64, 3), np.uint8)
    assert paid == pytest.approx(episode("cheetah-run", 24)[1].reshape(12, 2).sum(1))
    body = clean.argmax(-1) == 0
    assert 0.01 < body.mean() < 0.2
    assert np.array_equal(video[0][body], clean[body])
    assert (np.ptp(video[0], axis=-1) == 0).mean() > 0.8  # grey
    assert (video[0][0, :8] != video[0][-1, :8]).mean() > 0.5  # and moving
    assert np.array_equal(sensor[0], video[0])
    assert np.array_equal(video[1], paid)
    assert np.array_equal(jitter[1], paid)
    assert (jitter[0][-1] == 0).all((1, 2)).any() or (jitter[0][-1] == 0).all((0, 2)).any()


@needs_egl
@needs_ffmpeg
def test_a_users_video_is_the_background_and_shifts_the_sensor(tmp_path):
    clip(tmp_path / "it's -a clip.GIF", [255, 254])
    pictures, paid = episode("cheetah-run", 3, distractor="video_sensor", videos=str(tmp_path))
    assert pictures[:, :8].min() >= 250
    assert paid == pytest.approx([1, 1, 1], abs=0.2)  # two frames at half of the top speed


@needs_ffmpeg
def test_a_video_plays_back_and_forth(tmp_path):
    clip(tmp_path / "a.gif", [0, 100, 200])
    frame = backgrounds.draw(backgrounds.videos_in(str(tmp_path)), np.random.default_rng(0))
    assert "0121012" in "".join(str(round(frame(t).mean() / 100)) for t in range(11))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("file", "words"),
    [(None, "no such folder"), ("a.txt", "it has no"), ("a.mp4", "a.mp4 is damaged")],
)
def test_bad_videos_are_named(tmp_path, file, words):
    if file:
        (tmp_path / file).write_text("text")
    with pytest.raises(UserError, match=words):
        DMC(
            id="walker-walk", distractor="video", videos=str(tmp_path / ("" if file else "x"))
        ).spec()


@needs_egl
def test_a_worker_that_dies_is_reported_and_replaced():
    env = DMC(id="reacher-easy", pixels=True).make()
    env.unwrapped.worker.process.kill()
    with pytest.raises(UserError, match="worker ended"):
        env.reset()
    assert episode("reacher-easy", 1, pixels=True)[0].any()


NO_GL = """
import ctypes
load = ctypes.CDLL.__init__
def no_gl(self, name, *args, **keys):
    if "GL" in str(name):
        raise OSError(name)
    load(self, name, *args, **keys)
ctypes.CDLL.__init__ = no_gl
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems need no EGL")
@pytest.mark.slow
def test_without_a_gl_library_the_package_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NO_GL)  # which the workers run too
    env = {k: x for k, x in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    keys = "train algo=ifactor env=dmc env.id=walker-walk env.distractor=video out=run"
    command, env = (
        [sys.executable, "-m", "causalwm.cli", *keys.split()],
        env | {"PYTHONPATH": str(tmp_path)},
    )
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "libegl1" in done.stderr) == (2, True)
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()
