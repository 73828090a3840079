"""usage: tracewm export run=FOLDER output=POLICY.pt2 [member=N]
       tracewm export run=FOLDER minari=NAME-v0

Saves an offline run's policy for torch.export.load, or the data set that it read for Minari.

  member=N       whose policy: a row of results.csv, from 0; by default the best setting's first"""

from causalwm.cli.keys import RunKeys, new_file
from rltrace.core.errors import UserError


class Export(RunKeys):
    output: str | None = None
    minari: str | None = None


def main(arguments: list[str]) -> None:
    given = Export.parse(arguments)
    if not (given.output or given.minari):
        raise UserError(
            "output: add output=POLICY.pt2 for the policy, or minari=NAME-v0 for the data."
        )
    if given.output:
        output = new_file(given.output, ".pt2")

        from causalwm.algorithms import export_policy

        export_policy(run := given.open(), output, given.member)
        print(f"The policy of member {run.member(given.member)}: {output}")
    if given.minari:
        from causalwm.data import Dataset
        from rltrace.core.folder import RunFolder

        if not (path := RunFolder(given.run).dataset).is_file():
            raise UserError(f"run={given.run}: it holds no data set.")
        data = Dataset.load(path)
        print(f"{len(data):,} steps as {given.minari}: {data.to_minari(given.minari)}")
