"""dm_control and MinAtar."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import build, run

from rltrace.algorithms import TD, StreamQ
from rltrace.core.errors import UserError
from rltrace.envs import DMC, MinAtar
from rltrace.envs.minatar import GAMES


@pytest.mark.parametrize("name", ["cheetah-run", "ball_in_cup-catch", "finger-turn_easy"])
def test_a_dm_control_episode_is_the_suites_own(name):
    ours = DMC(id=name.upper().replace("-", "/")).make()
    from dm_control import suite

    theirs = suite.load(*name.split("-"), {"random": 7})
    ours.reset(seed=7)
    outcome, truncated = theirs.reset(), False
    ours.action_space.seed(0)
    while not outcome.last():
        assert not truncated
        outcome = theirs.step(action := ours.action_space.sample())
        obs, reward, terminated, truncated, _ = ours.step(action)
        assert (reward, terminated) == (outcome.reward, False)
    assert truncated
    assert np.array_equal(obs, np.hstack([np.ravel(x) for x in outcome.observation.values()]))


WITHOUT_GL = """
import ctypes, sys
load = ctypes.CDLL.__init__
def no_gl(self, name, *args, **keys):
    if "GL" in str(name) or "OSMesa" in str(name):
        raise OSError(name)
    load(self, name, *args, **keys)
ctypes.CDLL.__init__ = no_gl
from causalwm.cli import main
for env in ["dmc cheetah-run", "dmc quadruped-escape", "gym HalfCheetah-v5", "minatar breakout"]:
    group, name = env.split()
    keys = f"algo=stream_ac env={group} env.id={name} env.max_steps=5 steps=10 out={name}"
    assert main(["train", *keys.split()]) == main(["eval", f"run={name}", "episodes=1"]) == 0
assert "libGL" not in open("/proc/self/maps").read()
assert main(["eval", "run=cheetah-run", "video=true"]) == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_state_only_runs_need_no_display_and_no_gl_library(tmp_path):
    env = {k: x for k, x in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    command = [sys.executable, "-c", WITHOUT_GL]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "needs EGL" in done.stderr
    assert not re.search("warning|traceback", done.stderr.lower())
    assert not list(tmp_path.glob("*.TXT"))


@pytest.mark.parametrize("game", GAMES)
def test_a_minatar_episode_follows_from_its_seed(game):
    env = MinAtar(id=game).make()

    def first_steps(last_action):
        for seed in range(30):  # some of which begin with a sticky action
            env.unwrapped.game.last_action = last_action
            env.reset(seed=seed)
            yield [env.step(0)[0] for _ in range(4)]

    assert np.array_equal(list(first_steps(1)), list(first_steps(2)))


def test_images_get_a_convolution_unless_it_is_turned_off():
    def shapes(**keys):
        layers = build(StreamQ(**keys), MinAtar(id="Breakout")).agent.q.layers
        return [tuple(layer.weight.shape[1:]) for layer in layers]

    assert shapes() == [(16, 3 * 3 * 4), (128, 1024), (3, 128)]
    assert shapes(filters=0) == [(128, 400), (128, 128), (3, 128)]
    assert run(TD(), MinAtar(id="breakout"), steps=20).results()["steps"] == 20


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minatar.gym", None)
    with pytest.raises(UserError, match="pip install minatar"):
        MinAtar(id="breakout").spec()
