"""The `tracewm` command. A verb's module is imported only when it runs, so help is instant."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module
from typing import TextIO

from causalwm.cli import plugins
from rltrace.core.errors import Interrupted, UserError, suggest

GARBAGE = 50_000  # new objects between collections
VERBS = {
    "train": "train a run, a sweep or an experiment; the same command and out resume it",
    "eval": "score a run's last checkpoint on fresh episodes",
    "collect": "save transitions of a run's policy as a data set",
    "whatif": "answer what would happen under other actions, by a run's model",
    "export": "save a run's policy for torch.export, or its data for Minari",
    "report": "make a page of curves and tables from a run or a sweep",
    "list": "show the algorithms, environments, data sets and experiments",
}
HELP = """usage: tracewm VERB [key=value ...]

{verbs}

examples:
  tracewm train algo=td_lambda env=random_walk 'algo.lam=[0,0.8]' seeds=100
  tracewm train algo=stream_ac env=gym env.id=Hopper-v5 steps=200000 out=runs/hopper
  tracewm train algo=focus env=car dataset=random
  tracewm eval run=runs/hopper
  tracewm train -m algo=focus,mopo env=car dataset=random,medium out=runs/table
  tracewm report run=runs/table
  tracewm train algo=focus dataset=file dataset.path=log.csv 'dataset.state=[x,y]' \\
      'dataset.action=[u]' dataset.reward=r dataset.episode=ep out=runs/log
  tracewm whatif run=runs/log input=rows.csv output=answers.csv

tracewm VERB --help shows a verb's keys. --config-dir FOLDER adds your own configs and modules."""


def log_to(*streams: TextIO) -> None:
    for log in map(logging.getLogger, ("rltrace", "causalwm")):
        log.setLevel(logging.INFO)
        log.handlers, log.propagate = [logging.StreamHandler(x) for x in streams], False


def collect_rarely() -> None:
    """Else a third of a short command goes to searching PyTorch's objects for garbage."""
    if gc.get_threshold()[0] < GARBAGE:
        gc.set_threshold(GARBAGE)
        atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would list its uncollected objects as leaks
        gc.freeze()


def main(argv: list[str] | None = None) -> int:
    verb, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if verb in ("-h", "--help"):
        print(HELP.format(verbs="\n".join(f"  {name:9}{text}" for name, text in VERBS.items())))
        return 0
    if verb == "--version":
        print(import_module("importlib.metadata").version("tracewm"))
        return 0
    log_to(sys.stderr)
    collect_rarely()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra passes errors on
    try:
        if verb not in VERBS:
            raise UserError(f"no verb {verb}. {suggest(verb, VERBS)}")
        module = import_module(f"causalwm.cli.{verb}")
        config_dir, arguments = plugins.split(arguments)
        plugins.importable(config_dir)
        if verb != "train" and {"-h", "--help"} & set(arguments):  # Hydra writes train's
            print(module.__doc__)
        elif verb in ("train", "list"):
            module.main(arguments, config_dir)
        else:
            module.main(arguments)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal
    except KeyboardInterrupt:
        return 130
    return 0
