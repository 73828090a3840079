"""usage: tracewm eval run=FOLDER [key=value ...]

Scores a run's last checkpoint on fresh episodes, with learning off, and writes eval.csv.

  episodes=10    episodes for each member
  greedy=false   true takes the best or the mean action instead of sampling
  video=false    true saves one episode as eval.gif; or name a .gif or .mp4 file
  member=N       whose episode: a row of results.csv, from 0; by default the best setting's first
  device=auto    auto, cpu or cuda
  compile=auto   auto, true or false"""

from rltrace.core.errors import UserError
from rltrace.core.settings import Count, Settings, Whole


class Evaluation(Settings):
    run: str
    episodes: Count = 10
    greedy: bool = False
    video: str = "false"
    member: Whole | None = None
    device: str = "auto"
    compile: str = "auto"


def main(arguments: list[str]) -> None:
    if {"-h", "--help"} & set(arguments):
        print(__doc__)
        return
    if bare := [argument for argument in arguments if "=" not in argument]:
        raise UserError(f"{bare[0]}: expected key=value, as in run=runs/hopper.")
    given = Evaluation.from_config(dict(argument.split("=", 1) for argument in arguments))
    filming = given.video.lower() != "false"
    if given.member is not None and not filming:
        raise UserError("member: it chooses whose video is saved. Add video=true.")

    from rltrace.core.results import write_csv
    from rltrace.core.runner import load

    choice = {"true": True, "false": False}.get(given.compile.lower(), given.compile)
    run = load(given.run, device=given.device, compile=choice)
    for stage in run.algorithm.stages:
        if (done := stage.progress()) < stage.total:
            print(f"This run is unfinished: {int(done):,} of {stage.total:,} {stage.unit}.")
    if filming:  # first, so that a refusal comes at once
        video = run.folder.path / "eval.gif" if given.video.lower() == "true" else given.video
        print(f"Video of member {run.record(video, given.member, given.greedy)}: {video}")
    results = run.evaluate(given.episodes, given.greedy)
    write_csv(path := run.folder.path / "eval.csv", results.rows())
    print(f"{results.table()}\n\nResults: {path}")
