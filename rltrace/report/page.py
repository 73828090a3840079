"""The report: one HTML file that needs no other, and its tables as CSV, Markdown and LaTeX."""

import base64
import io
import re
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.figure import Figure
from tabulate import tabulate

from rltrace.core.errors import UserError
from rltrace.core.folder import RunFolder, replacing
from rltrace.core.tables import digits, write_csv
from rltrace.report import plots
from rltrace.report.runs import read_runs
from rltrace.report.scores import ESTIMATES, Scores, columns, shown

MARK = '<meta name="generator" content="tracewm report">'
ROWS, GALLERIES, PICTURES = 200, 12, 12  # at most: of a table, of runs, and of a run's figures
REDRAWN = ("curves", "sweep")
LOG_LINES = 25
Cells = list[list[str]]  # the header first


def write_report(folder: str | Path, metric: str | None = None) -> Cells:
    """Write report.html and report/ in a folder of runs. Returns the table of best settings."""
    runs = read_runs(folder)
    page, beside = runs.root / "report.html", runs.root / "report"
    if not (MARK.encode() in page.read_bytes()[:500] if page.exists() else _is_free(beside)):
        raise UserError(f"{page if page.exists() else beside} is not a report's. Move it away.")
    tables, drawn = {"failures": pd.DataFrame(runs.failures)}, {}
    scores = Scores(runs, metric)
    if runs.records:
        tables |= {"best": scores.best, "across_tasks": scores.across_tasks()}
        tables |= {"settings": scores.settings, "sensitivity": scores.sensitivity()}
        drawn = _draw(scores, tables["across_tasks"])
    cells = {name: _cells(table) for name, table in tables.items() if len(table)}
    templates = Environment(loader=PackageLoader("rltrace.report", "."), autoescape=True)
    html = templates.get_template("page.html").render(
        name=runs.root.resolve().name,
        runs=runs,
        members=sum(len(record.rows) for record in runs.records),
        logs={f.run: _log_end(RunFolder(runs.root / f.run)) for f in runs.failures[:ROWS]},
        tables=cells,
        limit=ROWS,
        tasks=plots.TASKS,
        **drawn,
    )
    with replacing(page) as draft:
        draft.write_text(html, encoding="utf-8")
    for name, table in tables.items():
        _save_table(beside / name, table, cells.get(name))
    write_csv(beside / "members.csv", runs.frame.to_dict("records"))
    return cells.get("best", [])


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder / "members.csv").is_file()


def _draw(scores: Scores, across: pd.DataFrame) -> dict[str, Any]:
    best = scores.members.groupby("setting")["run"].first()[scores.best.index]
    folders = scores.runs.experiments | {name: scores.records[name].folder for name in best}
    galleries = {name: _gallery(folder) for name, folder in list(folders.items())[:GALLERIES]}
    with rc_context(plots.STYLE):  # type: ignore[arg-type]
        return {
            "curves": _embedded(plots.learning_curves(scores)),
            "across": _embedded(plots.across_tasks(scores, across)) if len(across) else None,
            "sensitivity": {k: _embedded(plots.sensitivity(scores, k)) for k in scores.varied},
            "galleries": {name: pictures for name, pictures in galleries.items() if pictures},
        }


def _gallery(folder: RunFolder) -> dict[str, str]:
    paths = [path for path in sorted(folder.figures.glob("*.png")) if path.stem not in REDRAWN]
    return {path.stem: _address(path.read_bytes()) for path in paths[:PICTURES]}


def _embedded(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return _address(file.getvalue())


def _address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _log_end(folder: RunFolder) -> str:
    text = folder.log.read_text("utf-8", "replace") if folder.log.is_file() else ""
    return "\n".join(text.splitlines()[-LOG_LINES:])


def _cells(table: pd.DataFrame) -> Cells:
    """An estimate and its interval share a cell."""

    def number(x: float) -> str:
        return digits(x) if x == x else "-"

    def interval(middle: float, low: float, high: float) -> str:
        return number(middle) + (f" [{digits(low)}, {digits(high)}]" if low == low else "")

    cells = {}
    for name in table:
        if name in ESTIMATES:
            cells[name] = list(map(interval, *(table[x] for x in columns(name))))
        elif name.endswith("_iqm"):
            cells[name] = list(map(number, table[name]))
        elif name.removesuffix("_low").removesuffix("_high") not in ESTIMATES:
            cells[name] = list(map(shown, table[name]))
    return [list(cells), *map(list, zip(*cells.values(), strict=True))]


def _save_table(stem: Path, table: pd.DataFrame, cells: Cells | None) -> None:
    for suffix in (".csv", ".md", ".tex"):
        stem.with_suffix(suffix).unlink(missing_ok=True)
    if not cells:
        return
    write_csv(stem.with_suffix(".csv"), table.to_dict("records"))
    for suffix, style, escape in ((".md", "pipe", _markdown), (".tex", "latex_booktabs", str)):
        rows = [[escape(" ".join(cell.split())) for cell in row] for row in cells]
        text = tabulate(rows, "firstrow", style, disable_numparse=True)
        # After a row's end, LaTeX would read a leading [ or * as that command's argument.
        text = re.sub(r"(?m)^ (?=[\[*])", " {}", text) if suffix == ".tex" else text
        stem.with_suffix(suffix).write_text(text + "\n", encoding="utf-8")


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*<>|&$~]|\](?=[(\[])|\b_|_\b", lambda found: "\\" + found[0], text)
