"""A report's tables. A task is scored by one metric, and a setting by its seeds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rltrace.core.errors import UserError, suggest
from rltrace.core.tables import lower_is_better, natural
from rltrace.report.runs import Record, Runs, is_task
from rltrace.report.statistics import IQM, MEAN, estimate, stratified

ESTIMATES = {"iqm": IQM, "mean": MEAN}
ABSENT = "-"  # a key that a run does not have


def columns(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def shown(value: Any) -> str:
    return (
        f"{value:.6g}" if isinstance(value, float) and value % 1 else str(value).removesuffix(".0")
    )


@dataclass
class Scores:
    runs: Runs
    metric: str | None = None  # by default, each run's first

    def __post_init__(self) -> None:
        known = {name for record in self.runs.records for name in record.metrics}
        if self.metric and self.metric not in known:
            raise UserError(f"metric={self.metric}: no such result. {suggest(self.metric, known)}")
        self.records: dict[str, Record] = {r.name: r for r in self.runs.records}
        self.task = [*filter(is_task, self.runs.keys), "metric"]
        self.method = [key for key in self.runs.keys if not is_task(key)]

    @cached_property
    def members(self) -> pd.DataFrame:
        """With `metric` and its `score`, `chosen_by` and its `choice`, and the `row` in its run.

        A repeat of a seed counts once.
        """
        frame, keys = self.runs.frame.copy(), self.runs.keys
        frame[keys] = frame[keys].astype(object).fillna(ABSENT)
        frame["row"] = frame.groupby("run").cumcount()
        names = {name: r.scored_by(self.metric) for name, r in self.records.items()}
        names = {name: x for name, x in names.items() if x[0] in self.records[name].metrics}
        for i, (title, column) in enumerate([("metric", "score"), ("chosen_by", "choice")]):
            frame[title] = frame["run"].map({name: x[i] for name, x in names.items()})
            frame[column] = np.nan
            for name in {x[i] for x in names.values()}:
                frame[column] = frame[column].mask(frame[title] == name, frame[name])
        frame = frame.dropna(subset="metric")
        frame = frame.drop_duplicates([*keys, "metric", "seed"]).reset_index(drop=True)
        return frame.assign(setting=frame.groupby(self.task + self.method, sort=False).ngroup())

    @cached_property
    def settings(self) -> pd.DataFrame:
        """Indexed by `setting`; task by task, best first."""
        members = self.members.sort_values("setting", kind="stable")
        groups = members.groupby("setting")
        table = groups[self.task + self.method].first()
        table["seeds"], table["diverged"] = groups.size(), groups["diverged"].sum().astype(int)

        def estimates(column: str, cut: float) -> np.ndarray:
            found = np.empty((len(table), 3))
            for n in table["seeds"].unique():
                alike = (table["seeds"] == n).to_numpy()
                scores = members[column].to_numpy()[alike[members["setting"]]]
                found[alike] = estimate(scores.reshape(-1, n), cut)
            return found

        for name, cut in ESTIMATES.items():
            table[columns(name)] = estimates("score", cut)
        chosen_by, choice = groups["chosen_by"].first(), table["iqm"]
        if (chosen_by != table["metric"]).any():
            table["chosen_by"], choice = chosen_by, estimates("choice", IQM)[:, 0]
        table = table.iloc[np.argsort(-choice * _sign(chosen_by), kind="stable")]
        tasks = [natural(row) for row in table[self.task].itertuples(index=False)]
        return table.iloc[sorted(range(len(table)), key=tasks.__getitem__)]

    @cached_property
    def best(self) -> pd.DataFrame:
        """The best setting of each algorithm on each task."""
        return self.settings.drop_duplicates(self.task + ["algo"] * ("algo" in self.method))

    @cached_property
    def varied(self) -> list[str]:
        return [key for key in self.runs.keys if self.settings[key].nunique() > 1]

    def sensitivity(self) -> pd.DataFrame:
        """For each value of a method's key: the best setting that has it, and the median one."""
        parts = []
        for key in self.method:
            table = self.settings[self.settings[key] != ABSENT]
            groups = table.groupby([*self.task, key], sort=False)["iqm"]
            part = groups.agg(settings="size", best_iqm="first", median_iqm="median").reset_index()
            part = part.rename(columns={key: "value"})
            part.insert(len(self.task), "key", key)
            parts.append(part)
        return pd.concat(parts) if parts else pd.DataFrame()

    def across_tasks(self) -> pd.DataFrame:
        """The settings that ran on every task. On each, the worst score is 0 and the best 1."""
        members = self.members
        task = members.groupby(self.task, sort=False).ngroup().to_numpy()
        if not (self.method and task.any()):
            return pd.DataFrame()
        gain = (members["score"] * _sign(members["metric"])).where(np.isfinite(members["score"]))
        low, high = (gain.groupby(task).transform(end) for end in ("min", "max"))
        scores = ((gain - low) / (high - low).replace(0, 1)).to_numpy()
        rows = []
        for at in members.groupby(self.method, sort=False).indices.values():
            strata = [scores[at[task[at] == i]] for i in range(task.max() + 1)]
            if all(map(len, strata)):
                row = {key: members[key].iat[at[0]] for key in self.method} | {"seeds": len(at)}
                for name, cut in ESTIMATES.items():
                    row |= dict(zip(columns(name), stratified(strata, cut), strict=True))
                rows.append(row)
        table = pd.DataFrame(rows)
        return table.sort_values("iqm", ascending=False, kind="stable") if rows else table

    def label(self, row: Any, keys: list[str]) -> str:
        """Such as "td_lambda, lam=0.8"."""
        names = {key: "" if key in ("algo", "task") else f"{key}=" for key in keys}
        given = (key for key in keys if key != "metric" and row[key] != ABSENT)
        return ", ".join(names[key].removeprefix("algo.") + shown(row[key]) for key in given)


def _sign(metrics: pd.Series) -> pd.Series:
    return metrics.map({name: -1 if lower_is_better(name) else 1 for name in metrics.unique()})
