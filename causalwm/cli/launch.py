"""From a composed config to a finished run, and what to tell the user about it."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from rltrace.core.errors import UserError
from rltrace.core.experiment import Drawing, compare
from rltrace.core.folder import RunFolder
from rltrace.core.job import Job
from rltrace.core.runner import train
from rltrace.core.settings import from_target


def launch(config: dict[str, Any], out: str) -> None:
    if "compare" in config:
        runs = compare(*experiment(config), out)
        tables = [f"{name}\n{run.results.table(3)}" for name, run in runs.items()]
    else:
        tables = [train(Job.from_config(config), out).results.table()]
    folder = RunFolder(out)
    program = (
        "tensorboard"
        if shutil.which("tensorboard")
        else Path(sys.executable).with_name("tensorboard")
    )
    print("", "\n\n".join(tables), "", sep="\n")
    print(f"Results: {folder.results}\nFigures: {folder.figures}")
    print(f"Curves:  {shlex.join([str(program), '--logdir', str(folder.path)])}", flush=True)


def experiment(config: dict[str, Any]) -> tuple[dict[str, Job], Drawing]:
    """The jobs and the figure of an experiment's config."""
    shared = {key: x for key, x in config.items() if key not in ("algo", "compare", "figure")}
    if "_target_" in (config.get("algo") or {}):
        raise UserError("algo: this experiment chooses its own algorithms. Leave out algo=...")
    drawing = from_target(config["figure"], "figure.")
    assert isinstance(drawing, Drawing)
    algos = {
        name: from_target(algo, f"compare.{name}.") for name, algo in config["compare"].items()
    }
    return {
        name: Job.from_config({**shared, "algo": algo}) for name, algo in algos.items()
    }, drawing
