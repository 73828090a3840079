"""An experiment: several algorithms under the same conditions, and one figure of them."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from rltrace.core import figures
from rltrace.core.board import show_figures
from rltrace.core.folder import RunFolder
from rltrace.core.job import Job
from rltrace.core.results import write_csv
from rltrace.core.runner import Run, train
from rltrace.core.settings import Settings


class Drawing(Settings):
    """The settings of an experiment's figure, which is saved as figures/`name`.png."""

    name: str

    def check(self, jobs: Mapping[str, Job]) -> None:
        """Raise a `UserError` if the figure could not be drawn from these resolved jobs."""

    @abstractmethod
    def draw(self, runs: Mapping[str, Run]) -> Figure: ...


def compare(jobs: Mapping[str, Job], drawing: Drawing, out: str | Path) -> dict[str, Run]:
    """Run jobs that differ only in `algo`, each in its sub-folder of `out`, then draw them."""
    jobs, folder = {name: job.resolve() for name, job in jobs.items()}, RunFolder(out)
    drawing.check(jobs)
    for job in jobs.values():
        job.algo.build(job)  # so that no job is refused after another has run
    configs = {name: job.to_config() for name, job in jobs.items()}
    shared = {key: x for key, x in next(iter(configs.values())).items() if key != "algo"}
    algos = {name: config["algo"] for name, config in configs.items()}
    config = {**shared, "compare": algos, "figure": drawing.name}
    with folder.claimed(config):
        folder.record(config)
        runs = {name: train(job, folder.path / name) for name, job in jobs.items()}
        rows = ({"algo": name, **row} for name, run in runs.items() for row in run.results.rows())
        write_csv(folder.results, rows)
        path = figures.save(drawing.draw(runs), folder.figures / f"{drawing.name}.png")
        show_figures(folder.tensorboard, [path])
    return runs
