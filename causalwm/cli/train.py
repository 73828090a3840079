"""`tracewm train`: Hydra composes the config, and stops here."""

import os
import re
import sys
from tempfile import TemporaryDirectory
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from causalwm.cli.overrides import as_group, deferred, explain, swept_keys
from rltrace.core.errors import UserError


def main(arguments: list[str]) -> None:
    arguments = list(map(as_group, arguments))
    refusals: list[str] = []
    default_outs: list[str] = []  # one for each job that started; a sweep shares the first

    @hydra.main("pkg://causalwm.configs", "train")
    def job(composed: DictConfig) -> None:
        from causalwm.cli.launch import launch  # imports torch, so not before it is needed
        from rltrace.core.folder import new_path

        context = HydraConfig.get()
        choices = context.runtime.choices
        default_outs.append(str(new_path(choices.get("experiment") or choices.get("algo", "run"))))
        given = {o.partition("=")[0].lstrip("+"): o for o in context.overrides.task}
        name = _job_name(given, swept_keys(arguments)) if context.mode == RunMode.MULTIRUN else ""
        try:
            config = _plain(composed)
            out = config.pop("out", None)
            if not isinstance(out, str | None):  # out=0.10 is a name, not a number
                out = given.get("out", f"={out}").partition("=")[2]
            launch(config, os.path.join(out or default_outs[0], name))
        except UserError as error:  # in a sweep, the other jobs go on
            refusals.append(f"job {name}: {error}" if name else str(error))

    # Hydra makes its sweep folder before any job is checked, so it is given a throwaway one.
    with TemporaryDirectory() as scratch:
        os.environ.update(HYDRA_FULL_ERROR="1", TRACEWM_SCRATCH=scratch)
        try:
            sys.argv = ["tracewm train", *deferred(arguments)]
            job()
        except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
            if default_outs:  # from a job, so not about the overrides
                raise
            raise UserError(explain(error)) from None
    if refusals:
        raise UserError("\n".join(refusals))


def _plain(composed: DictConfig) -> Any:
    try:
        return OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(explain(error)) from None


def _job_name(given: dict[str, str], swept: set[str]) -> str:
    """A job's sub-folder, from its swept overrides alone, so that a longer sweep finds it."""
    return re.sub(r"[^\w=,.+-]", "_", ",".join(given[key] for key in sorted(swept))) or "job"
