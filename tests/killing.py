"""Train in a process that dies by SIGKILL at a chosen moment."""

import itertools
import multiprocessing
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import shorten_rounds

from rltrace.core import runner
from rltrace.core.job import Job

TOOL, START = 4, sys.monitoring.events.PY_START


@contextmanager
def watching(call):
    """`call` gets the name of each of the project's functions as it starts."""

    def start(code, _):
        mine = "rltrace" in code.co_filename or "causalwm" in code.co_filename
        return call(code.co_name) if mine else sys.monitoring.DISABLE

    sys.monitoring.use_tool_id(TOOL, "killing")
    sys.monitoring.register_callback(TOOL, START, start)
    sys.monitoring.set_events(TOOL, START)
    try:
        yield
    finally:
        sys.monitoring.set_events(TOOL, 0)
        sys.monitoring.free_tool_id(TOOL)


def killed(job, out, name, count, checkpoint_seconds=0):
    """Whether it died at call number `count` of the function `name`, or of any if that is `None`.

    "write" is in the middle of a checkpoint, and "swap" between the renamings that follow.
    """
    processes = multiprocessing.get_context("forkserver")
    modules = [
        "killing",
        "rltrace.algorithms",
        "causalwm.algorithms",
        "torch._dynamo",
        "minatar.gym",
    ]
    processes.set_forkserver_preload(modules)
    config = {**job.to_config(), "checkpoint_seconds": checkpoint_seconds}
    child = processes.Process(target=_train, args=(config, out, name, count))
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def _train(config, out, name, count):
    calls, patch, replace = itertools.count(), pytest.MonkeyPatch(), Path.replace

    def reached(event):
        if name in (None, event) and next(calls) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    def renaming(path, target):
        if (path.name, name) == (".checkpoint.pt.part", "swap"):
            reached("swap")
        return replace(path, target)

    def sync(descriptor):
        if name == "write" and (draft := out / ".checkpoint.pt.part").exists():
            os.truncate(draft, 100)
            reached("write")

    shorten_rounds(patch)
    patch.setattr(runner, "BOARD_SECONDS", 0)
    patch.setattr(os, "fsync", sync)
    patch.setattr(Path, "replace", renaming)
    with watching(reached):
        runner.train(Job.from_config(config), out)
