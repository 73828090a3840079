"""From a composed config to a finished run, and what to tell the user about it."""

import logging
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from rltrace.core.errors import UserError
from rltrace.core.experiment import Drawing, compare
from rltrace.core.folder import RunFolder
from rltrace.core.job import Job
from rltrace.core.runner import has_finished, train
from rltrace.core.settings import from_target

log = logging.getLogger(__name__)

REFERRED_TO = ("algo", "data", "figure")  # the keys of an experiment that are not its jobs'


def launch(config: dict[str, Any], out: str, again: bool = True) -> None:
    """Without `again`, a finished run is left as it is."""
    if "compare" in config:
        jobs, drawing = experiment(config)
        table = drawing.table(compare(jobs, drawing, out))
    else:
        job = Job.from_config(config)
        if not again and has_finished(job, out):
            log.info(f"Run {out}: finished already")
            return
        table = train(job, out).results.table()
    folder = RunFolder(out)
    program = (
        "tensorboard"
        if shutil.which("tensorboard")
        else Path(sys.executable).with_name("tensorboard")
    )
    print("", table, "", sep="\n")
    print(f"Results: {folder.results}\nFigures: {folder.figures}")
    print(f"Curves:  {shlex.join([str(program), '--logdir', str(folder.path)])}", flush=True)


def experiment(config: dict[str, Any]) -> tuple[dict[str, Job], Drawing]:
    """The jobs and the figure of an experiment's config.

    Each algorithm in `compare` runs on each of `tasks`: changes to the config, and perhaps `only`
    the names of the algorithms to run.
    """
    if "_target_" in (config.get("algo") or {}):
        raise UserError("algo: this experiment chooses its own algorithms. Leave out algo=...")
    drawing = from_target(config["figure"], "figure.") if "figure" in config else Drawing()
    assert isinstance(drawing, Drawing)
    jobs, shared = {}, {key: x for key, x in config.items() if key not in REFERRED_TO}
    for task, changes in shared.pop("tasks", {"": {}}).items():
        keys: Any = OmegaConf.to_container(OmegaConf.merge(shared, changes))
        algos = keys.pop("compare")
        for name in keys.pop("only", algos):
            algo = from_target(algos[name], f"compare.{name}.")
            jobs[f"{task}/{name}".lstrip("/")] = Job.from_config({**keys, "algo": algo})
    return jobs, drawing
