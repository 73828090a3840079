"""usage: tracewm eval run=FOLDER [key=value ...]

Scores a run's last checkpoint on fresh episodes, with learning off, and writes eval.csv.

  episodes=10    episodes for each member
  greedy=false   true takes the best or the mean action instead of sampling
  video=false    true saves one episode as eval.gif; or name a .gif or .mp4 file
  member=N       whose episode: a row of results.csv, from 0; by default the best setting's first
  device=auto    auto, cpu or cuda
  compile=auto   auto, true or false"""

from causalwm.cli.keys import RunKeys
from rltrace.core.errors import UserError
from rltrace.core.settings import Count


class Evaluation(RunKeys):
    episodes: Count = 10
    video: str = "false"


def main(arguments: list[str]) -> None:
    given = Evaluation.parse(arguments)
    filming = given.video.lower() != "false"
    if given.member is not None and not filming:
        raise UserError("member: it chooses whose video is saved. Add video=true.")

    from rltrace.core.results import write_csv

    run = given.open()
    if filming:  # first, so that a refusal comes at once
        video = run.folder.path / "eval.gif" if given.video.lower() == "true" else given.video
        run.record(video, member := run.member(given.member), given.greedy)
        print(f"Video of member {member}: {video}")
    results = run.evaluate(given.episodes, given.greedy)
    write_csv(path := run.folder.path / "eval.csv", results.rows())
    print(f"{results.table()}\n\nResults: {path}")
