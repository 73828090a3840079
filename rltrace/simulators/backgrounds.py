"""Moving grey backgrounds: the user's videos, or generated ones."""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np

from rltrace.core.errors import UserError

SIDE, FRAMES = 64, 1000
SUFFIXES = (".avi", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm")
WAVES = 8

Background = Callable[[int], np.ndarray]  # frame t, as bytes (SIDE, SIDE)


def videos_in(folder: str) -> list[str]:
    """The videos in a folder and those inside it, once each has been seen to open."""
    root = Path(folder)
    files = sorted(
        str(path)
        for path in root.rglob("*")
        if path.suffix.lower() in SUFFIXES and path.is_file() and not path.name.startswith(".")
    )
    if not files:
        found = f"it has no {', '.join(SUFFIXES)} file" if root.is_dir() else "no such folder"
        raise UserError(f"env.videos={folder}: {found}.")
    if not shutil.which("ffmpeg"):
        raise UserError("env.videos: reading videos needs the ffmpeg program. Install it.")
    with ThreadPoolExecutor() as pool:
        list(pool.map(_opens, files))
    return files


def draw(videos: Sequence[str], chance: np.random.Generator) -> Background:
    """One episode's: a video from a random frame, played back and forth; or drifting waves."""
    if videos:
        clip = _clip(videos[int(chance.integers(len(videos)))])
        start, turn = chance.integers(len(clip)), max(1, len(clip) - 1)
        return lambda t: clip[abs((start + t + turn) % (2 * turn) - turn) % len(clip)]
    slopes = chance.normal(size=(WAVES, 2)) * np.geomspace(0.02, 0.4, WAVES)[:, None]
    phases = np.tensordot(slopes, np.indices((SIDE, SIDE)), 1) + chance.uniform(0, 7, (WAVES, 1, 1))
    phases, speeds = phases.astype("f"), chance.normal(0, 0.08, (WAVES, 1, 1)).astype("f")
    return lambda t: (127.5 * (1 + np.tanh(np.sin(phases + speeds * t).sum(0) / 2))).astype("B")


@lru_cache(None)
def _opens(path: str) -> None:
    _decode(path, 1)


@lru_cache(32)
def _clip(path: str) -> np.ndarray:
    return _decode(path, FRAMES)


def _decode(path: str, frames: int) -> np.ndarray:
    """The middle square of the first frames."""
    square = f"scale={SIDE}:{SIDE}:force_original_aspect_ratio=increase,crop={SIDE}:{SIDE}"
    target = f"-frames:v {frames} -vf {square} -pix_fmt gray -f rawvideo -"
    command = ["ffmpeg", "-nostdin", "-v", "error", "-i", f"file:{path}", *target.split()]
    done = subprocess.run(command, capture_output=True)
    if done.returncode or not done.stdout:
        raise UserError(f"env.videos: {path} is damaged, or is not a video.")
    return np.frombuffer(done.stdout, np.uint8).reshape(-1, SIDE, SIDE)
