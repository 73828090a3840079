"""Rows of results, as text and in files. Reports and sweeps use this, so it needs no PyTorch."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rltrace.core.folder import replacing

COUNTS = ("diverged", "share_diverged", "steps", "frames", "episodes", "graph_rows")
COSTS = "error|loss|mise|mmse|regret|gap|spurious|distractor|steps_per_episode"
FORMULA = tuple("=+-@\t\r")


def lower_is_better(metric: str) -> bool:
    return re.search(f"(^|_)({COSTS})(_|$)", metric) is not None


def best_first(scores: np.ndarray, metric: str) -> np.ndarray:
    """Indices. A missing score comes last."""
    return np.argsort(scores if lower_is_better(metric) else -scores, kind="stable")


def without_outliers(scores: np.ndarray, metric: str) -> tuple[float, float] | None:
    """Limits for an axis on which nearly divergent settings would flatten the rest."""
    if lower_is_better(metric) and (finite := scores[np.isfinite(scores)]).size:
        best, ceiling = finite.min(), 3 * np.median(finite) - 2 * finite.min()
        if finite.max() > 3 * ceiling > 3 * best:
            return best - 0.05 * (ceiling - best), ceiling
    return None


def parts(name: str) -> dict[str, str]:
    """The name of an experiment's job is ALGO, or TASK/ALGO."""
    task, _, algo = name.rpartition("/")
    return {"task": task, "algo": algo} if task else {"algo": algo}


def label(setting: Mapping[str, float], separator: str = ", ") -> str:
    """Such as "lam=0.8, lr=0.1"."""
    return separator.join(f"{key.removeprefix('algo.')}={x:.12g}" for key, x in setting.items())


def natural(name: object) -> list[Any]:
    """A sort key by which states=5 comes before states=19."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", str(name))
    return [float(part) if i % 2 else part for i, part in enumerate(parts)]


def digits(x: float, count: int = 4) -> str:
    """`count` significant digits, with no exponent for an everyday large number."""
    return f"{x:.0f}" if 10 ** (count - 1) <= abs(x) < 1e9 else f"{x:.{count}g}"


def aligned(rows: list[list[str]]) -> list[str]:
    """Cells as lines of text, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA) else cell


def write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    rows = list(rows)
    columns = list({key: None for row in rows for key in row})
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: inert(x) for key, x in row.items()} for row in rows)


def save_arrays(
    path: Path,
    rows: list[dict[str, Any]],
    ranked_by: str,
    unit: str,
    positions: list[int],
    curves: Mapping[str, np.ndarray],
) -> None:
    """What a report reads, so that it does not depend on a CSV file that people open and save."""
    table = np.rec.fromrecords([tuple(row.values()) for row in rows], names=list(rows[0]))
    arrays: dict[str, Any] = {f"curve/{name}": x for name, x in curves.items()}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, rows=table, ranked_by=ranked_by, unit=unit, positions=positions, **arrays)
