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
from filelock import AcquireReturnProxy, FileLock, Timeout

from rltrace.core.errors import UserError

MAY_CHANGE = ("device", "compile", "threads", "checkpoint_seconds")
MAY_GROW = ("steps", "episodes")
GLANCE = 0.2  # seconds to wait for a lock, which `is_live` may be trying
PACKAGES = ("tracewm", "torch", "numpy", "gymnasium")


def new_path(label: str) -> Path:
    """A fresh folder name under runs/."""
    return Path("runs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{label}_{secrets.token_hex(4)}")


@contextmanager
def replacing(path: Path, old: Path | None = None) -> Iterator[Path]:
    """Yield a file to write, which becomes `path` only once it is whole and on disk.

    The file that it replaces is kept as `old`.
    """
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if old and path.exists():
            path.replace(old)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.checkpoint = self.path / "checkpoint.pt"
        self.previous = self.path / "checkpoint.previous.pt"
        self.dataset = self.path / "dataset.npz"
        self.results = self.path / "results.csv"
        self.arrays = self.path / "results.npz"  # there only while the run is finished
        self.versions = self.path / "versions.json"
        self.figures = self.path / "figures"
        self.tensorboard = self.path / "tensorboard"
        self.lock = self.path / ".lock"
        # Of a sweep's job:
        self.outcome = self.path / "job.json"
        self.log = self.path / "job.log"
        self.job_lock = self.path / ".job.lock"

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return [path for path in (self.checkpoint, self.previous) if path.is_file()]

    def is_started(self) -> bool:
        return self.config.is_file() and self.versions.is_file()

    def is_live(self) -> bool:
        try:
            for path in filter(Path.exists, (self.job_lock, self.lock)):
                FileLock(path).acquire(blocking=False).lock.release()
        except Timeout:
            return True
        return False

    def has_finished(self, config: Mapping[str, Any]) -> bool:
        """Whether the run that `config` describes is here, with nothing left to do."""
        if not (self.arrays.is_file() and self.results.is_file() and self.config.is_file()):
            return False
        old, new = flatten(self.read_config()), flatten(config)
        return not _conflicts(old, new) and all(old.get(key) == new.get(key) for key in MAY_GROW)

    def read_config(self) -> dict[str, Any]:
        try:
            config = yaml.load(self.config.read_bytes(), yaml.CSafeLoader)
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
                from rltrace.core.job import Job  # imports torch, which reports do without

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
            ours = {file.name for file in (self.lock, self.outcome, self.log, self.job_lock)}
            ours |= {".config.yaml.part", ".job.json.part"}  # left by a start that was killed
            if not self.path.is_dir() or {file.name for file in self.path.iterdir()} - ours:
                raise UserError(f"out={self.path} exists and is not a run. Choose another out.")

    @contextmanager
    def claimed(self, config: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for the run that `config` describes."""
        self.check(config)
        with self.held():
            self.check(config)  # another process may have been here since
            yield

    def held(self) -> AcquireReturnProxy:
        """Make the folder, and keep other processes out of it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            return FileLock(self.lock).acquire(timeout=GLANCE)
        except Timeout:
            raise self.in_use() from None
        except OSError as error:
            raise UserError(f"out={self.path}: {error.strerror}. Choose another out.") from None

    def in_use(self) -> UserError:
        return UserError(
            f"out={self.path} is in use by a running job. Stop it, or choose another out."
        )

    def record(self, config: Mapping[str, Any]) -> None:
        """Write the config and, at the first start, the versions."""
        self.arrays.unlink(missing_ok=True)
        with replacing(self.config) as draft:
            draft.write_text(yaml.safe_dump(config, sort_keys=False, default_flow_style=None))
        if not self.versions.exists():
            versions = {name: version(name) for name in PACKAGES}
            versions |= {"python": platform.python_version(), "platform": platform.platform()}
            with replacing(self.versions) as draft:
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
