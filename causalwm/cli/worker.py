"""One job of a sweep, in whichever process its launcher has put it."""

import hashlib
import itertools
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from causalwm.cli import collect_rarely, log_to
from causalwm.cli.overrides import key_of, plain
from causalwm.cli.plugins import importable
from rltrace.core import signals
from rltrace.core.errors import Interrupted, UserError
from rltrace.core.folder import RunFolder
from rltrace.core.outcome import Outcome

log = logging.getLogger(__name__)

LONGEST_NAME = 200  # bytes


@dataclass(frozen=True)
class Plan:
    out: Path
    launch: str
    fixed: set[str]  # the keys that are the same for all jobs
    launcher: str  # its class
    parent: int
    config_dir: Path | None
    metric: str | None
    worst: float | None  # in a search, what a trial without a score is worth

    @property
    def scratch(self) -> Path:
        """For Hydra's and the launcher's own files."""
        return self.out / ".sweep"

    @property
    def stop(self) -> Path:
        """Once it exists, no further job starts."""
        return self.scratch / f"stop.{self.launch}"

    @property
    def on_cluster(self) -> bool:
        return self.launcher == "SlurmLauncher"

    @property
    def by_submitit(self) -> bool:
        return self.on_cluster or self.launcher == "LocalLauncher"

    @property
    def inline(self) -> bool:
        """Whether this is the command's own process."""
        return os.getpid() == self.parent and not self.by_submitit


def run_job(plan: Plan, composed: DictConfig) -> float:
    """Run or skip a job, and record its outcome. Its failure never reaches the launcher."""
    if not (plan.inline or plan.by_submitit):
        signals.ignore()  # between jobs: a pool that loses a worker kills the others
    collect_rarely()
    importable(plan.config_dir)
    given = {key_of(text): text.partition("=")[2] for text in HydraConfig.get().overrides.task}
    keys = {key: x for key, x in given.items() if key not in plan.fixed}
    folder = RunFolder(plan.out / job_name(keys))
    named = {key.rpartition("@")[2].replace("/", "."): x for key, x in keys.items()}
    outcome = Outcome(keys=named, launch=plan.launch)
    if not plan.stop.exists():
        folder.path.mkdir(exist_ok=True)
        with FileLock(folder.job_lock):  # a search may draw the same trial twice at once
            outcome.save(folder)
            try:
                _attempt(plan, composed, folder, outcome)
            finally:
                outcome.save(folder)
        if not plan.inline:
            print(f"{outcome.status}: {folder.path}", file=sys.stderr)
    return (plan.worst or 0.0) if outcome.score is None else outcome.score


def job_name(keys: dict[str, str]) -> str:
    """A job's sub-folder, from its swept overrides alone, so that a longer sweep finds it."""
    typed = ",".join(f"{key}={keys[key]}" for key in sorted(keys))
    name = re.sub(r"[^\w=,.+-]", "_", typed).encode() or b"job"
    if len(name) > LONGEST_NAME:
        name = name[:LONGEST_NAME] + b"_" + hashlib.sha256(typed.encode()).hexdigest()[:8].encode()
    return name.decode(errors="ignore")


def _attempt(plan: Plan, composed: DictConfig, folder: RunFolder, outcome: Outcome) -> None:
    try:
        with _logged(folder, plan.inline), signals.handled(signals.STOP, _interrupt):
            outcome.cause = _failure(plan, composed, folder)
    except Interrupted as stop:
        outcome.status = "stopped"
        if plan.inline:
            raise
        if plan.by_submitit:  # which must find no result, or it would not wait for a requeued job
            outcome.save(folder)
            if stop.signal in signals.REQUEUE:
                signal.raise_signal(stop.signal)  # now to submitit's own handler
            sys.exit(128 + stop.signal)
    else:
        outcome.status = "failed" if outcome.cause else "finished"
        if not outcome.cause and folder.arrays.exists():  # an experiment has no score of its own
            _score(plan, folder, outcome)


def _failure(plan: Plan, composed: DictConfig, folder: RunFolder) -> str:
    """Train. Returns the cause of a failure, which is also logged, or else nothing."""
    if plan.stop.exists():
        raise Interrupted("", signal.SIGTERM)
    try:
        _train(plan, plain(composed), folder)
    except Exception as error:
        expected = isinstance(error, UserError | OSError) and bool(str(error))
        cause = str(error) if expected else f"{type(error).__name__}: {error}"
        log.error(f"error: {cause}", exc_info=not expected)
        return cause
    return ""


def _score(plan: Plan, folder: RunFolder, outcome: Outcome) -> None:
    from rltrace.report.runs import read_record

    record = read_record(folder)
    metric, _ = record.scored_by(plan.metric)
    if metric in record.metrics or plan.worst is not None:
        outcome.score, outcome.metric = record.best(plan.metric), metric


def _train(plan: Plan, config: dict[str, Any], folder: RunFolder) -> None:
    from tqdm import tqdm

    from causalwm.cli.launch import launch  # imports torch, so not before it is needed

    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a stopped worker would leak
    if plan.worst is not None and "compare" in config:
        raise UserError("experiment: it has no single score to search on. Search on one algo.")
    with _own_gpu(plan):
        launch(config, str(folder.path), again=False)


def _interrupt(number: int) -> None:
    """Outside the training loop there is nothing to save."""
    signals.ignore()
    raise Interrupted("", number)


@contextmanager
def _logged(folder: RunFolder, on_console: bool) -> Iterator[None]:
    with ExitStack() as stack:
        file = stack.enter_context(folder.log.open("a", buffering=1, encoding="utf-8"))
        stack.callback(log_to, sys.stderr)
        log_to(file, *[sys.stderr] * on_console)
        stack.enter_context(redirect_stdout(file))
        if not on_console:
            stack.enter_context(redirect_stderr(file))
        yield


@contextmanager
def _own_gpu(plan: Plan) -> Iterator[None]:
    """The jobs that run side by side hold numbered slots, which are dealt out to the GPUs."""
    import torch

    with ExitStack() as stack:
        if not (plan.inline or plan.on_cluster) and (gpus := torch.cuda.device_count()) > 1:
            for slot in itertools.count():
                with suppress(Timeout):
                    stack.enter_context(FileLock(plan.scratch / f"slot.{slot}", blocking=False))
                    break
            torch.cuda.set_device(slot % gpus)
        yield
