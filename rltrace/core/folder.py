"""The run folder: who may write to it, and how its files are replaced."""

import json
import os
import platform
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from rltrace.core.errors import UserError
from rltrace.core.job import Job

MAY_CHANGE = ("device", "compile", "threads", "checkpoint_seconds")
MAY_GROW = ("steps", "episodes")
PACKAGES = ("tracewm", "torch", "numpy", "gymnasium")


def new_path(label: str) -> Path:
    """A fresh folder name under runs/."""
    return Path("runs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{label}_{secrets.token_hex(2)}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which becomes `path` only once it is whole and on disk."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.checkpoint = self.path / "checkpoint.pt"
        self.dataset = self.path / "dataset.npz"
        self.results = self.path / "results.csv"
        self.figures = self.path / "figures"
        self.tensorboard = self.path / "tensorboard"

    def read_config(self) -> dict[str, Any]:
        try:
            config = yaml.safe_load(self.config.read_bytes())
        except yaml.YAMLError:
            config = None
        if not isinstance(config, dict):
            raise UserError(f"{self.config} is damaged, or is not a run's config.")
        return config

    def check(self, config: Mapping[str, Any]) -> None:
        """Refuse, unless the folder is new or empty or holds a run that `config` continues."""
        if self.config.is_file():
            stored, new = self.read_config(), flatten(config)
            old = flatten(stored)
            if new.keys() - old.keys():  # a key added since the run began has its default there
                with suppress(UserError):
                    job = Job.from_config({**stored, "device": "cpu"})
                    old = flatten(job.resolve().to_config()) | old
            if conflicts := _conflicts(old, new):
                raise UserError(
                    f"out={self.path} holds a run with other settings:\n  "
                    + "\n  ".join(conflicts)
                    + "\nRepeat its settings to resume it, or choose another out."
                )
        elif self.path.exists():
            ours = {".lock", ".config.yaml.part"}  # left by a start that was killed
            if not self.path.is_dir() or {file.name for file in self.path.iterdir()} - ours:
                raise UserError(f"out={self.path} exists and is not a run. Choose another out.")

    @contextmanager
    def claimed(self, config: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for the run that `config` describes."""
        self.check(config)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"out={self.path} is in use by a running job. Stop it, or choose another out."
            ) from None
        except OSError as error:
            raise UserError(f"out={self.path}: {error.strerror}. Choose another out.") from None
        with lock:
            self.check(config)  # another process may have been here since
            yield

    def record(self, config: Mapping[str, Any]) -> None:
        """Write the config and, at the first start, the versions."""
        with replacing(self.config) as draft:
            draft.write_text(yaml.safe_dump(config, sort_keys=False, default_flow_style=None))
        if not (path := self.path / "versions.json").exists():
            versions = {name: version(name) for name in PACKAGES}
            versions |= {"python": platform.python_version(), "platform": platform.platform()}
            with replacing(path) as draft:
                draft.write_text(json.dumps(versions, indent=2) + "\n")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _conflicts(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    swapped = tuple(key.removesuffix("_target_") for key in changed if key.endswith("._target_"))
    lines = []
    for key in changed:
        was, now = old.get(key), new.get(key)
        grown = key in MAY_GROW and isinstance(was, int) and isinstance(now, int) and now > was
        follows = key.startswith(swapped) and not key.endswith("._target_")
        moved = key.endswith("dataset.path")  # its hash may not change
        if not (key in MAY_CHANGE or moved or grown or follows):
            lines.append(f"{key.removesuffix('._target_')}: was {was}, now {now}")
    return lines
