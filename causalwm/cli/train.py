"""`tracewm train`: Hydra composes the config, and stops here."""

import os
import re
import sys
from tempfile import TemporaryDirectory
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from causalwm.cli.overrides import explain, swept_keys
from rltrace.core.errors import UserError


def main(arguments: list[str]) -> None:
    failed: list[str] = []
    default_out: list[str] = []  # one folder for all the jobs of a sweep

    @hydra.main("pkg://causalwm.configs", "train", version_base="1.3")
    def job(composed: DictConfig) -> None:
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)

        from causalwm.cli.launch import launch  # imports torch, so not before it is needed
        from rltrace.core.folder import new_path

        context = HydraConfig.get()
        choices = context.runtime.choices
        default_out.append(str(new_path(choices["experiment"] or choices["algo"])))
        out = config.pop("out")
        out = default_out[0] if out is None else str(out)
        if context.mode != hydra.types.RunMode.MULTIRUN:
            return launch(config, out)
        name = _job_name(context.overrides.task, swept_keys(arguments))
        try:
            launch(config, os.path.join(out, name))
        except UserError as error:  # the other jobs go on
            print(f"error in {name}: {error}", file=sys.stderr)
            failed.append(name)

    # Hydra makes its sweep folder before any job is checked, so it is given a throwaway one.
    with TemporaryDirectory() as scratch:
        os.environ.update(HYDRA_FULL_ERROR="1", TRACEWM_SCRATCH=scratch)
        sys.argv = ["tracewm train", *arguments]
        try:
            job()
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(explain(error)) from None
    if failed:
        raise UserError(f"these jobs did not run: {'; '.join(failed)}")


def _job_name(overrides: list[str], swept: set[str]) -> str:
    """A job's sub-folder, from its swept overrides alone, so that a longer sweep finds it."""
    chosen = sorted(o for o in overrides if o.partition("=")[0].lstrip("+") in swept)
    return re.sub(r"[^\w=,.+-]", "_", ",".join(chosen)) or "job"
