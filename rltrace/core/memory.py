"""Refuse at the start what could only end in running out of memory."""

import psutil
import torch

from rltrace.core.errors import UserError


def must_fit(size: int, device: str, what: str, fix: str) -> None:
    """`size` bytes of saved state. Resuming reads a further copy into the host's memory."""
    if device == "cuda" and size > (room := torch.cuda.mem_get_info()[1]):
        raise UserError(f"{what} takes {_gb(size)}, and the GPU has {_gb(room)}. {fix}")
    needed, room = size * (1 + (device == "cpu")), psutil.virtual_memory().total
    if needed > room:
        twice = f", or {_gb(needed)} while resuming" * (needed > size)
        raise UserError(f"{what} takes {_gb(size)}{twice}, and the memory is {_gb(room)}. {fix}")


def _gb(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
