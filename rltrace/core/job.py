"""What to run, and what the runner needs from an algorithm."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol, runtime_checkable

import torch
from matplotlib.figure import Figure
from pydantic import BeforeValidator, Field, InstanceOf, PlainValidator
from torch import Tensor

from rltrace.core.accelerate import Compile, should_compile
from rltrace.core.errors import UserError
from rltrace.core.population import Population
from rltrace.core.settings import Count, Settings, Whole

Metrics = dict[str, Tensor]  # population first
MAX_MEMBERS = 1_000_000


class Stage(Protocol):
    """One phase of an algorithm. Its course depends on its state alone, never on the clock."""

    name: str
    unit: str
    total: int
    compiled: bool

    def prepare(self) -> None:
        """Do slow one-off work, such as compiling. Called only if there is work left."""

    def advance(self) -> None:
        """Do a short piece of work, after which the state can be saved."""

    def progress(self) -> float:
        """Units done; `total` exactly when the stage has finished."""

    def curves(self) -> tuple[list[int], Metrics]:
        """The T points that will not change again: positions, and (P, T) values or NaN."""

    def report(self, folder: Path) -> dict[str, Figure]:
        """Once finished, write any files of its own, and draw any figures."""


class Algorithm(Protocol):
    """Named stages, an evaluation, and the state."""

    compiled: bool
    ranked_by: str | None  # the result that ranks settings, if it is not the first

    @property
    def stages(self) -> Sequence[Stage]: ...

    def results(self) -> Metrics:
        """The columns of results.csv, each (P,)."""

    def evaluate(self, episodes: int, greedy: bool, env: Any = None) -> Metrics:
        """Score what has been learned, without changing it, in the job's environment or `env`."""

    def record(self, path: Path, member: int, greedy: bool) -> None:
        """Save a video of a member's first episode of that evaluation."""

    def collect(self, steps: int, member: int, greedy: bool) -> Any:
        """A member's transitions on fresh episodes, as a `rltrace.envs.logged.Log`."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> Any: ...


@runtime_checkable
class Previewed(Protocol):
    """An algorithm with figures that are worth seeing while it trains."""

    def preview(self) -> dict[str, Figure]: ...


class Recipe(Settings):
    """An algorithm's settings."""

    from_budget: ClassVar[tuple[str, ...]] = ()  # keys whose default follows a run's first budget
    peak: ClassVar[int] = 2  # the most memory that a run takes, in copies of its state

    def resolve(self, job: "Job") -> "Job":
        """The job with every default filled in; a `UserError` if it cannot run."""
        return job

    @abstractmethod
    def build(self, job: "Job") -> Algorithm:
        """The untrained algorithm of a resolved job."""


@runtime_checkable
class Kept(Protocol):
    """A data set of which the run keeps a copy, and reads that from then on."""

    def keep(self, path: Path) -> None: ...

    def kept_at(self, path: Path) -> Any: ...


def _source(value: Any) -> Any:
    """Rows in memory give the settings that stand for them."""
    return value.source() if hasattr(value, "source") else value


def _compile(value: Any) -> Compile:
    if isinstance(value, bool) or value in ("auto", "tape"):
        return value
    raise ValueError("expected auto, true, tape or false")


class Job(Settings):
    """An algorithm in an environment or on a data set, for a population of settings × seeds."""

    algo: InstanceOf[Recipe]
    env: InstanceOf[Settings] | None = None
    dataset: Annotated[InstanceOf[Settings] | None, BeforeValidator(_source)] = None
    steps: Count | None = None
    episodes: Count | None = None
    seed: Whole = 0
    seeds: Count = 1
    device: str = "auto"
    compile: Annotated[Compile, PlainValidator(_compile)] = "auto"
    dtype: Literal["float32", "float64"] = "float32"
    threads: Count = 1
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 60.0

    def resolve(self) -> "Job":
        """This job as it will run: no default is left open."""
        return self.algo.resolve(self.model_copy(update={"device": _device(self.device)}))

    def no_task(self) -> UserError:
        """The error for a job with neither an environment nor a data set that can be used."""
        key = "env" if self.dataset is None else "dataset"
        return UserError(f"{key}: choose one with {key}=NAME; tracewm list shows the names.")

    def decided(self, eager_seconds: float = 0) -> Compile:
        """`compile` for work that would take so long: true, "tape" or false."""
        return should_compile(self.compile, eager_seconds) or (self.compile and "tape")

    def uncompiled(self) -> "Job":
        """For work that could never repay compiling."""
        return self.model_copy(update={"compile": self.compile and "tape"})

    def first(self, seeds: int) -> "Job":
        """With so many seeds, and one setting."""
        return self.model_copy(update={"algo": self.algo.unswept(), "seeds": seeds})

    def population(self) -> Population:
        grids = self.algo.grids("algo.")
        size = self.seeds * torch.Size(map(len, grids.values())).numel()
        if size > MAX_MEMBERS:
            raise UserError(
                f"seeds={self.seeds}: {size:,} members, and the limit is {MAX_MEMBERS:,}. "
                "Use fewer seeds or shorter lists."
            )
        seeds = range(self.seed, self.seed + self.seeds)
        return Population(seeds, grids, self.device, getattr(torch, self.dtype))


def _device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if name not in ("cpu", "cuda"):
        raise UserError(
            f"device={name}: expected auto, cpu or cuda. CUDA_VISIBLE_DEVICES picks among GPUs."
        )
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda: PyTorch finds no CUDA device. Use device=cpu or device=auto.")
    return name
