"""The one training loop. It alone owns the schedules, the files and the signals."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

from rltrace.core import checkpoint, figures, signals
from rltrace.core.board import Board, show_figures
from rltrace.core.errors import Interrupted, UserError
from rltrace.core.folder import RunFolder, flatten, new_path
from rltrace.core.job import Algorithm, Job, Kept, Previewed, Stage
from rltrace.core.memory import built
from rltrace.core.progress import Progress
from rltrace.core.results import Results
from rltrace.core.tables import save_arrays, write_csv

log = logging.getLogger(__name__)

BOARD_SECONDS, PREVIEW_SECONDS = 2.0, 120.0


@dataclass(frozen=True)
class Run:
    """A job, its folder, and its algorithm as of the last checkpoint."""

    job: Job
    folder: RunFolder
    algorithm: Algorithm

    @property
    def results(self) -> Results:
        return Results(self.job.population(), self.algorithm.results(), self.algorithm.ranked_by)

    def evaluate(self, episodes: int = 10, greedy: bool = False, env: Any = None) -> Results:
        """Score the policy on fresh episodes, with learning off. `env` may be a learned model."""
        with _threads(self.job.threads):
            return Results(self.job.population(), self.algorithm.evaluate(episodes, greedy, env))

    def record(self, path: str | Path, member: int | None = None, greedy: bool = False) -> None:
        """Save one episode as a .gif or .mp4 file."""
        with _threads(self.job.threads):
            self.algorithm.record(Path(path).expanduser(), self.member(member), greedy)

    def collect(self, steps: int, member: int | None = None, greedy: bool = False) -> Any:
        """Transitions of the policy on fresh episodes, as a `rltrace.envs.logged.Log`."""
        with _threads(self.job.threads):
            return self.algorithm.collect(steps, self.member(member), greedy)

    def member(self, row: int | None = None, key: str = "member") -> int:
        """A row of results.csv, from 0, that has a policy. By default the best setting's first."""
        results = self.results
        lost = results.metrics["diverged"]
        row = results.best_member() if row is None else row
        if not 0 <= row < len(lost):
            raise UserError(f"{key}={row}: expected 0 to {len(lost) - 1}.")
        if lost[row]:
            raise UserError(f"{key}={row}: it diverged, so it has nothing to play.")
        return row


def train(job: Job, out: str | Path | None = None) -> Run:
    """Run a job in the folder `out`, from its checkpoint if it has one."""
    folder = RunFolder(new_path(type(job.algo).__name__) if out is None else out)
    job = _resolved(job, folder)
    config, population = job.to_config(), job.population()
    folder.check(config)
    with _threads(job.threads):
        run = Run(job, folder, built(job))  # first, so that a refusal leaves no folder
        with folder.claimed(config):
            _resume(run)
            folder.record(config)
            if isinstance(job.dataset, Kept):
                job.dataset.keep(folder.dataset)
            mode = "compiled" if run.algorithm.compiled else "taped" if job.compile else "eager"
            shape = f"{len(population.settings):,} × {job.seeds:,} (settings × seeds)"
            log.info(f"Run {folder.path}: {shape}, {mode} on {job.device}")
            board = Board(folder.tensorboard, population, config)
            drawn: list[Path] = []
            for stage in run.algorithm.stages:
                _run_stage(run, stage, board)
                drawn += _save(run, stage.report(folder.path))
            _report(run, board, drawn)
    return run


def has_finished(job: Job, out: str | Path) -> bool:
    """Whether `train` would find nothing left to do."""
    folder = RunFolder(out)
    return folder.arrays.exists() and folder.has_finished(_resolved(job, folder).to_config())


def load(path: str | Path, **changes: object) -> Run:
    """Open a run at its last checkpoint. `changes` may set `device`, `compile` and `threads`."""
    folder = RunFolder(path)
    if not (folder.config.is_file() and folder.checkpoints()):
        inside = sorted(str(file.parent) for file in folder.path.glob("*/checkpoint.pt"))
        fix = f"Choose one of: {', '.join(inside)}" if inside else "Give the out of a training run."
        raise UserError(f"run={path}: no checkpoint here. {fix}")
    config = {**folder.read_config(), "device": "auto", "compile": "auto", **changes}
    job = _with_kept_data(Job.from_config(config), folder).resolve()
    run = Run(job, folder, job.algo.build(job))
    checkpoint.load(folder, run.algorithm)
    return run


def _resolved(job: Job, folder: RunFolder) -> Job:
    with _threads(job.threads):  # it may make a data set
        return _with_kept_data(_with_first_schedule(job, folder), folder).resolve()


def _with_first_schedule(job: Job, folder: RunFolder) -> Job:
    """A longer budget must not move a schedule that the run has already followed."""
    keys = [key for key in job.algo.from_budget if not job.algo.given(key)]
    if not (keys and folder.config.is_file()):
        return job
    stored = flatten(folder.read_config())
    first = {key: x for key in keys if isinstance(x := stored.get(f"algo.{key}"), int)}
    algo = job.algo.model_copy(update=first)
    return job.model_copy(update={"algo": algo})


def _with_kept_data(job: Job, folder: RunFolder) -> Job:
    """A run goes on with the rows that it began with, whatever has become of their origin."""
    if not (isinstance(job.dataset, Kept) and folder.dataset.is_file()):
        return job
    return job.model_copy(update={"dataset": job.dataset.kept_at(folder.dataset)})


def _resume(run: Run) -> None:
    if found := run.folder.checkpoints():
        path = checkpoint.load(run.folder, run.algorithm)
        if path != found[0]:  # or the next save would keep it in place of the whole one
            found[0].replace(found[0].with_suffix(".damaged.pt"))
        log.info(f"Resuming from {path}")
    elif run.folder.results.exists():
        raise UserError(f"out={run.folder.path} has results but no checkpoint. Choose another out.")


def _run_stage(run: Run, stage: Stage, board: Board) -> None:
    prefix = f"{stage.name}/" if len(run.algorithm.stages) > 1 else ""
    board.add_curves(prefix, *stage.curves())
    if stage.progress() == stage.total:
        return
    if stage.compiled:
        log.info("Compiling; later runs of this shape reuse the result")
    stage.prepare()
    save_at, board_at = time.monotonic() + run.job.checkpoint_seconds, 0.0
    preview_at = time.monotonic() + PREVIEW_SECONDS
    with closing(Progress(stage)) as progress, signals.noted() as caught:
        last = False
        while not last:
            stage.advance()
            progress.show(done := stage.progress())
            last, now = done == stage.total or bool(caught), time.monotonic()
            if last or now >= save_at:
                checkpoint.save(run.folder, run.algorithm)
                save_at = time.monotonic() + run.job.checkpoint_seconds
            if last or now >= board_at:
                board.add_curves(prefix, *stage.curves())
                board_at = time.monotonic() + BOARD_SECONDS
            if now >= preview_at and isinstance(run.algorithm, Previewed):
                show_figures(run.folder.tensorboard, _save(run, run.algorithm.preview()))
                gc.collect()  # a figure's pixels are held by cycles, which would pile up
                preview_at = time.monotonic() + PREVIEW_SECONDS
    if caught:
        message = f"Stopped and saved. To go on, repeat the command with out={run.folder.path}"
        raise Interrupted(message, min(signals.REQUEUE & caught.keys() or caught))


def _report(run: Run, board: Board, paths: list[Path]) -> None:
    results, last = run.results, run.algorithm.stages[-1]
    write_csv(run.folder.results, rows := results.rows())
    board.add_results(results, last.total)
    drawn = {"curves": figures.learning_curves(results, last)}
    if results.population.grids:
        drawn["sweep"] = figures.sensitivity(results)
    show_figures(run.folder.tensorboard, paths + _save(run, drawn))
    positions, curves = last.curves()
    arrays = {name: x.cpu().float().numpy() for name, x in curves.items()}
    ranked_by = results.ranked_by or results.headline
    save_arrays(run.folder.arrays, rows, ranked_by, last.unit, positions, arrays)


def _save(run: Run, drawn: dict[str, Figure]) -> list[Path]:
    return [figures.save(f, run.folder.figures / f"{name}.png") for name, f in drawn.items()]


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
