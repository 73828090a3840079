"""usage: tracewm whatif run=FOLDER input=ROWS.csv output=ANSWERS.csv [key=value ...]

Reads rows with the run's state and action columns. To each it adds next_NAME, next_NAME_low and
next_NAME_high (a 95% interval for the mean) for every state, the same for the reward as
expected_NAME, and supported: 1 if the log has such a state and tried such an action there.

  steps=1        hold each row's action for this many steps, with a row of answers for each
  plan=COLUMN    rows that share a value there are successive actions, from the first one's state
  decimal=MARK   point or comma, if the input leaves that open
  member=N       whose model: a row of results.csv, from 0; by default the best setting's first
  device=auto    auto, cpu or cuda"""

from pathlib import Path
from typing import Literal

from causalwm.cli.keys import RunKeys, new_file
from rltrace.core.errors import UserError
from rltrace.core.settings import Count


class Questions(RunKeys):
    input: str
    output: str
    steps: Count = 1
    plan: str | None = None
    decimal: Literal["point", "comma"] | None = None


def main(arguments: list[str]) -> None:
    given = Questions.parse(arguments)
    if not (path := Path(given.input).expanduser()).is_file():
        raise UserError(f"input={given.input}: no such file.")
    output = new_file(
        given.output, ".csv", ".tsv", ".parquet", replaces=lambda old: _answers(old, path)
    )

    from causalwm.algorithms.offline.uses import advisor
    from causalwm.answers.whatif import answers, save
    from causalwm.data.formats.tables import read_table

    model = advisor(given.open(), given.member)
    try:
        table = read_table(path, (model.states + model.actions).names)
        found = answers(model, table, given.steps, given.plan, given.decimal)
    except UserError as error:
        raise UserError(f"{given.input}: {error}") from None
    save(found, output)
    supported = found["supported"].to_numpy().sum()
    print(
        *table.notes,
        f"{len(found):,} answers, of which the log supports {supported:,}: {output}",
        sep="\n",
    )


def _answers(path: Path, questions: Path) -> bool:
    """Whether a file is an earlier output, and so may be replaced."""
    with path.open("rb") as file:
        return file.readline(2**20).endswith(b'"supported"\n') and not path.samefile(questions)
