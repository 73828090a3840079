"""The checkpoint file: tensors and plain data, with a format number. The one before it is kept."""

import logging
import pickle
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from rltrace.core.errors import UserError
from rltrace.core.folder import RunFolder, replacing
from rltrace.core.job import Algorithm

log = logging.getLogger(__name__)

FORMAT = 1
DAMAGE = (BadZipFile, zlib.error, pickle.UnpicklingError, RuntimeError, EOFError, OSError)


def save(folder: RunFolder, algorithm: Algorithm) -> None:
    try:
        with replacing(folder.checkpoint, folder.previous) as draft, draft.open("wb") as file:
            torch.save({"format": FORMAT, "state": algorithm.state_dict()}, file)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # PyTorch wraps it
        if not isinstance(cause, OSError):
            raise
        raise OSError(
            f"{folder.checkpoint} cannot be written: {cause.strerror}. Any earlier checkpoint is "
            "whole: make room, and repeat the command."
        ) from None


def load(folder: RunFolder, algorithm: Algorithm) -> Path:
    """Copy the newest whole checkpoint into `algorithm`, in place, and return its file."""
    damaged = []
    for path in folder.checkpoints():
        if saved := _read(path):
            break
        damaged.append(path)
    else:
        names = " and ".join(map(str, damaged))
        raise UserError(f"{names}: damaged. Restore a copy, or start again in a new out.")
    if damaged:
        log.warning(f"{damaged[0]} is damaged, so the one before it is used.")
    found, state = saved
    if found != FORMAT:
        raise UserError(f"{path} has format {found}, and this is {FORMAT}. Upgrade tracewm.")
    try:
        algorithm.load_state_dict(state)
    except RuntimeError as error:
        cause = str(error).splitlines()[:2][-1].strip()
        raise UserError(f"{path} does not fit the config.yaml beside it: {cause}") from None
    return path


def _read(path: Path) -> tuple[int, Any] | None:
    """The format and the state, or `None` if the file is damaged. No code in it is run."""
    with path.open("rb") as file:
        try:
            if ZipFile(file).testzip():  # PyTorch writes checksums, and does not read them
                return None
            file.seek(0)
            saved = torch.load(file, map_location="cpu", weights_only=True)
            return saved["format"], saved["state"]
        except (*DAMAGE, LookupError, ValueError):
            return None
