"""Hydra's overrides: which ones are swept, and what to say when one is wrong."""

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import MissingConfigException, OverrideParseException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue

from causalwm.cli.list import GROUPS, SLOTS
from rltrace.core.errors import suggest


def as_group(argument: str) -> str:
    """`algo.graph=kci` as Hydra spells the choice of a nested config."""
    key, _, value = argument.partition("=")
    if key not in SLOTS or value.startswith("{"):
        return argument
    return f"{SLOTS[key]}={'none' if value == 'null' else value}"


def swept_keys(arguments: list[str]) -> set[str]:
    texts = [text for text in arguments if "=" in text and not text.startswith("-")]
    overrides = OverridesParser.create().parse_overrides(texts)
    return {
        override.get_key_element().lstrip("+")
        for override in overrides
        if override.is_sweep_override()
    }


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
