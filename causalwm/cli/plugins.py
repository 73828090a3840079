"""`--config-dir`: a user's configs, and the modules beside them that their `_target_`s name."""

import sys
from argparse import ArgumentError, ArgumentParser
from importlib.resources import files
from pathlib import Path

from rltrace.core.errors import UserError


def split(arguments: list[str]) -> tuple[Path | None, list[str]]:
    """The user's folder, and the other arguments."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("-c", dest="shown")  # Hydra's, which would pass for the start of -cd
    try:
        given, rest = parser.parse_known_args(arguments)
    except ArgumentError as error:
        raise UserError(str(error)) from None
    rest += ["-c", given.shown] if given.shown else []
    if given.config_dir is None:
        return None, rest
    folder = Path(given.config_dir).expanduser().absolute()
    if not folder.is_dir():
        raise UserError(f"--config-dir {given.config_dir}: no such folder.")
    for path in (*folder.glob("*.yaml"), *folder.glob("*/*.yaml"), *folder.glob("algo/*/*.yaml")):
        if (files("causalwm.configs") / path.relative_to(folder).as_posix()).is_file():
            raise UserError(f"{path}: a built-in config of this name would hide it. Rename it.")
    return folder, rest


def importable(folder: Path | None) -> None:
    if folder and str(folder) not in sys.path:
        sys.path.append(str(folder))
