"""One episode of a trained agent, as a GIF or an MP4 file."""

import os
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.envs.base import Camera
from rltrace.online.loop import Loop
from rltrace.simulators.suite import headless_gl, no_rendering

SIDE = 320  # smaller pictures are enlarged to about this
FPS = 25  # steps are skipped to come near this
GIF_FRAMES = 1000  # at most, since they are held in memory

Shots = Iterator[Callable[[], Image.Image]]  # one a step; only those that are kept get rendered
Writer = Callable[[Shots, float, Path], None]


def record(loop: Loop, member: int, path: Path) -> None:
    """Play `member`'s part of a loop that has not started."""
    write = _writer(path)
    if find_spec("triton"):  # PyTorch's compiler would load it later, and crash on Mesa's LLVM
        import_module("triton")
    camera = loop.env.camera(member)
    stride = max(1, round(camera.fps / FPS))
    try:
        with (
            patch.dict(os.environ, headless_gl()),
            replacing(path) as draft,
        ):
            write(islice(_shots(loop, member, camera), 0, None, stride), camera.fps / stride, draft)
    finally:
        camera.close()


def _writer(path: Path) -> Writer:
    if not path.parent.is_dir() or path.is_dir():
        raise UserError(f"video={path}: expected a file in a folder that exists.")
    if path.suffix.lower() == ".gif":
        return _gif
    if path.suffix.lower() != ".mp4":
        raise UserError(f"video={path}: expected true, or a name that ends in .gif or .mp4.")
    if not shutil.which("ffmpeg"):
        raise UserError(f"video={path}: MP4 needs the ffmpeg program. Install it, or use .gif.")
    return _mp4


@torch.no_grad()
def _shots(loop: Loop, member: int, camera: Camera) -> Shots:
    while loop.running[member]:
        yield partial(_picture, camera)
        loop.act()
        if loop.env.simulate:
            loop.env.simulate()
        loop.learn()


def _picture(camera: Camera) -> Image.Image:
    try:
        pixels = np.asarray(camera.frame())
    except Exception as error:  # each renderer and GL library fails in its own way
        with patch.object(sys, "unraisablehook", lambda _: None):  # a half-made viewer's __del__
            traceback.clear_frames(error.__traceback__)
        raise no_rendering("video", error) from None
    if pixels.dtype.kind == "f":
        pixels = 255 * pixels
    image = Image.fromarray(pixels.astype(np.uint8))
    zoom = max(1, SIDE // max(image.size))
    return image.resize((zoom * image.width, zoom * image.height), Image.Resampling.NEAREST)


def _gif(shots: Shots, fps: float, path: Path) -> None:
    """In real time; but a long episode drops every other frame, as often as it takes to fit."""
    stride = 1
    kept: list[Image.Image] = []
    for i, shot in enumerate(shots):
        if len(kept) == GIF_FRAMES and i % stride == 0:
            stride, kept = 2 * stride, kept[::2]
        if i % stride == 0:
            kept.append(shot().quantize(method=Image.Quantize.FASTOCTREE))
    first, *rest = kept
    first.save(path, "gif", save_all=True, append_images=rest, duration=1000 * stride / fps, loop=0)


def _mp4(shots: Shots, fps: float, path: Path) -> None:
    first = next(frames := (shot() for shot in shots))
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height} -r {fps} -i -"
    target = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -f mp4"  # what players accept
    command = ["ffmpeg", "-y", "-v", "error", *source.split(), *target.split(), f"file:{path}"]
    ffmpeg: Any = subprocess.Popen(command, stdin=subprocess.PIPE)
    with suppress(BrokenPipeError), ffmpeg:
        for frame in chain([first], frames):
            ffmpeg.stdin.write(frame.tobytes())
    if ffmpeg.wait():
        raise UserError("video: ffmpeg failed, as it says above.")
