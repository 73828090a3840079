"""usage: tracewm collect run=FOLDER output=FILE.npz [key=value ...]

Plays a run's last checkpoint, with learning off, and saves the transitions as a data set.

  steps=10000    how many
  member=N       whose policy: a row of results.csv, from 0; by default the best setting's first
  greedy=false   true takes the best or the mean action instead of sampling
  device=auto    auto, cpu or cuda
  compile=auto   auto, true, tape or false"""

from causalwm.cli.keys import RunKeys, new_file
from rltrace.core.settings import Count


class Collection(RunKeys):
    output: str
    steps: Count = 10_000
    greedy: bool = False


def main(arguments: list[str]) -> None:
    given = Collection.parse(arguments)
    output = new_file(given.output, ".npz")

    from causalwm.data import Dataset

    run = given.open()
    member = run.member(given.member)
    data = Dataset.of(run.collect(given.steps, member, given.greedy))
    data.save(output)
    print(f"{len(data):,} steps of member {member}, in {data.ends().sum():,} episodes: {output}")
