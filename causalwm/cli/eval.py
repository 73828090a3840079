"""usage: tracewm eval run=FOLDER [key=value ...]

Scores a run's last checkpoint on fresh episodes, with learning off, and writes eval.csv.

  episodes=10    episodes for each member
  greedy=false   true takes the best or the mean action instead of sampling
  video=false    true saves one episode as eval.gif; or name a .gif or .mp4 file
  member=N       whose episode: a row of results.csv, from 0; by default the best setting's first
  model=FOLDER   play inside that run's learned model instead, and write eval_in_model.csv
  model_member=N whose model, as for member
  noise=true     false follows that model's mean instead of sampling
  device=auto    auto, cpu or cuda
  compile=auto   auto, true, tape or false"""

from causalwm.cli.keys import RunKeys
from rltrace.core.errors import UserError
from rltrace.core.settings import Count, Whole


class Evaluation(RunKeys):
    episodes: Count = 10
    greedy: bool = False
    video: str = "false"
    model: str | None = None
    model_member: Whole | None = None
    noise: bool = True


def main(arguments: list[str]) -> None:
    given = Evaluation.parse(arguments)
    filming = given.video.lower() != "false"
    if given.member is not None and not filming:
        raise UserError("member: it chooses whose video is saved. Add video=true.")
    if given.model is None and (keys := given.model_fields_set & {"model_member", "noise"}):
        raise UserError(f"{min(keys)}: it is about a learned model. Add model=FOLDER.")
    if given.model is not None and filming:
        raise UserError("video: a learned model has no picture. Leave out video or model.")

    from causalwm.algorithms.offline import learned
    from rltrace.core.tables import write_csv

    run, env = given.open(), None
    if given.model is not None:
        source = given.open("model")
        env = learned(source, given.model_member, given.noise)
        print(f"Inside the model of {given.model}, member {source.member(given.model_member)}:")
    if filming:  # first, so that a refusal comes at once
        video = run.folder.path / "eval.gif" if given.video.lower() == "true" else given.video
        run.record(video, member := run.member(given.member), given.greedy)
        print(f"Video of member {member}: {video}")
    results = run.evaluate(given.episodes, given.greedy, env)
    write_csv(
        path := run.folder.path / ("eval_in_model.csv" if env else "eval.csv"), results.rows()
    )
    print(f"{results.table()}\n\nResults: {path}")
