"""What a finished offline run gives: a model to act in, answers to what-ifs, and its policy."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from causalwm.algorithms.offline.pipeline import Pipeline
from causalwm.answers.advisor import Advisor
from causalwm.models import Learned
from causalwm.policies.export import export
from rltrace.core.errors import UserError
from rltrace.core.runner import Run

if TYPE_CHECKING:
    from pandas import DataFrame


def _with_model(run: Run, key: str) -> Pipeline:
    pipeline = run.algorithm
    if not (isinstance(pipeline, Pipeline) and "model" in pipeline.learning):
        raise UserError(
            f"{key}={run.folder.path}: this run learns no model of its states. algo=focus does."
        )
    if any(x.progress() < x.total for x in pipeline.stages if x.name not in ("policy", "galileo")):
        raise UserError(f"{key}={run.folder.path}: its model is unfinished. Resume it first.")
    return pipeline


def learned(
    run: Run, member: int | None = None, noise: bool = True, max_steps: int | None = None
) -> Learned:
    """A run's model as an environment; by default that of the best setting's first seed, with the
    time limit of its `env` or of its longest logged episode."""
    return _with_model(run, "model").learned(run.member(member, "model_member"), noise, max_steps)


def advisor(run: Run, member: int | None = None) -> Advisor:
    return _with_model(run, "run").advisor(run.member(member))


def whatif(
    run: Run, rows: Any, steps: int = 1, plan: str | None = None, member: int | None = None
) -> "DataFrame":
    """`rows`, a DataFrame or a dictionary of columns with the states and actions, and what would
    come of each.

    The action is held for `steps` steps. Or else the rows that share a value in the column `plan`
    are successive actions, from the state in the first of them.
    """
    from causalwm.answers.whatif import answers
    from causalwm.data.formats.tables import from_frame

    frame = answers(advisor(run, member), from_frame(rows), steps, plan).to_pandas()
    if hasattr(rows, "iloc"):  # a pandas frame keeps its index
        frame.index = rows.index.repeat(steps)
    return frame


def export_policy(run: Run, path: str | Path, member: int | None = None) -> None:
    """Save a member's policy for `torch.export.load`."""
    if not isinstance(pipeline := run.algorithm, Pipeline):
        raise UserError(
            f"run={run.folder.path}: only the policies of focus, mopo and lncm are exported."
        )
    export(
        pipeline.player().actor, pipeline.model.data, run.member(member), Path(path).expanduser()
    )
