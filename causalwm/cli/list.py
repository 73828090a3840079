"""usage: tracewm list [--config-dir FOLDER]

Shows what algo=, env=, dataset= and experiment= accept."""

from importlib.resources import files
from pathlib import Path

from rltrace.core.errors import UserError

GROUPS = {
    "algo": "Algorithms",
    "algo/graph": "Graphs of the offline algorithms",
    "algo/model": "Their models",
    "algo/policy": "Their policies",
    "env": "Environments",
    "dataset": "Data sets",
    "experiment": "Experiments",
}
SLOTS = {  # nested configs, as users type them and as Hydra does
    "algo.graph": "algo/graph",
    "algo.model": "algo/model",
    "algo.policy": "algo/policy",
    "env.base": "env@env.base",
}


def options(group: str, config_dir: Path | None = None) -> dict[str, str]:
    """Each config of a group, with the comment that opens its file."""
    found, own = {}, config_dir.glob(f"{group}/*") if config_dir else []
    for file in [*(files("causalwm.configs") / group).iterdir(), *own]:
        if file.name.endswith(".yaml"):
            lines = file.read_text(encoding="utf-8").splitlines()
            title = next((line for line in lines if "@package" not in line), "")
            found[file.name.removesuffix(".yaml")] = title[2:] if title.startswith("# ") else ""
    return dict(sorted(found.items()))


def main(arguments: list[str], config_dir: Path | None = None) -> None:
    if arguments:
        raise UserError(f"{arguments[0]}: tracewm list takes no arguments.")
    sections = [
        f"{title} ({group.replace('/', '.')}=...)\n"
        + "\n".join(f"  {k:25}{text}" for k, text in options(group, config_dir).items())
        for group, title in GROUPS.items()
    ]
    print("\n\n".join(sections))
