"""`tracewm train`: Hydra composes the config, and stops here."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from causalwm.cli.overrides import deferred, explain, out_of, plain, respelled
from rltrace.core.errors import UserError


class Multirun(BaseException):
    """Leaves Hydra before it starts a sweep, whose folder must be chosen and claimed first."""


class Peek(Callback):
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        raise Multirun(config)


def main(arguments: list[str], config_dir: Path | None = None) -> None:
    arguments = list(map(respelled, arguments))
    flags = ["--config-dir", str(config_dir)] if config_dir else []
    composed: list[tuple[dict[str, Any], str]] = []

    def call(task: Callable[[DictConfig], Any], overrides: list[str]) -> None:
        trusted = ["causalwm.cli.*", "hydra_plugins.*", "optuna.*"]
        try:
            sys.argv = ["tracewm train", *flags, *deferred(arguments), *overrides]
            hydra.main("pkg://causalwm.configs", "train", execution_whitelist=trusted)(task)()
        except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
            raise UserError(explain(error)) from None

    def compose(config: DictConfig) -> None:
        if config.get("metric"):
            raise UserError("metric: it scores the jobs of a sweep or a search. Add -m.")
        composed.append((plain(config), out_of(config, HydraConfig.get())))

    try:
        call(compose, [])
    except Multirun as multirun:
        from causalwm.cli.sweep import sweep

        sweep(multirun.args[0], arguments, config_dir, call)
    for config, out in composed:
        from causalwm.cli.launch import launch  # imports torch, so not before it is needed

        launch(config, out)
