"""Hydra's overrides: which ones are swept, and what to say when one is wrong."""

from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from causalwm.cli.list import GROUPS, SLOTS
from rltrace.core.errors import UserError, not_installed, suggest

PLUGINS = {"joblib": "joblib-launcher", "optuna": "optuna-sweeper"}
PLUGINS |= dict.fromkeys(["submitit_local", "submitit_slurm"], "submitit-launcher")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def respelled(argument: str) -> str:
    """`algo.graph=kci` as Hydra spells the choice of a nested config; a job's folder in quotes."""
    key, _, value = argument.partition("=")
    if key == "out" and "=" in value and value[0] not in "'\"":
        return f"out={quoted(value)}"
    if key not in SLOTS or value.startswith("{"):
        return argument
    return f"{SLOTS[key]}={'none' if value == 'null' else value}"


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def swept_keys(arguments: list[str]) -> set[str]:
    texts = [text for text in arguments if "=" in text and not text.startswith("-")]
    overrides = OverridesParser.create().parse_overrides(texts)
    return {key_of(x.get_key_element()) for x in overrides if x.is_sweep_override()}


def fixed_keys(arguments: list[str]) -> set[str]:
    return set(map(key_of, arguments)) - swept_keys(arguments)


def plain(composed: DictConfig) -> dict[str, Any]:
    """A job's keys, without the command's own."""
    try:
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(explain(error)) from None
    return {key: x for key, x in config.items() if key not in ("out", "metric")}


def out_of(composed: DictConfig, hydra: Any) -> str:
    """The folder that was asked for, or a new one."""
    from rltrace.core.folder import new_path

    out, choices = composed.get("out"), hydra.runtime.choices
    if not isinstance(out, str | None):  # out=0.10 is a name, not a number
        typed = (x.partition("=")[2] for x in hydra.overrides.task if key_of(x) == "out")
        out = next(typed, str(out))
    swept = "algo" in swept_keys(list(hydra.overrides.task))
    name = choices.get("experiment") or ("sweep" if swept else choices.get("algo", "run"))
    return out or str(new_path(name))


def deferred(arguments: list[str]) -> list[str]:
    """Keys inside a swept config as sweeps of one value: Hydra seeks others in the default."""
    swept = swept_keys(arguments)
    groups = tuple(f"{key.replace('/', '.')}." for key in swept)

    def spelled(argument: str) -> str:
        key, _, value = argument.partition("=")
        inside = key.replace("/", ".").removeprefix("env@").startswith(groups)
        return f"{key}=choice({value})" if inside and value and key not in swept else argument

    return list(map(spelled, arguments))


def explain(error: Exception) -> str:
    """A few lines that name the key and the fix."""
    cause, message = error.__cause__, str(error)
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.replace("/", ".").rpartition(".")
        if group.startswith("hydra.") and name in PLUGINS:
            return str(not_installed(name, f"'hydra-{PLUGINS[name]}>=1.4.0rc3'"))
        hint = f"\nFor a Gymnasium id, use env=gym env.id={name}" if group == "env" else ""
        return f"{group}={name}: no such {group}. {suggest(name, error.options)}{hint}"
    if isinstance(error, MissingConfigException):
        return f"{message.splitlines()[0]} tracewm list shows the configs."
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        return _unknown_key(message.split("'")[1], cause)
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is required: add {error.full_key}=..."
    if isinstance(error, OverrideParseException):
        return (
            f"{error.override}: cannot be read. Write key=value, put a list in quotes as "
            "'key=[1,2]', and other punctuation as \"key='a (b)'\"."
        )
    if message.startswith("Ambiguous value"):
        key, _, values = message.split("'")[1].partition("=")
        return f"{key}={values}: write '{key}=[{values}]' for a population, or add -m for jobs."
    for key, group in SLOTS.items():
        if message.startswith(f"Could not override '{group}'"):
            owner = "env=spurious" if key == "env.base" else "algo=focus, mopo, lncm or galileo"
            return f"{key}: this choice belongs to {owner}."
    if message.startswith("Config group override must be"):
        return "algo, env, dataset, experiment: each takes a name that tracewm list shows."
    return "\n".join(message.splitlines()[:4]).strip()


def _unknown_key(key: str, cause: ConfigAttributeError | ConfigKeyError) -> str:
    if key.startswith("env.kwargs."):
        return f"{key}: a new entry needs a plus, as in +{key}=..."
    if key == "env.id":
        return "env.id: this env takes no id. Add env=gym, env=dmc or env=minatar."
    if key.startswith("dataset.") and cause.key == "dataset":
        return f"{key}: choose a data set first, such as dataset=file, random or logged."
    parent = cause.parent_node
    prefix = (cause.full_key or "").removesuffix(str(cause.key))
    names = [name for name in parent if name not in ("_target_", "hydra")] if parent else []
    known = {*names, *(group for group in GROUPS if not prefix and "/" not in group)}
    if not known:
        return f"{key}: no such key. The chosen {prefix.rstrip('.')} has none."
    return f"{key}: no such key. {suggest(str(cause.key), known, prefix)}"
