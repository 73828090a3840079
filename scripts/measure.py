"""Run one `tracewm` command with a clock on its parts, and print their seconds as JSON.

usage: python scripts/measure.py [--prepare] VERB key=value ...

With --prepare, a run that compiles stops once its last stage is ready.
"""

import contextlib
import json
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from causalwm.cli import collect_rarely, main

seconds: Counter[str] = Counter()


def clocked(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*arguments: Any, **keys: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments, **keys)
        if (torch := sys.modules["torch"]).cuda.is_initialized():
            torch.cuda.synchronize()
        seconds[part] += time.perf_counter() - start
        return result

    return timed


def watch_training(only_prepare: bool) -> None:
    from rltrace.core import runner

    run_stage = runner._run_stage

    def timed_stage(run: runner.Run, stage: Any, board: Any) -> None:
        stage.prepare = clocked("prepare", stage.prepare)
        stage.advance = clocked("library", stage.advance)
        seconds["compiled"] += stage.compiled
        is_last = stage is run.algorithm.stages[-1]
        if is_last and only_prepare and seconds["compiled"]:
            stage.prepare()
            raise SystemExit
        run_stage(run, stage, board)
        if is_last and "steps" in (results := run.algorithm.results()):
            seconds["steps"] = int(results["steps"].sum())

    runner._run_stage = timed_stage


def watch_answering() -> None:
    from causalwm.answers import whatif

    whatif.answers = clocked("library", whatif.answers)


if __name__ == "__main__":
    collect_rarely()
    words = [word for word in sys.argv[1:] if word != "--prepare"]
    if words[0] == "train":
        watch_training("--prepare" in sys.argv)
    else:
        watch_answering()
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):
        assert main(words) == 0
    # getrusage would count the parent's peak too.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps({**seconds, "memory": int(peak) * 1024 / 1e9}))
