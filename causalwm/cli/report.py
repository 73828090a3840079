"""usage: tracewm report run=FOLDER [metric=NAME]

Writes report.html for the runs in and below a folder, and its tables in report/.

  metric=NAME    a column of results.csv; by default each run's first metric"""

from pathlib import Path

from causalwm.cli.keys import Keys
from rltrace.core.tables import aligned

LINES = 30


class Report(Keys):
    run: str
    metric: str | None = None


def main(arguments: list[str]) -> None:
    given = Report.parse(arguments)

    from rltrace.report.page import write_report

    best = write_report(given.run, given.metric)
    print("\n".join(aligned(best[:LINES])) if best else "No run has finished.", end="\n\n")
    print(f"Report: {Path(given.run, 'report.html')}\nTables: {Path(given.run, 'report')}")
