"""A report's tables. A task is scored by one metric, and a setting by its seeds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rltrace.core.errors import UserError, suggest
from rltrace.core.tables import lower_is_better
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
    metric: str | None = None  # by default, what each run ranks its own settings by

    def __post_init__(self) -> None:
        known = {name for record in self.runs.records for name in record.metrics}
        if self.metric and self.metric not in known:
            raise UserError(f"metric={self.metric}: no such result. {suggest(self.metric, known)}")
        self.records: dict[str, Record] = {r.name: r for r in self.runs.records}
        self.task = [*filter(is_task, self.runs.keys), "metric"]
        self.method = [key for key in self.runs.keys if not is_task(key)]

    @cached_property
    def members(self) -> pd.DataFrame:
        """With `metric`, `score`, and its `row` in its run. A repeat of a seed counts once."""
        frame, keys = self.runs.frame(), self.runs.keys
        frame[keys] = frame[keys].astype(object).fillna(ABSENT)
        frame["row"] = frame.groupby("run").cumcount()
        metrics = {name: self.metric or r.ranked_by for name, r in self.records.items()}
        scored = {name: x for name, x in metrics.items() if x in self.records[name].metrics}
        frame = frame.assign(metric=frame["run"].map(scored), score=np.nan).dropna(subset="metric")
        for name in set(scored.values()):
            frame["score"] = frame["score"].mask(frame["metric"] == name, frame[name])
        frame = frame.drop_duplicates([*keys, "metric", "seed"]).reset_index(drop=True)
        return frame.assign(setting=frame.groupby(self.task + self.method, sort=False).ngroup())

    @cached_property
    def settings(self) -> pd.DataFrame:
        """Indexed by `setting`; task by task, best first."""
        members = self.members.sort_values("setting", kind="stable")
        groups = members.groupby("setting")
        table = groups[self.task + self.method].first()
        table["seeds"], table["diverged"] = groups.size(), groups["diverged"].sum().astype(int)
        for name, cut in ESTIMATES.items():
            found = np.empty((len(table), 3))
            for n in table["seeds"].unique():
                alike = (table["seeds"] == n).to_numpy()
                scores = members["score"].to_numpy()[alike[members["setting"]]]
                found[alike] = estimate(scores.reshape(-1, n), cut)
            table[columns(name)] = found
        task = table.groupby(self.task, sort=False).ngroup()
        return table.iloc[np.lexsort((-table["iqm"] * _sign(table), task))]

    @cached_property
    def best(self) -> pd.DataFrame:
        """The best setting of each algorithm on each task."""
        return self.settings.drop_duplicates(self.task + ["algo"] * ("algo" in self.method))

    def sensitivity(self) -> pd.DataFrame:
        """For each value of each key: the best setting that has it, and the median one."""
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
        gain = (members["score"] * _sign(members)).where(np.isfinite(members["score"]))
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


def _sign(table: pd.DataFrame) -> pd.Series:
    signs = {name: -1 if lower_is_better(name) else 1 for name in table["metric"].unique()}
    return table["metric"].map(signs)
