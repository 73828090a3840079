"""Generated files, kept by the recipe that made them."""

import hashlib
import inspect
import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from rltrace.core.job import Job
from rltrace.core.settings import Settings
from rltrace.envs import Environment, Simulator
from rltrace.online.playing import random_play

log = logging.getLogger(__name__)

VERSION = 2  # raise it when a recipe comes to give other rows


def folder() -> Path:
    return Path(os.environ.get("TRACEWM_CACHE") or user_cache_path("tracewm")).expanduser()


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(name: str, job: Job, recipe: Mapping[str, Any], make: Callable[[Path], None]) -> Path:
    """The file for a recipe in the job's environment. One process makes it; others wait."""
    assert isinstance(job.env, Environment)
    described = [VERSION, recipe, job.dtype, job.to_config()["env"], _fingerprint(job.env)]
    key = hashlib.sha256(json.dumps(described, sort_keys=True, default=repr).encode()).hexdigest()
    path = folder() / f"{key[:20]}-{name}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                log.info(f"Making {path}; later runs reuse it")
                make(path)
    return path


def _fingerprint(env: Environment) -> list[str]:
    """What changes when an environment is edited and keeps its name: its code, and a few steps."""
    steps = b"".join(x.numpy().tobytes() for t in random_play(env, 2, 30) for x in t)
    return [hashlib.sha256(steps).hexdigest(), *_sources(env)]


def _sources(settings: Settings) -> list[str]:
    kinds: list[type] = [type(settings)]
    if isinstance(settings, Simulator):
        with closing(settings.make()) as env:
            kinds.append(type(env.unwrapped))
    files = [getattr(inspect.getmodule(kind), "__file__", None) for kind in kinds]
    inner = [text for _, x in settings if isinstance(x, Environment) for text in _sources(x)]
    return [digest(Path(file)) for file in files if file and Path(file).is_file()] + inner
