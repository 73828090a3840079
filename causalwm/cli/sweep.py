"""`tracewm train -m`: the sweep's folder, stopping it, and its summary. Hydra launches the jobs."""

import os
import secrets
import shlex
import shutil
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock
from omegaconf import DictConfig

from causalwm.cli.overrides import fixed_keys, out_of, quoted, swept_keys
from causalwm.cli.worker import Plan, run_job
from rltrace.core import signals
from rltrace.core.errors import Interrupted, UserError
from rltrace.core.folder import RunFolder
from rltrace.core.outcome import Outcome
from rltrace.core.tables import aligned, digits, lower_is_better, natural, write_csv

Call = Callable[[Callable[[DictConfig], Any], list[str]], None]


def sweep(config: DictConfig, arguments: list[str], config_dir: Path | None, call: Call) -> None:
    """`call` runs Hydra on a task, with further overrides."""
    plan, overrides = _planned(config, arguments, config_dir)
    folder = RunFolder(plan.out)
    made = [path for path in (plan.out, *plan.out.parents) if not path.exists()]
    if not (made or plan.scratch.is_dir() or _is_empty(folder)):
        raise UserError(f"out={plan.out} exists and is not a sweep. Choose another out.")

    def task(composed: DictConfig) -> float:
        return run_job(plan, composed)

    with folder.held():
        if any(job.is_live() for job in _jobs(plan)):  # they outlived an earlier command
            raise folder.in_use()
        plan.scratch.mkdir(exist_ok=True)
        try:
            with signals.handled(signals.STOP, partial(_halt, plan)):
                call(task, overrides)
        except UserError:
            if made and not _jobs(plan):
                shutil.rmtree(plan.out)
                with suppress(OSError):  # another run has come
                    for parent in made[1:]:
                        parent.rmdir()
            raise
        except Exception as error:  # the launcher's, as when a job's process is killed
            if not plan.on_cluster:
                _wait(plan)
            _summarise(plan)
            cause = " ".join(str(error).strip().splitlines()[:2])
            raise UserError(f"the launcher gave up: {cause}\n{_going_on(plan)}") from None
        except Interrupted as stop:
            _summarise(plan)
            raise Interrupted(f"Stopped. {_going_on(plan)}", stop.signal) from None
        lost = _summarise(plan)
    if lost:
        raise UserError("\n".join(lost))


def _planned(
    config: DictConfig, arguments: list[str], config_dir: Path | None
) -> tuple[Plan, list[str]]:
    """What the jobs need to know, and what Hydra does."""
    launcher, sweeper = config.hydra.launcher, config.hydra.sweeper
    if chosen := sorted({"out", "metric"} & swept_keys(arguments)):
        raise UserError(f"{chosen[0]}: a sweep has only one. Leave out the comma.")
    metric, overrides, worst = config.get("metric"), ["~hydra.callbacks.peek"], None
    if "direction" in sweeper:
        if not isinstance(metric, str):
            raise UserError("metric: a search needs a column of results.csv, as in metric=return.")
        usual = "minimize" if lower_is_better(metric) else "maximize"
        direction = sweeper.direction or usual
        overrides.append(f"hydra.sweeper.direction={direction}")
        worst = float("inf" if direction == "minimize" else "-inf")
    if launcher.get("n_jobs") == -1 and isinstance(config.threads, int) and config.threads > 1:
        from joblib import cpu_count

        overrides.append(f"hydra.launcher.n_jobs={max(1, cpu_count() // config.threads)}")
    plan = Plan(
        out=Path(out_of(config, config.hydra)).expanduser(),
        launch=secrets.token_hex(8),
        fixed=fixed_keys(arguments),
        launcher=launcher._target_.rpartition(".")[2],
        parent=os.getpid(),
        config_dir=config_dir,
        metric=metric,
        worst=worst,
    )
    return plan, [*overrides, f"hydra.sweep.dir={quoted(str(plan.scratch.absolute()))}"]


def _is_empty(folder: RunFolder) -> bool:
    return folder.path.is_dir() and not set(folder.path.iterdir()) - {folder.lock}


def _jobs(plan: Plan) -> list[RunFolder]:
    folders = map(RunFolder, sorted(plan.out.iterdir(), key=natural))
    return [job for job in folders if job.outcome.is_file()]


def _halt(plan: Plan, number: int) -> None:
    """The jobs on this machine save before their launcher is left, which would kill them."""
    signals.ignore()
    if not plan.on_cluster and plan.launcher != "BasicLauncher":
        signal.signal(signal.SIGINT, signal.default_int_handler)
        plan.stop.touch()
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        _wait(plan)
    raise Interrupted("", number)


def _wait(plan: Plan) -> None:
    for job in _jobs(plan):
        with FileLock(job.job_lock):
            pass


def _going_on(plan: Plan) -> str:
    left = "SLURM keeps any jobs that it has; scancel stops them. " * plan.on_cluster
    return f"{left}To go on, repeat the command with out={shlex.quote(str(plan.out))}"


def _summarise(plan: Plan) -> list[str]:
    """Print and save this command's outcomes. Returns a line for each job that did not finish."""
    outcomes = {job: Outcome.read(job) for job in _jobs(plan)}
    outcomes = {job: x for job, x in outcomes.items() if x.launch == plan.launch}
    if not outcomes:
        return []
    rows = [
        {"job": job.path.name, **x.model_dump(exclude={"keys", "launch"})}
        for job, x in outcomes.items()
    ]
    cells = [["job", "status", "result"]]
    for job, x in outcomes.items():
        result = "diverged" if x.score is None else f"{x.metric} {digits(x.score)}"
        cells.append([job.path.name, x.status, result if x.metric else ""])
    print("", *aligned(cells), "", sep="\n")
    scored = [(x.score, x.keys) for x in outcomes.values() if x.score is not None]
    if plan.worst is not None and scored:
        score, keys = (min if plan.worst > 0 else max)(scored, key=lambda trial: trial[0])
        best = shlex.join(f"{key}={x}" for key, x in keys.items())
        print(f"Best:    {best} ({plan.metric} {digits(score)})")
    write_csv(plan.out / "jobs.csv", rows)
    print(f"Summary: {plan.out / 'jobs.csv'}")
    print(f"Report:  tracewm report run={shlex.quote(str(plan.out))}", flush=True)
    return [
        f"{job.log}: {x.cause or x.status}" for job, x in outcomes.items() if x.status != "finished"
    ]
