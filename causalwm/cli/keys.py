"""The key=value arguments of the verbs that open a run."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rltrace.core.errors import UserError
from rltrace.core.settings import Settings, Whole

if TYPE_CHECKING:
    from rltrace.core.runner import Run


def new_file(name: str, *suffixes: str, replaces: Callable[[Path], bool] | None = None) -> Path:
    """The file of `output=name`. One that exists is refused, unless the verb `replaces` it."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes or not path.parent.is_dir():
        raise UserError(
            f"output={path}: expected a {' or '.join(suffixes)} file in a folder that exists."
        )
    if path.exists() and not (replaces and path.is_file() and replaces(path)):
        raise UserError(f"output={path} exists. Remove it, or choose another name.")
    return path


class Keys(Settings):
    @classmethod
    def parse(cls, arguments: list[str]) -> Self:
        if bare := [argument for argument in arguments if "=" not in argument]:
            raise UserError(f"{bare[0]}: expected key=value, as in run=runs/hopper.")
        return cls.from_config(dict(argument.split("=", 1) for argument in arguments))


class RunKeys(Keys):
    run: str
    member: Whole | None = None
    device: str = "auto"
    compile: str = "auto"

    def open(self, key: str = "run") -> "Run":
        """The run whose folder `key` gives."""
        from rltrace.core.runner import load  # imports torch, so not before it is needed

        choice = {"true": True, "false": False}.get(self.compile.lower(), self.compile)
        try:
            run = load(getattr(self, key), device=self.device, compile=choice)
        except UserError as error:
            raise UserError(re.sub("^run=", f"{key}=", str(error))) from None
        for stage in run.algorithm.stages:
            if (done := stage.progress()) < stage.total:
                print(f"This {key} is unfinished: {int(done):,} of {stage.total:,} {stage.unit}.")
        return run
