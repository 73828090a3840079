"""An experiment: several algorithms under the same conditions, and one figure of them."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from rltrace.core import figures
from rltrace.core.board import show_figures
from rltrace.core.folder import RunFolder
from rltrace.core.job import Job
from rltrace.core.memory import built
from rltrace.core.runner import Run, train
from rltrace.core.settings import Settings
from rltrace.core.tables import parts, write_csv


class Drawing(Settings):
    """The settings of an experiment's figure, which is saved as figures/`name`.png."""

    name: str = "curves"

    def check(self, jobs: Mapping[str, Job]) -> None:
        """Raise a `UserError` if the figure could not be drawn from these jobs."""

    def draw(self, runs: Mapping[str, Run]) -> Figure:
        """Each algorithm's best setting, with a panel for each task."""
        tasks = list(dict.fromkeys(parts(name).get("task", "") for name in runs))
        figure, row = figures.panels(len(tasks), shared=False)
        for name, run in runs.items():
            axes = row[tasks.index(parts(name).get("task", ""))]
            figures.plot_curves(axes, run.results, run.algorithm.stages[-1], 1, name)
            axes.legend(frameon=False)
        return figure

    def table(self, runs: Mapping[str, Run]) -> str:
        """The results as text."""
        return "\n\n".join(f"{name}\n{run.results.table(3)}" for name, run in runs.items())


def compare(jobs: Mapping[str, Job], drawing: Drawing, out: str | Path) -> dict[str, Run]:
    """Run each job in the sub-folder of `out` that has its name, then draw them."""
    drawing.check(jobs)  # first, since resolving may make data sets
    jobs, folder = {name: job.resolve() for name, job in jobs.items()}, RunFolder(out)
    for job in jobs.values():
        built(job)  # so that no job is refused after another has run
    configs = {name: job.to_config() for name, job in jobs.items()}
    first, *others = configs.values()
    shared = {key: x for key, x in first.items() if all(other[key] == x for other in others)}
    own = {name: {k: x for k, x in c.items() if k not in shared} for name, c in configs.items()}
    config = {**shared, "compare": own, "figure": drawing.name}
    with folder.claimed(config):
        folder.record(config)
        runs = {name: train(job, folder.path / name) for name, job in jobs.items()}
        rows = ({**parts(name), **row} for name, run in runs.items() for row in run.results.rows())
        write_csv(folder.results, rows)
        path = figures.save(drawing.draw(runs), folder.figures / f"{drawing.name}.png")
        show_figures(folder.tensorboard, [path])
    return runs
