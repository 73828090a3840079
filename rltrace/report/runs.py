"""Reading the runs in and below a folder, and finding the keys that tell them apart."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from rltrace.core.errors import UserError, suggest
from rltrace.core.folder import MAY_CHANGE, RunFolder, flatten
from rltrace.core.outcome import Outcome
from rltrace.core.tables import best_first, natural, parts

SEEDS = ("seed", "seeds")
IGNORED = (*SEEDS, *MAY_CHANGE, "dataset.path")
TASK = ("task", "env", "dataset")  # the other keys are the method's
Keys = dict[str, Any]


@dataclass
class Record:
    """A finished run."""

    name: str
    folder: RunFolder
    keys: Keys
    config: Keys
    rows: list[dict[str, float]]  # of results.csv
    ranked_by: str

    @property
    def swept(self) -> list[str]:
        """The keys of its population's grid."""
        return [key for key in self.rows[0] if key.startswith("algo.")]

    @property
    def metrics(self) -> list[str]:
        return [key for key in self.rows[0] if key not in ("seed", *self.swept)]

    def scored_by(self, metric: str | None) -> tuple[str, str]:
        """The metric that is shown, and the one that chooses among settings.

        They differ where the first is ground truth, such as an offline policy's real return.
        """
        return (metric, metric) if metric else (self.metrics[0], self.ranked_by)

    def best(self, metric: str | None) -> float | None:
        """The best setting's mean; `None` if every setting has a seed without a score."""
        if metric and metric not in self.metrics:
            raise UserError(f"metric={metric}: no such result. {suggest(metric, self.metrics)}")
        names = self.scored_by(metric)
        scores, ranks = (
            np.reshape([row[name] for row in self.rows], (-1, self.config["seeds"])).mean(1)
            for name in names
        )
        score = scores[best_first(ranks, names[1])[0]]
        return float(score) if np.isfinite(score) else None


class Failure(NamedTuple):
    run: str
    status: str
    cause: str


@dataclass
class Runs:
    root: Path
    records: list[Record] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    experiments: dict[str, RunFolder] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        """What tells one setting from another: the task's keys, the algorithm, and the rest."""
        found = {key: None for r in self.records for key in (*r.keys, *r.swept)}
        return sorted(found, key=lambda key: (not is_task(key), key != "algo"))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each member."""
        keys = self.keys
        rows: list[Keys] = []
        for r in self.records:
            shared = {key: r.keys.get(key, _in_config(r.config, key)) for key in keys}
            rows += ({"run": r.name, **shared, **row} for row in r.rows)
        return pd.DataFrame(rows)


def load_results(folder: str | Path) -> pd.DataFrame:
    """The finished runs in and below a folder: a row for each member, with `run`, the keys that
    vary, `seed` and the metrics. `attrs["failures"]` has the runs that are left out.
    """
    runs = read_runs(folder)
    frame = runs.frame
    frame.attrs["failures"] = [failure._asdict() for failure in runs.failures]
    return frame


def read_runs(folder: str | Path) -> Runs:
    runs = Runs(Path(folder).expanduser())
    if not runs.root.is_dir():
        raise UserError(f"run={folder}: no such folder.")
    _visit(runs, runs.root, {})
    if not (runs.records or runs.failures):
        raise UserError(f"run={folder}: no runs in or below it. Give the out of a run or a sweep.")
    _tell_apart(runs.records)
    return runs


def read_record(folder: RunFolder, name: str = "", keys: Keys | None = None) -> Record:
    config = flatten(folder.read_config())
    try:
        with np.load(folder.arrays) as saved:
            table, ranked_by = saved["rows"], str(saved["ranked_by"])
    except (OSError, ValueError, LookupError, EOFError, BadZipFile):
        raise UserError(f"{folder.arrays} is damaged. Remove it, and repeat the command.") from None
    rows = [dict(zip(table.dtype.names, row, strict=True)) for row in table.tolist()]
    return Record(name, folder, keys or {}, config, rows, ranked_by)


def is_task(key: str) -> bool:
    return key.partition(".")[0] in TASK


def _visit(runs: Runs, path: Path, keys: Keys, experiment: Path | None = None) -> None:
    """`keys` are of the sweep's job, and `experiment` is the one, that the folder is inside."""
    folder, name = RunFolder(path), path.relative_to(runs.root).as_posix()
    try:
        outcome = Outcome.read(folder) if folder.outcome.is_file() else None
        if outcome:
            keys = {key: _value(x) for key, x in outcome.keys.items() if key not in SEEDS}
        if folder.arrays.is_file() and folder.config.is_file():
            own = parts(path.relative_to(experiment).as_posix()) if experiment else {}
            runs.records.append(read_record(folder, name, keys | own))
            return
        if folder.is_started() and "compare" in folder.read_config():
            experiment, runs.experiments[name] = path, folder
        if outcome and outcome.status != "finished":
            runs.failures.append(Failure(name, outcome.status, outcome.cause))
        elif folder.is_started() and experiment != path:
            runs.failures.append(Failure(name, "running" if folder.is_live() else "unfinished", ""))
    except UserError as error:
        runs.failures.append(Failure(name, "damaged", str(error)))
    for inner in _folders(path):
        _visit(runs, inner, keys, experiment)


def _folders(path: Path) -> Iterator[Path]:
    for inner in sorted(path.iterdir(), key=natural):
        hidden = inner.name.startswith(".") or inner.name == "tensorboard"
        if not hidden and inner.is_dir() and not path.resolve().is_relative_to(inner.resolve()):
            yield inner


def _value(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.strip("'\"")


def _in_config(config: Keys, key: str) -> Any:
    if target := config.get(f"{key}._target_"):
        return config.get(f"{key}.id") or target.rpartition(".")[2]
    value = config.get(key)
    return str(value).replace(" ", "") if isinstance(value, list | bool) else value


def _tell_apart(records: list[Record]) -> None:
    """Give the runs further keys, until only those that differ in nothing but seeds are pooled.

    Keys are tried from the most telling down, each among runs that are still alike. So a default
    that follows from another key gets no column.
    """
    common = sorted({key for r in records for key in r.keys})
    common = [key for key in common if all(key in r.keys for r in records)]
    names = {key: None for r in records for key in r.config if key not in IGNORED}
    marks: list[Keys] = [{key: r.keys[key] for key in common} for r in records]
    for (of_method, _), rank in groupby(sorted(names, key=_rank), _rank):
        groups, tried = defaultdict(list), list(rank)
        for r, mark in zip(records, marks, strict=True):
            groups[str([x for x in mark.items() if of_method or is_task(x[0])])].append((r, mark))
        for group, name in product(groups.values(), tried):
            if len({str(r.config.get(name)) for r, _ in group}) > 1:
                key = name.removesuffix("._target_")
                for r, mark in group:
                    r.keys[key] = mark[key] = _in_config(r.config, key)


def _rank(key: str) -> tuple[bool, int]:
    """The task before the method; in each, classes from the outermost, then keys, then a hash."""
    depth = key.count(".") if key.endswith("._target_") else 9 + key.endswith(".sha256")
    return not is_task(key), depth
