"""The figures of Sutton and Barto's chapter 12."""

from collections.abc import Mapping

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rltrace.core.errors import UserError
from rltrace.core.experiment import Drawing
from rltrace.core.figures import panels, plot_sweep
from rltrace.core.job import Job
from rltrace.core.runner import Run
from rltrace.core.tables import label
from rltrace.envs import Gridworld, Tabular
from rltrace.online import Control, OnlineTraining, ValueAgent


class StepSizes(Drawing):
    """The headline metric against the step size: a panel for each algorithm, or one for all."""

    titles: dict[str, str]
    xlabel: str
    ylabel: str
    ylim: tuple[float, float]
    overlay: bool = False

    def draw(self, runs: Mapping[str, Run]) -> Figure:
        figure, row = panels(1 if self.overlay else len(runs), 8.5 if self.overlay else 6)
        for i, (name, run) in enumerate(runs.items()):
            axes, title = row[0 if self.overlay else i], self.titles.get(name, name)
            plot_sweep(axes, run.results, "algo.lr", title if self.overlay else "")
            axes.set(xlabel=self.xlabel, ylim=self.ylim, title="" if self.overlay else title)
        for axes in row:
            if axes.get_legend_handles_labels()[0]:
                axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        job = run.job
        length = f"{job.steps:,} steps" if job.steps else f"{job.episodes:,} episodes"
        row[0].set_ylabel(f"{self.ylabel}\nover the first {length}")
        figure.suptitle(f"Mean ± standard error over {job.seeds} runs", fontsize="medium")
        return figure


class ErrorCurves(Drawing):
    """Each algorithm's error after each episode, on a logarithmic axis."""

    titles: dict[str, str]

    def check(self, jobs: Mapping[str, Job]) -> None:
        if not all(isinstance(job.env, Tabular) for job in jobs.values()):
            raise UserError("env: this figure needs true values. Use env=baird.")

    def draw(self, runs: Mapping[str, Run]) -> Figure:
        figure, (axes,) = panels(1)
        for name, run in runs.items():
            (stage,), population = run.algorithm.stages, run.job.population()
            positions, curves = stage.curves()
            errors = curves["rms_error"].cpu().unflatten(0, (len(population.settings), -1))
            levels = errors.new_tensor([0.1, 0.5, 0.9])
            for setting, seeds in zip(population.settings, errors, strict=True):
                low, median, high = seeds.quantile(levels, 0)  # NaN once a run has diverged
                title = f"{self.titles.get(name, name)} {label(setting)}"
                (line,) = axes.plot(positions, median, label=title)
                axes.fill_between(positions, low, high, color=line.get_color(), alpha=0.2, lw=0)
        axes.set(xlabel=stage.unit, ylabel="RMS error", yscale="log")
        axes.set_title(f"Median and central 80% of {run.job.seeds} runs", fontsize="medium")
        axes.legend(frameon=False)
        return figure


class GridworldTraces(Drawing):
    """The scripted path, and for each algorithm an arrow for every action value that rose."""

    titles: dict[str, str]

    def check(self, jobs: Mapping[str, Job]) -> None:
        if not all(
            isinstance(j.env, Gridworld) and isinstance(j.algo, Control) for j in jobs.values()
        ):
            raise UserError("env: this figure shows Sarsa in a grid. Use env=gridworld.")

    def draw(self, runs: Mapping[str, Run]) -> Figure:
        figure, row = panels(1 + len(runs), 3.6, 3.3)
        job = next(iter(runs.values())).job
        grid, algo = job.env, job.algo
        assert isinstance(grid, Gridworld)
        for axes, (name, run) in zip(row[1:], runs.items(), strict=True):
            training = run.algorithm
            assert isinstance(training, OnlineTraining)
            assert isinstance(training.agent, ValueAgent)
            cells = torch.arange(grid.rows * grid.columns, device=run.job.device)
            q = training.agent.network(cells.expand(training.population.size, -1))[0].detach()
            _arrows(axes, grid, q.cpu() / q.max().item(), self.titles.get(name, name))

        assert isinstance(algo, Control)
        taken, state = torch.zeros(q.shape), grid.start(torch.zeros(1, 1))
        for action in algo.script:
            taken[state, action] = 0.5
            state = grid.move(state, torch.tensor([action]))[0]
        _arrows(row[0], grid, taken, "Path taken")
        return figure


def _arrows(axes: Axes, grid: Gridworld, sizes: torch.Tensor, title: str) -> None:
    """`sizes` is (cells, actions), from 0 to 1; an arrow's area follows it."""
    for cell, action in (sizes > 0).nonzero().tolist():
        (row, column), size = divmod(cell, grid.columns), sizes[cell, action].item() ** 0.5
        dx, dy = [(0, -1), (1, 0), (0, 1), (-1, 0)][action]
        shape = {"width": 0.16 * size, "head_width": 0.5 * size, "head_length": 0.35 * size}
        length = 0.85 * size
        x, y = column + 0.5 - dx * length / 2, row + 0.5 - dy * length / 2
        axes.arrow(x, y, dx * length, dy * length, length_includes_head=True, lw=0, **shape)
    axes.text(grid.goal[1] + 0.5, grid.goal[0] + 0.55, "G", ha="center", va="center", weight="bold")
    axes.set(xlim=(0, grid.columns), ylim=(grid.rows, 0), aspect=1, title=title)
    axes.set(xticks=range(grid.columns + 1), yticks=range(grid.rows + 1))
    axes.tick_params(length=0, labelbottom=False, labelleft=False)
    axes.spines[:].set_visible(True)
    axes.grid(color="0.85")
